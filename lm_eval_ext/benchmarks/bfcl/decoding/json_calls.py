"""The JSON forms of a call that are particular to BFCL: those in upstream's result files, and that of v1."""

import json
import re
from contextlib import suppress
from typing import Any

from lm_eval_ext.tool_calls.arithmetic import LiteralEvaluator
from lm_eval_ext.tool_calls.calls import Call, DecodeError, WrongShape
from lm_eval_ext.tool_calls.json_formats import as_calls
from lm_eval_ext.tool_calls.python_syntax import parse_expression

MISTRAL_TOKEN = "[TOOL_CALLS]"
_OPENS_A_CALL = re.compile(r'\{\s*"(?:name|type|arguments|parameters)"\s*:')


def decode_tool_calls(result: Any) -> list[Call]:
    """Reads a list of `{name: JSON text}`, which is how upstream saves an API's tool calls."""
    if isinstance(result, str) and result:
        raise DecodeError("it is text, and no tool call")
    return as_calls((name, json.loads(text)) for name, text in (next(iter(call.items())) for call in result))


def decode_parsed(result: Any) -> list[Call]:
    """Reads a list of `{name: arguments}`, which is how upstream saves Mistral's calls."""
    if not isinstance(result, list):
        raise DecodeError("it is text, and no tool call")
    if not all(isinstance(call, dict) and len(call) == 1 for call in result):
        raise WrongShape("each call must be an object with one name")
    return as_calls(pair for call in result for pair in call.items())


def parse_mistral(text: str) -> Any:
    """Returns a Mistral reply as upstream saves it: as the list that `decode_parsed` reads, or else as its text."""
    with suppress(ValueError, TypeError, LookupError, RecursionError):
        if "[ARGS]" in text:
            parts = (part.partition("[ARGS]") for part in text.split(MISTRAL_TOKEN)[1:])
            return [{name.partition("[CALL_ID]")[0]: json.loads(arguments)} for name, _, arguments in parts] or text
        return [{call["name"]: call["arguments"]} for call in json.loads(text.rpartition(MISTRAL_TOKEN)[2])]
    return text


def find_json_calls(text: str) -> list[Call]:
    """Reads each JSON object that holds just a name and arguments, whatever words or tags stand around it."""
    decode, calls, end = json.JSONDecoder().raw_decode, [], 0
    while opener := _OPENS_A_CALL.search(text, end):
        found, end = decode(text, opener.start())
        for key in ("arguments", "parameters"):
            if found.keys() - {"type", "id"} == {"name", key}:
                calls.append((found["name"], found[key]))
    return as_calls(calls)


def decode_v1_json(text: str) -> list[Call]:
    """Reads the first call of a JSON list as the .txt team's fork does: from the whole text, or up to the first `]`."""
    head = text.partition("]")[0] + "]"
    for candidate in (text, head):
        with suppress(ValueError):
            found = json.loads(candidate)
            break
    else:
        found = LiteralEvaluator().value(parse_expression(head.lstrip(" \t")))
    return as_calls([(found[0]["name"], found[0]["arguments"])])
