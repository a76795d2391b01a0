"""Renders messages as text through the model's own chat template."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from jinja2 import TemplateError

from lm_eval_ext.api import Message
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.chat import images
from lm_eval_ext.runner.chat.thinking import KNOWN_TAGS, ThinkingTags
from lm_eval_ext.sources.digests import digest

Tools = Sequence[Mapping[str, Any]]
_PROBE = "probe-7f3a"


class ChatTemplate:
    def __init__(self, backend: Backend, name: str | None = None) -> None:
        self.lm = lm = backend.lm
        self.owner: Any = None if backend.tokenizer is None else images.template_owner(lm)
        self.text = getattr(self.owner, "chat_template", None)
        self.exists = bool(self.text)
        self.arguments = dict(getattr(lm, "chat_template_args", None) or {})
        if getattr(lm, "enable_thinking", None) is not None:
            self.arguments.setdefault("enable_thinking", lm.enable_thinking)
        if name and isinstance(self.text, Mapping):
            self.arguments["chat_template"] = name
        self.name = digest([self.text, repr(sorted(self.arguments.items()))]) if self.exists else "plain"
        # A base model has no token that ends its turn.
        self.stop = () if self.exists else ("\nUser:",)

    @cached_property
    def thinking_tags(self) -> ThinkingTags | None:
        """The tags that this model puts around its thinking, or None if it is not known to think."""
        closer = getattr(self.lm, "think_end_token", None)
        if isinstance(closer, int):
            closer = self.lm.tokenizer.decode([closer])
        if closer:
            # Where only the closer is known, the model is taken to think from its first token.
            return next((tags for tags in KNOWN_TAGS if tags.closer == closer), ThinkingTags("", closer))
        return next((tags for tags in KNOWN_TAGS if tags.opener in str(self.text)), None)

    def render(self, messages: Sequence[Message], tools: Tools = (), image_count: int = 0, prefill: str = "") -> str:
        if not self.exists:
            if tools:
                raise InputError("This task passes tools through the chat template, and the model has none.")
            turns = "".join(f"{m['role'].capitalize()}: {m['content']}\n\n" for m in messages)
            return f"{turns}Assistant:{prefill and ' '}{prefill}"
        if not self._takes_system:
            messages = _as_user(messages, "system")
        if not tools and not self._takes_tool_results:
            messages = _as_user(messages, "tool")
        try:
            return self._apply(messages, tools, image_count, prefill)
        except TemplateError:
            # Some templates insist that the user and the assistant take turns.
            try:
                return self._apply(_as_user(_as_user(messages, "system"), "tool"), tools, image_count, prefill)
            except TemplateError as error:
                raise InputError(f"The model's chat template refuses this task's conversation: {error}") from error

    def _apply(self, messages: Sequence[Message], tools: Tools = (), image_count: int = 0, prefill: str = "") -> str:
        if prefill:
            messages = [*messages, {"role": "assistant", "content": prefill}]
        return self.owner.apply_chat_template(
            images.for_template(self.lm, messages, image_count),
            tokenize=False,
            add_generation_prompt=not prefill,
            continue_final_message=bool(prefill),
            **({"tools": list(tools)} if tools else {}),
            **self.arguments,
        )

    @cached_property
    def _takes_system(self) -> bool:
        return self._shows([{"role": "system", "content": _PROBE}, {"role": "user", "content": "a"}])

    @cached_property
    def _takes_tool_results(self) -> bool:
        turns = [{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]
        return self._shows([*turns, {"role": "tool", "name": "c", "content": _PROBE}])

    def _shows(self, messages: Sequence[Message]) -> bool:
        try:
            return _PROBE in self._apply(messages)
        except (TemplateError, TypeError):
            return False


def _as_user(messages: Sequence[Message], role: str) -> list[Message]:
    """Returns the messages with those of `role` given to the user, and neighbouring user messages joined."""
    joined: list[Message] = []
    for is_user, run in groupby(messages, lambda message: message["role"] in (role, "user")):
        turns = list(run)
        joined += [{"role": "user", "content": "\n\n".join(turn["content"] for turn in turns)}] if is_user else turns
    return joined
