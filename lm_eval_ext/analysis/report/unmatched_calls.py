"""Finds the calls of a turn that have no equal on the other side, comparing what they do and not how they are written.

The calls are parsed and never run.
"""

import ast
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lm_eval_ext.api import Turn
from lm_eval_ext.tool_calls.calls import MAX_REPLY_CHARACTERS

# A gold call may accept that an argument is left out, as in `f(unit='km' or omitted)`.
OMITTED = object()
# Matching takes time in the product of the two sides' calls. Beyond this product, calls are compared only as text.
MAX_PAIRS = 10_000


class ParsedCall(NamedTuple):
    name: str
    # This holds the values that each argument may have. A model's call has one for each.
    arguments: dict[str, list[Any]]


def unmatched_calls(turn: Turn, functions: Sequence[Mapping[str, Any]]) -> tuple[list[str], list[str]]:
    """Returns the gold calls and the model's calls that are left once equal ones are paired off."""
    gold, made = turn.gold_calls, [call for step in turn.steps for call in step.calls]
    if not 0 < len(gold) * len(made) <= MAX_PAIRS:
        shared = set(gold) & set(made)
        return [call for call in gold if call not in shared], [call for call in made if call not in shared]
    parameters = {_plain_name(str(function.get("name"))): _properties(function) for function in functions}
    parsed = {call: _parse(call, parameters) for call in (*gold, *made)}
    missing = []
    for wanted in gold:
        equals = (call for call in made if call == wanted or _accepts(parsed[wanted], parsed[call]))
        if (equal := next(equals, None)) is None:
            missing.append(wanted)
        else:
            made.remove(equal)
    return missing, made


def _plain_name(name: str) -> str:
    """APIs allow no dots in a function's name, so underscores stand in for them."""
    return name.replace(".", "_")


def _properties(function: Mapping[str, Any]) -> dict[str, Any]:
    schema = function.get("parameters")
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties if isinstance(properties, dict) else {}


def _parse(call: str, parameters: Mapping[str, Mapping[str, Any]]) -> ParsedCall | None:
    """Returns the call with its positional arguments named in the schema's order, or None if it is not Python."""
    name, _, rest = call.partition("(")
    name = _plain_name(name)
    try:
        with warnings.catch_warnings():
            # Python warns of unknown escapes in strings.
            warnings.simplefilter("ignore")
            node = ast.parse(f"f({rest[:MAX_REPLY_CHARACTERS]}", mode="eval").body
        if not isinstance(node, ast.Call) or len(node.args) > len(parameters.get(name, ())):
            return None
        named = [*zip(parameters.get(name, ()), node.args, strict=False)]
        named += [(str(keyword.arg), keyword.value) for keyword in node.keywords]
        return ParsedCall(name, {key: _values(value) for key, value in named})
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None


def _values(node: ast.expr) -> list[Any]:
    options = node.values if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.Or) else [node]
    return [
        OMITTED if isinstance(option, ast.Name) and option.id == "omitted" else ast.literal_eval(option)
        for option in options
    ]


def _accepts(gold: ParsedCall | None, made: ParsedCall | None) -> bool:
    if gold is None or made is None or gold.name != made.name:
        return False
    return all(
        made.arguments.get(key, [OMITTED])[0] in gold.arguments.get(key, [OMITTED])
        for key in gold.arguments | made.arguments
    )
