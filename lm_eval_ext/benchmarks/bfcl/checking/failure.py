"""The record that says why an item is wrong."""

from typing import NamedTuple

from lm_eval_ext.tool_calls.calls import DecodeError, WrongShape


class Failure(NamedTuple):
    # The kind is upstream's `error_type`.
    kind: str
    reason: str
    # In a dialogue, this is the first turn that failed, counted from 0.
    turn: int | None = None


def decoding_failure(error: DecodeError) -> Failure:
    """Returns the failure of a reply that did not decode."""
    kind = "decoder_wrong_output_format" if isinstance(error, WrongShape) else "decoder_failed"
    return Failure(f"ast_decoder:{kind}", f"The reply does not decode: {error}.")
