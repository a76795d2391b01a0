"""Renders made-up turns of the assistant, to show what a model writes around its thinking, answer and calls."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from lm_eval_ext.api import Message
from lm_eval_ext.runner.chat.renderer import Renderer, Tools
from lm_eval_ext.tool_calls.calls import Call
from lm_eval_ext.tool_calls.framing import MARKER, common_end, common_start

QUESTION, ANSWER, THOUGHT, RESULT = "ProbeQuestion", "ProbeAnswer", "ProbeThought", "ProbeResult"
USER = {"role": "user", "content": QUESTION}


@dataclass(frozen=True)
class CallStyle:
    """The shape in which a template takes the calls of a message."""

    json_arguments: bool = False
    # The template writes a call's id and not its name, so the id has to hold the name.
    named_ids: bool = False
    # The template writes calls only if the message's content is null.
    null_content: bool = False

    def call_id(self, name: str, number: int) -> str:
        # Some templates insist on nine letters and digits.
        return f"functions.{name}:{number}" if self.named_ids else f"call{number:05d}"

    def message(self, calls: Sequence[Call], first_number: int = 0, content: str = "") -> dict[str, Any]:
        listed = []
        for number, call in enumerate(calls, first_number):
            arguments = json.dumps(call.arguments, ensure_ascii=False) if self.json_arguments else call.arguments
            function = {"name": call.name, "arguments": arguments}
            listed.append({"id": self.call_id(call.name, number), "type": "function", "function": function})
        return {"role": "assistant", "content": None if self.null_content else content, "tool_calls": listed}


@dataclass(frozen=True)
class Turns:
    """Every text here begins after the user's question."""

    renderer: Renderer
    tools: Tools = ()

    def prompt(self, **variables: Any) -> str:
        return self.renderer.probe([USER], self.tools, **variables).partition(QUESTION)[2]

    def turn(self, *messages: Message, **variables: Any) -> str:
        text = self.renderer.probe([USER, *messages], self.tools, add_generation_prompt=False, **variables)
        return text.partition(QUESTION)[2]

    @cached_property
    def around_answer(self) -> tuple[str, str]:
        before, found, after = self.turn({"role": "assistant", "content": ANSWER}).partition(ANSWER)
        return (before, after) if found else ("", "")

    @cached_property
    def answer_header(self) -> str:
        """What the model writes before a plain answer, which may include empty thinking."""
        before, prompt = self.around_answer[0], self._prompt
        shared = common_start(before.lstrip(), prompt.lstrip())
        header = before.lstrip().removeprefix(shared)
        # The prompt may differ from a finished turn, and still end as its header does.
        last = MARKER.findall(prompt)[-1:]
        return header.rpartition(last[0])[2] if last and shared != prompt.lstrip() else header

    def written(self, message: Message) -> str:
        """Returns the part of a turn that the model writes, without the end that all turns have."""
        text, (before, after) = self.turn(message), self.around_answer
        like_answer = max((found.end() for found in MARKER.finditer(common_start(text, before))), default=0)
        text = text[max(len(common_start(text, self._prompt)), like_answer) :]
        return text.removesuffix(common_end(text, after))

    @cached_property
    def _prompt(self) -> str:
        return self.prompt()
