"""Finds out what a chat template does with tools, by rendering a made-up call through it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lm_eval_ext.api import Message
from lm_eval_ext.benchmarks.bfcl.decoding.dialect import Dialect
from lm_eval_ext.benchmarks.bfcl.decoding.json_calls import MISTRAL_TOKEN, parse_mistral, strip_special_tokens
from lm_eval_ext.benchmarks.bfcl.options import ReplyFormat
from lm_eval_ext.tool_calls.calls import Call, too_deep

_NAME = "probe_tool"
_SCHEMA = {"type": "object", "properties": {"x": {"type": "integer", "description": "-"}}, "required": ["x"]}
_TOOLS = [{"type": "function", "function": {"name": _NAME, "description": "-", "parameters": _SCHEMA}}]
_USER = {"role": "user", "content": "-"}
# Some templates explain the format to the model but never write a call. These fragments identify their format.
_FORMAT_HINTS: dict[ReplyFormat, tuple[str, ...]] = {
    "hermes": ("<tool_call>", '"arguments"'),
    "parsed": ("[AVAILABLE_TOOLS]",),
    "llama31": ('{"name": function name, "parameters"',),
    "xlam": ('[{"name":', '"arguments"'),
}


def calls_message(calls: Sequence[Call], ids: Sequence[str], text: str = "") -> dict[str, Any]:
    """Returns an assistant's message with the calls under `tool_calls`."""
    listed = [
        {"id": key, "type": "function", "function": {"name": str(call.name), "arguments": call.arguments}}
        for key, call in zip(ids, calls, strict=True)
    ]
    return {"role": "assistant", "content": text, "tool_calls": listed}


def call_id(number: int) -> str:
    # Mistral's templates insist on nine letters and digits.
    return f"call{number:05d}"


def saved_form(text: str, reply_format: ReplyFormat) -> Any:
    """Returns a local model's reply to a prompt with tools, as upstream's result files hold it."""
    result = parse_mistral(text) if reply_format == "parsed" else strip_special_tokens(text)
    return text if too_deep(result) else result


def _common_prefix_length(one: str, other: str) -> int:
    return next((place for place, pair in enumerate(zip(one, other, strict=False)) if pair[0] != pair[1]), len(other))


@dataclass(frozen=True)
class ToolTemplate:
    render: Callable[[Sequence[Message], Sequence[Mapping[str, Any]]], str]

    def shows_tools(self) -> bool:
        """Returns whether the template puts the tools into the prompt."""
        return _NAME in self._text()

    def shows_calls(self) -> bool:
        """Returns whether the template renders several calls in one message, with their results. Llama 3.1 does not."""
        calls, ids = [Call(_NAME, {"x": 731}), Call(_NAME, {"x": 732})], [call_id(0), call_id(1)]
        results = [{"role": "tool", "name": _NAME, "tool_call_id": key, "content": "probe_result"} for key in ids]
        text = self._text(calls_message(calls, ids), *results)
        return "732" in text and "probe_result" in text

    def reply_format(self) -> ReplyFormat | None:
        """Returns the format in which the template writes calls, or None if it is not a known one."""
        call = Call(_NAME, {"x": 731})
        called = self._text(calls_message([call], [call_id(0)]))
        if "731" not in called:
            shown = self._text()
            return next((name for name, hints in _FORMAT_HINTS.items() if all(hint in shown for hint in hints)), None)
        without_call = self._text({"role": "assistant", "content": "§"})
        start, end = (
            _common_prefix_length(called, without_call),
            _common_prefix_length(called[::-1], without_call[::-1]),
        )
        written = called[start : len(called) - end]
        formats: tuple[ReplyFormat, ...] = ("hermes", "xlam", "llama31", "python")
        for name in ("parsed",) if MISTRAL_TOKEN in written else formats:
            if Dialect(name, as_upstream=True).executable_calls(saved_form(written, name)) == [call]:
                return name
        return None

    def _text(self, *messages: Message) -> str:
        with suppress(Exception):  # A template is a program, and may raise any error.
            return self.render([_USER, *messages], _TOOLS)
        return ""
