"""The JSON formats in which models write tool calls, each named after the family that introduced it."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from lm_eval_ext.tool_calls.arithmetic import LiteralEvaluator
from lm_eval_ext.tool_calls.calls import Call, WrongShape
from lm_eval_ext.tool_calls.python_syntax import parse_expression


def decode_hermes(text: str) -> list[Call]:
    """Reads each `{"name", "arguments"}` object that stands on its own line between `<tool_call>` tags."""
    blocks = []
    for block in between(text, "<tool_call>\n", "\n</tool_call>"):
        with suppress(ValueError):
            blocks.append(json.loads(block))
    return [Call(block["name"], dict(block["arguments"].items())) for block in blocks]


def decode_xlam(text: str) -> list[Call]:
    """Reads `{"name", "arguments"}` objects: one alone, a list, or several joined by semicolons."""
    try:
        found = json.loads(text)
    except json.JSONDecodeError:
        found = [json.loads(part.strip()) for part in text.split(";")]
    return as_calls((call["name"], call["arguments"]) for call in (found if isinstance(found, list) else [found]))


def decode_llama31(text: str) -> list[Call]:
    """Reads `{"name", "parameters"}` objects: one alone, a list, or several joined by semicolons."""
    text = text.replace("<|python_tag|>", "")
    if ";" in text:
        found = [json.loads(part) for part in text.split(";")]
    else:  # BFCL's scores depend on reading this as a Python literal, in which JSON's `true` is an error.
        found = LiteralEvaluator().value(parse_expression(text.lstrip(" \t")))
    return as_calls((call["name"], call["parameters"]) for call in ([found] if isinstance(found, dict) else found))


def as_calls(pairs: Iterable[tuple[Any, Any]]) -> list[Call]:
    """Returns a call for each pair of name and arguments."""
    calls = [Call(name, arguments) for name, arguments in pairs]
    if not all(isinstance(call.arguments, dict) for call in calls):
        raise WrongShape("a call's arguments are not an object")
    return calls


def between(text: str, opener: str, closer: str) -> Iterator[str]:
    """Yields each stretch of text between `opener` and the next `closer`, in linear time."""
    end = 0
    while (start := text.find(opener, end)) >= 0 and (end := text.find(closer, start + len(opener))) >= 0:
        yield text[start + len(opener) : end]
        end += len(closer)
