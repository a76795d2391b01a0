"""Reads the arguments of a call, whether a log recorded them or a model wrote them, and writes calls for people."""

import json
import math
from typing import Any

from lm_eval_ext.tool_calls.calls import MAX_DEPTH, Call, too_deep

# Calls to the same tool are compared in pairs, so their number in one turn is limited.
MAX_CALLS = 128
_TOO_DEEP = f"they are nested more than {MAX_DEPTH} levels deep"


def read_arguments(written: Any) -> dict[str, Any]:
    """Returns the arguments in a JSON object or in its text, and raises `ValueError` for anything else."""
    try:
        # Servers send an empty text for a tool without parameters.
        text = written if isinstance(written, str) else json.dumps(written)
        arguments = json.loads(text.strip() or "{}", parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if not isinstance(arguments, dict):
        raise ValueError(f"{shown(arguments)[:80]} is not an object")
    if too_deep(arguments):
        raise ValueError(_TOO_DEEP)
    return arguments


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def shown_call(call: Call) -> str:
    return f"{call.name}({', '.join(f'{name}={shown(value)}' for name, value in call.arguments.items())})"
