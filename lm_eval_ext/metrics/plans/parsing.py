"""Finds the plan in a reply, by the strict rules of the m&ms parser."""

import json
from typing import Any

from lm_eval_ext.metrics.plans.limits import check_size
from lm_eval_ext.sources import syntax

MARKER = "RESULT #:"
FENCE = "```"


def literal(text: str) -> Any:
    """Returns the value of a text that is written as JSON or as a Python literal."""
    try:
        return json.loads(text)
    except ValueError:
        return json.loads(json.dumps(syntax.literal(text)))


def json_plan(reply: str, unwrap: bool = True) -> Any:
    """Returns the JSON between the reply's outermost braces. With `unwrap`, `{"nodes": [...]}` gives its list."""
    text = _after_marker(reply.replace("\n", ""))
    text = text[max(text.find("{"), 0) :]
    value = json.loads(text[: text.rfind("}") + 1 or None])
    check_size(value)
    return value["nodes"] if unwrap and "nodes" in value else value


def fenced_program(reply: str) -> str | None:
    """Returns the reply's first fenced block of Python, or None if it has none."""
    _, opened, rest = _after_marker(reply).partition(f"{FENCE}python")
    program, closed, _ = rest.partition(FENCE)
    return program if opened and closed else None


def _after_marker(reply: str) -> str:
    # Upstream drops every backslash, escapes included.
    return reply.replace("\\", "").split(MARKER, 1)[-1]
