"""The metric `function_call_match`, which any task file can use to compare a reply's calls with the gold calls."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from lm_eval_ext.errors import InputError
from lm_eval_ext.tool_calls.calls import Call, DecodeError
from lm_eval_ext.tool_calls.decoding import decode_within_limits, with_bracket_repair
from lm_eval_ext.tool_calls.json_formats import decode_hermes, decode_llama31, decode_xlam
from lm_eval_ext.tool_calls.python_syntax import decode_literal_calls


def function_call_match(references: Sequence[Any], predictions: Sequence[str]) -> float:
    """Returns 1 if the reply makes the gold calls with equal arguments, in any order. Both may be Python or JSON."""
    gold, reply = _calls(references[0]), _calls(predictions[0])
    if gold is None:
        raise InputError(f"function_call_match needs calls as its target, such as [f(x=1)]. Got: {references[0]!r}")
    return float(reply is not None and Counter(map(_frozen, gold)) == Counter(map(_frozen, reply)))


def _calls(text: Any) -> list[Call] | None:
    """Returns the calls in the text, or None if it does not decode. `[]` decodes, as no calls."""
    text = text if isinstance(text, str) else json.dumps(text)
    for decoder in (decode_hermes, decode_xlam, decode_llama31):
        with suppress(DecodeError):
            if calls := decode_within_limits(decoder, text):
                return calls
    with suppress(DecodeError):
        return decode_within_limits(with_bracket_repair(decode_literal_calls), text)
    return None


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _frozen(inner)) for key, inner in value.items())
    if isinstance(value, list | tuple | set):
        return tuple(map(_frozen, value))
    # 1 equals 1.0, but not True.
    return (bool, value) if isinstance(value, bool) else value
