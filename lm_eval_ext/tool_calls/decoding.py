"""Runs a decoder on an untrusted reply, within the limits on size and nesting."""

import json
import re
from collections.abc import Callable
from typing import Any, TypeAlias

from lm_eval_ext.tool_calls.calls import MAX_DEPTH, MAX_REPLY_CHARACTERS, Call, DecodeError, UnsafeCall, too_deep

# Turns a reply in one format into its calls. It may raise any error if the reply is not in that format.
CallDecoder: TypeAlias = Callable[[Any], list[Call]]

_OPENS_LIKE_A_CALL = re.compile(r"[`\s]{0,20}(?:[\[{(<]|[\w.]{1,200}\()")


def decode_within_limits(decoder: CallDecoder, reply: Any) -> list[Call]:
    """Returns the calls in a reply, which is text or JSON. The only error that it raises is `DecodeError`."""
    size = len(reply) if isinstance(reply, str) else len(json.dumps(reply, ensure_ascii=False))
    if size > MAX_REPLY_CHARACTERS:
        prose = isinstance(reply, str) and not _OPENS_LIKE_A_CALL.match(reply)
        raise (DecodeError if prose else UnsafeCall)(f"it is longer than {MAX_REPLY_CHARACTERS} characters")
    try:
        calls = decoder(reply)
    except (RecursionError, MemoryError):
        raise UnsafeCall("it is nested too deeply") from None
    except DecodeError:
        raise
    except Exception as error:  # Decoders assume the right shape, so any error means that the reply lacks it.
        raise DecodeError(f"{type(error).__name__}: {error}") from None
    if size > 2 * MAX_DEPTH and too_deep(calls):
        raise UnsafeCall(f"it is nested more than {MAX_DEPTH} levels deep")
    return calls


def with_bracket_repair(decoder: CallDecoder) -> CallDecoder:
    """Returns a decoder that also accepts a code fence without a language, and a list without its brackets."""

    def decode(text: str) -> list[Call]:
        text = text.strip("`\n ")
        text = text if text.startswith("[") else f"[{text}"
        return decoder(text if text.endswith("]") else f"{text}]")

    return decode
