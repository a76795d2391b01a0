"""Renders messages as text through the model's own chat template."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from lm_eval_ext.api import Message
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.chat import history
from lm_eval_ext.runner.chat.renderer import Renderer, Tools
from lm_eval_ext.runner.chat.tool_support import ToolSupport
from lm_eval_ext.runner.chat.turns import ANSWER, RESULT, USER
from lm_eval_ext.sources.digests import digest


class ChatTemplate:
    def __init__(self, backend: Backend, name: str | None = None) -> None:
        lm = backend.lm
        arguments = dict(getattr(lm, "chat_template_args", None) or {})
        if getattr(lm, "enable_thinking", None) is not None:
            arguments.setdefault("enable_thinking", lm.enable_thinking)
        processor = None if backend.tokenizer is None else getattr(lm, "processor", None)
        self.renderer = renderer = Renderer(backend.tokenizer, processor, arguments)
        if name and isinstance(renderer.text, Mapping):
            renderer.arguments["chat_template"] = name
        self.tool_support = ToolSupport(renderer)
        self.exists = bool(renderer.text)
        self.name = digest([renderer.text, repr(sorted(renderer.arguments.items()))]) if self.exists else "plain"
        # A base model has no token that ends its turn.
        self.stop = () if self.exists else ("\nUser:",)

    def render(
        self,
        messages: Sequence[Message],
        tools: Tools = (),
        image_count: int = 0,
        prefill: str = "",
        date: datetime.date = DEFAULT_DATE,
    ) -> str:
        if not self.exists:
            if tools:
                raise InputError("This task passes tools through the chat template, and the model has none.")
            turns = "".join(f"{m['role'].capitalize()}: {m['content']}\n\n" for m in messages)
            return f"{turns}Assistant:{prefill and ' '}{prefill}"
        errors = []
        for version in self._versions(messages, bool(tools)):
            try:
                return self.renderer.apply(version, tools, image_count, prefill, date)
            except Exception as error:  # A template is a program, and may raise any error.
                errors.append(error)
        raise InputError(f"The model's chat template refuses this task's conversation: {errors[0]}") from errors[0]

    def _versions(self, messages: Sequence[Message], has_tools: bool) -> Iterator[Sequence[Message]]:
        """Yields the conversation, and then ever plainer versions for a template that has refused it."""
        support = self.tool_support
        messages = history.with_calls_shown(messages, support)
        if not self._takes_system:
            messages = history.as_user(messages, "system")
        if any(message["role"] == "tool" for message in messages):
            shown = support.calls_per_turn or support.shows_results_after_text if has_tools else self._takes_results
            messages = messages if shown else history.as_user(messages, "tool")
        elif not has_tools and not self._takes_results:
            messages = history.as_user(messages, "tool")
        yield messages
        yield (messages := history.with_markers_broken(history.without_empty_replies(messages)))
        # Some templates insist that the user and the assistant take turns.
        yield (messages := history.as_user(messages, "system"))
        yield history.as_user(messages, "tool")

    @cached_property
    def _takes_system(self) -> bool:
        messages = [{"role": "system", "content": ANSWER}, USER]
        return ANSWER in self.renderer.probe(messages)

    @cached_property
    def _takes_results(self) -> bool:
        result = {"role": "tool", "name": "c", "content": RESULT}
        return RESULT in self.renderer.probe([USER, {"role": "assistant", "content": ANSWER}, result])
