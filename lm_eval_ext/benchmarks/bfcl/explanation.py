"""Writes calls, gold answers and transcripts as a report shows them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from lm_eval_ext.api import Message, Step
from lm_eval_ext.benchmarks.bfcl.data.validation import Expected
from lm_eval_ext.tool_calls.calls import Call, too_deep

# A tool's result or a value of a simulator's state is cut to this length. A fetched page can have millions.
MAX_SHOWN_CHARACTERS = 2000


def clipped(text: str) -> str:
    """Returns the text, with its end left out if it is longer than `MAX_SHOWN_CHARACTERS`."""
    return text if len(text) <= MAX_SHOWN_CHARACTERS else f"{text[: MAX_SHOWN_CHARACTERS - 1]}…"


def gold_call(expected: Expected) -> str:
    """Returns an expected call with all that it accepts, such as `f(unit='km' or omitted)`."""
    name, accepted = expected
    return f"{name}({', '.join([f'{key}={alternatives(values)}' for key, values in accepted.items()])})"


def alternatives(accepted: Sequence[Any]) -> str:
    """Returns the accepted values of one parameter, joined by `or`."""
    shown = [_accepted_value(value) for value in accepted if value != ""]
    return " or ".join([*shown, "omitted"] if "" in accepted else shown) or "no value"


def _accepted_value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_inner_alternatives(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"[{', '.join(map(_accepted_value, value))}]"
    return repr(value)


def _inner_alternatives(accepted: Any) -> str:
    """The checker compares the values of a key as they stand, so an object among them lists no alternatives."""
    if not isinstance(accepted, list):
        return repr(accepted)
    return " or ".join("omitted" if value == "" else repr(value) for value in accepted)


def user_text(messages: Sequence[Message]) -> str:
    """Returns the messages of one turn. Those of other speakers than the user begin with their role."""
    return "\n\n".join([m["content"] if m["role"] == "user" else f"[{m['role']}] {m['content']}" for m in messages])


def shown_step(result: Any, calls: Sequence[Call], results: Sequence[str] = ()) -> Step:
    """Returns one reply as its calls, or as its text if it has none."""
    return Step("" if calls else reply_text(result), list(map(repr, calls)), list(map(clipped, results)))


def reply_text(result: Any) -> str:
    """Returns a saved reply as text. An API's arguments, which are JSON text within JSON, are escaped only once."""
    return result if isinstance(result, str) else json.dumps(_unescaped(result), ensure_ascii=False)


def _unescaped(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_unescaped, result))
    return {name: _arguments(given) for name, given in result.items()} if isinstance(result, Mapping) else result


def _arguments(given: Any) -> Any:
    try:
        parsed = json.loads(given)
    except (TypeError, ValueError, RecursionError):
        return given
    return given if too_deep(parsed) else parsed
