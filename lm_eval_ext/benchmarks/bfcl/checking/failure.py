"""The record that says why an item is wrong."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lm_eval_ext.api import Difference
from lm_eval_ext.benchmarks.bfcl.checking.abstention import attempts_call, holds_tool_calls, is_saved_error
from lm_eval_ext.benchmarks.bfcl.data.validation import Function
from lm_eval_ext.tool_calls.calls import DecodeError, UnsafeCall, WrongShape


class Failure(NamedTuple):
    # The kind is upstream's `error_type`.
    kind: str
    reason: str
    # In a dialogue, this is the first turn that failed, counted from 0.
    turn: int | None = None
    difference: Difference | None = None


def decoding_failure(error: DecodeError, result: Any, functions: Sequence[Function]) -> Failure:
    """Returns the failure of a reply that did not decode."""
    kind = "decoder_wrong_output_format" if isinstance(error, WrongShape) else "decoder_failed"
    reason = (
        f"The reply is refused: {error}." if isinstance(error, UnsafeCall) else why_no_call(result, functions, error)
    )
    return Failure(f"ast_decoder:{kind}", reason)


def why_no_call(result: Any, functions: Sequence[Function], error: DecodeError | None = None) -> str:
    """Returns a sentence that says what a reply holds in place of a call."""
    if is_saved_error(result):
        return "The run that made this result saved an error in place of a reply."
    if not result or (isinstance(result, str) and not result.strip("[]` \n")):
        return "It made no call."
    is_list_of_texts = isinstance(result, list) and not holds_tool_calls(result)
    if is_list_of_texts or not attempts_call(result, functions):
        return "It wrote prose, not a call."
    return f"It wrote a call, but not in the expected format{f' ({error})' if error else ''}."
