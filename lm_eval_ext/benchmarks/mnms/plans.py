"""The two forms of a plan: a list of nodes, and a program."""

import json
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

from lm_eval_ext.metrics.plans.nodes import REFERENCE, function_name

# The format `step` is JSON with one node in each reply.
PlanFormat: TypeAlias = Literal["json", "code", "step"]
# A node is `{"id": 0, "name": TOOL, "args": {...}}`. Gold nodes are checked, but a model's may be any JSON value.
Node: TypeAlias = dict[str, Any]


def as_program(nodes: Sequence[Node]) -> str:
    """Writes a well-formed plan as the function `solve()`, in the style of the code prompt's examples."""
    lines = ["def solve():"]
    for node in nodes:
        arguments = ", ".join(f"{name}={_expression(name, value)}" for name, value in node["args"].items())
        lines.append(f"output{node['id']} = {function_name(node['name'])}({arguments})")
    outputs = ", ".join(f"{node['id']}: output{node['id']}" for node in nodes)
    return "\n    ".join([*lines, f"result = {{{outputs}}}", "return result"])


def _expression(name: str, value: Any) -> str:
    if not isinstance(value, str):
        return repr(value)
    if name != "text" and (match := REFERENCE.fullmatch(value)):
        return match.expand(r"output\1['\2']")
    quoted = json.dumps(value, ensure_ascii=False)
    if not REFERENCE.search(value):
        return quoted
    return "f" + REFERENCE.sub(r"{output\1['\2']}", quoted.replace("{", "{{").replace("}", "}}"))
