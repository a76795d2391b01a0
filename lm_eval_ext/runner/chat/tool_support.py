"""Finds out what a chat template does with tools, calls and their results, by rendering made-up turns."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import product
from typing import Any

from lm_eval_ext.api import Message
from lm_eval_ext.api.conversation import UNKNOWN_CALL_FORMAT
from lm_eval_ext.runner.chat.renderer import Renderer
from lm_eval_ext.runner.chat.thinking_tags import THINKING_KEYS, find_tags
from lm_eval_ext.runner.chat.turns import ANSWER, RESULT, THOUGHT, USER, CallStyle, Turns
from lm_eval_ext.tool_calls.call_format import CallFormat
from lm_eval_ext.tool_calls.calls import Call
from lm_eval_ext.tool_calls.framing import ANY
from lm_eval_ext.tool_calls.learning import FUNCTION, PROBE_CALL, PROBE_TOOLS, described_format, learn_format

_STYLES = [CallStyle(text, named, null) for named, null, text in product((False, True), repeat=3)]


def why_no_tools(tokenizer_or_processor: Any, template_arguments: Mapping[str, Any]) -> str | None:
    """Returns why a model cannot be given tools, as a clause such as "has no chat template", or None if it can."""
    is_processor = hasattr(tokenizer_or_processor, "tokenizer")
    tokenizer = tokenizer_or_processor.tokenizer if is_processor else tokenizer_or_processor
    return ToolSupport(
        Renderer(tokenizer, tokenizer_or_processor if is_processor else None, template_arguments)
    ).why_not


class ToolSupport:
    def __init__(self, renderer: Renderer) -> None:
        self.renderer = renderer
        self.turns = Turns(renderer, PROBE_TOOLS)

    @cached_property
    def why_not(self) -> str | None:
        if not self.renderer.text:
            return "has no chat template"
        try:
            prompt = self.renderer.apply([USER], PROBE_TOOLS)
        except Exception as error:  # A template is a program, and may raise any error.
            return f"has a chat template that fails when it is given tools ({error})"
        if FUNCTION not in prompt:
            return "has a chat template that ignores tools"
        return None if self.call_format or self.renderer.response_parser else UNKNOWN_CALL_FORMAT

    @cached_property
    def call_format(self) -> CallFormat | None:
        if self._learned:
            return self._learned[1]
        return None if self.style else described_format(self.renderer.probe([USER], PROBE_TOOLS))

    @cached_property
    def style(self) -> CallStyle | None:
        """The shape in which the template takes calls, or None if it never writes one."""
        if not self._learned:
            return next((style for style in _STYLES if FUNCTION in self._write(style, [PROBE_CALL])), None)
        style = self._learned[0]
        # A template that prints the arguments as they come expects JSON text.
        printed = repr(PROBE_CALL.arguments) in self._write(style, [PROBE_CALL])
        return replace(style, json_arguments=True) if printed else style

    @cached_property
    def calls_per_turn(self) -> int:
        """How many calls of one message the template shows with their results, counting up to two."""
        for count in (2, 1) if self.style else ():
            calls = [Call(FUNCTION, dict.fromkeys(PROBE_CALL.arguments, f"{ANSWER}{n}")) for n in range(count)]
            text = self._with_results((self.style or CallStyle()).message(calls))
            if all(f"{ANSWER}{n}" in text and f"{RESULT}{n}" in text for n in range(count)):
                return count
        return 0

    @cached_property
    def shows_results_after_text(self) -> bool:
        result = {"role": "tool", "name": FUNCTION, "tool_call_id": "call00000", "content": RESULT}
        return RESULT in self.renderer.probe([USER, {"role": "assistant", "content": ANSWER}, result], PROBE_TOOLS)

    @cached_property
    def thinking_key(self) -> str:
        """The key under which the template looks for the thinking that led to a call."""
        message = (self.style or CallStyle()).message([PROBE_CALL])
        shown = (key for key in THINKING_KEYS if THOUGHT in self._with_results(message | {key: THOUGHT}))
        return next(shown, THINKING_KEYS[0])

    @cached_property
    def takes_words(self) -> dict[bool, bool]:
        """Whether a message's calls are still shown if it has words too, by whether it also has thinking."""
        message = (self.style or CallStyle()).message([PROBE_CALL], content=ANSWER)
        value = next(iter(PROBE_CALL.arguments.values()))
        thinking = {False: {}, True: {self.thinking_key: THOUGHT}}
        return {thinks: value in self._with_results(message | more) for thinks, more in thinking.items()}

    def _with_results(self, message: Message) -> str:
        results = [
            {"role": "tool", "name": FUNCTION, "tool_call_id": call["id"], "content": f"{RESULT}{number}"}
            for number, call in enumerate(message["tool_calls"])
        ]
        return self.renderer.probe([USER, message, *results], PROBE_TOOLS)

    @cached_property
    def _learned(self) -> tuple[CallStyle, CallFormat] | None:
        other_framing = self.turns.prompt() + "".join(self.turns.around_answer)
        formats = ((style, learn_format(partial(self._write, style), other_framing)) for style in _STYLES)
        return next(((style, found) for style, found in formats if found), None)

    def _write(self, style: CallStyle, calls: Sequence[Call]) -> str:
        text = re.sub(r"call\d{5}", ANY, self.turns.written(style.message(calls)))
        before, name, after = text.partition(calls[0].name)
        # The template may write empty thinking before the calls.
        return (before.rpartition(self._thinking_closer)[2] if self._thinking_closer else before) + name + after

    @cached_property
    def _thinking_closer(self) -> str:
        tags = find_tags(self.renderer, None)
        return tags.closer if tags else ""
