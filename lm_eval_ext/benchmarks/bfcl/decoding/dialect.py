"""The dialect in which a model writes its calls, which selects the decoder for its replies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.benchmarks.bfcl.decoding import json_calls
from lm_eval_ext.benchmarks.bfcl.decoding.java_and_javascript import decode_java, decode_javascript
from lm_eval_ext.benchmarks.bfcl.decoding.python import decode_python, for_execution
from lm_eval_ext.benchmarks.bfcl.options import ReplyFormat
from lm_eval_ext.tool_calls import json_formats
from lm_eval_ext.tool_calls.calls import Call, DecodeError
from lm_eval_ext.tool_calls.decoding import CallDecoder, decode_within_limits, with_bracket_repair

# By the category's language, the decoder of the format that the system prompt asks for.
PROMPT_DECODERS = {
    "python": with_bracket_repair(decode_python),
    "java": with_bracket_repair(decode_java),
    "javascript": with_bracket_repair(decode_javascript),
}
# The decoders of the other formats, which are the same in every language.
NATIVE_DECODERS: dict[ReplyFormat, CallDecoder] = {
    "tool_calls": json_calls.decode_tool_calls,
    # The reply parser has already read such calls by the model's chat template, and saved them as an API's.
    "template": json_calls.decode_tool_calls,
    "parsed": json_calls.decode_parsed,
    "hermes": json_formats.decode_hermes,
    "xlam": json_formats.decode_xlam,
    "llama31": json_formats.decode_llama31,
    "v1_json": json_calls.decode_v1_json,
}
# In these formats upstream overlooks some calls: those with words around them, and Llama's that hold `true` or `null`.
JSON_TEXT_FORMATS = ("hermes", "xlam", "llama31")


@dataclass(frozen=True)
class Dialect:
    """How one model writes its calls."""

    reply_format: ReplyFormat = "python"
    # The model was shown, and so writes, `a_b` for the function `a.b`.
    underscore_to_dot: bool = False
    # Replies are read and checked by upstream's rules alone, as `score_upstream` and `export` need.
    as_upstream: bool = False

    def decode(self, result: Any, prompt_decoder: CallDecoder = PROMPT_DECODERS["python"]) -> list[Call]:
        """Returns the calls in a reply, or raises `DecodeError`. `prompt_decoder` reads the format `python`."""
        decoder = NATIVE_DECODERS.get(self.reply_format, prompt_decoder)
        if self.as_upstream or self.reply_format not in JSON_TEXT_FORMATS:
            return decode_within_limits(decoder, result)
        try:
            return decode_within_limits(decoder, result) or self._overlooked_calls(result)
        except DecodeError:
            if calls := self._overlooked_calls(result):
                return calls
            raise

    def _overlooked_calls(self, result: Any) -> list[Call]:
        if isinstance(result, str) and (self.reply_format != "hermes" or "<tool_call>" in result):
            with suppress(DecodeError):
                return decode_within_limits(json_calls.find_json_calls, result)
        return []

    def executable_calls(self, step: Any) -> list[Call]:
        """Returns the calls to run for one reply of a dialogue. A reply that does not decode has none."""
        with suppress(DecodeError):
            calls = self.decode(step)
            return [for_execution(call) for call in calls] if self.reply_format == "python" else calls
        return []

    def shown_name(self, name: str) -> str:
        """Returns the name under which the model is shown a function."""
        return name.replace(".", "_") if self.underscore_to_dot else name


def count_decodable(
    results: Sequence[Any], reply_format: ReplyFormat, prompt_decoder: CallDecoder = PROMPT_DECODERS["python"]
) -> int:
    """Returns how many of the results decode to at least one call in this format."""
    count = 0
    for result in results:
        with suppress(DecodeError):
            count += bool(Dialect(reply_format, as_upstream=True).decode(result, prompt_decoder))
    return count


def best_native_format(results: Sequence[Any]) -> tuple[ReplyFormat, int]:
    """Returns the JSON format that decodes the most results, and how many it decodes."""
    counts = {name: count_decodable(results, name) for name in NATIVE_DECODERS if name not in ("template", "v1_json")}
    return max(counts.items(), key=lambda pair: pair[1])
