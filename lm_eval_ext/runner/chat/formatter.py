"""Turns a prompt into the requests that a model takes, and their completions into a reply."""

from dataclasses import replace
from typing import Any

from lm_eval_ext.api import Likelihood, Reply, RunContext
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import Request
from lm_eval_ext.runner.chat import thinking
from lm_eval_ext.runner.chat.template import ChatTemplate
from lm_eval_ext.runner.generation import ConfiguredPrompt


class ChatFormatter:
    def __init__(self, backend: Backend, template_name: str | bool = False) -> None:
        """`template_name` is the value of `--apply_chat_template`, which can name one of several templates."""
        self.backend = backend
        self.template = ChatTemplate(backend, template_name if isinstance(template_name, str) else None)

    def context(self, **flags: Any) -> RunContext:
        """Returns what a task may know about this model, together with the given fields of `RunContext`."""
        render = self.template.render if self.template.exists and not self.backend.chat else None
        return RunContext(self.backend.name, self.backend.chat, render, self.backend.supports_grammar, **flags)

    def template_name(self, used: bool) -> str:
        """Returns the signature's `template`, for a task that did or did not send messages."""
        return "api" if self.backend.chat else self.template.name if used else "none"

    def render(self, prompt: ConfiguredPrompt) -> Any:
        """Returns what the model is sent: messages for a chat API, and text for any other model."""
        if self.backend.chat:
            return prompt.messages
        if isinstance(prompt.content, str):
            return prompt.content + prompt.prefill
        return self.template.render(prompt.content, prompt.tools, len(prompt.images), prompt.prefill)

    def settings(self, prompt: ConfiguredPrompt) -> dict[str, Any]:
        """Returns the prompt's generation arguments, as lm-eval's models take them."""
        if prompt.continuations:
            return {"continuations": list(prompt.continuations)}
        chat = not isinstance(prompt.content, str) and not self.backend.chat
        until = [*prompt.stop, *(self.template.stop if chat else ())]
        return {"until": until, "max_gen_toks": prompt.max_tokens, **prompt.sampling, **(prompt.constraint or {})}

    def exchange(self, prompt: ConfiguredPrompt) -> thinking.Exchange:
        """Yields the requests that one prompt needs, and returns its reply."""
        if prompt.constraint and not self.backend.supports_grammar:
            raise InputError("This task constrains its replies, which only --model gaudi_hf can do.")
        request = Request(self.render(prompt), self.settings(prompt), prompt.tools, prompt.images)
        if prompt.continuations:
            scored = yield [replace(request, settings={}, continuation=text) for text in prompt.continuations]
            likelihoods = [Likelihood(completion.logprob, completion.tokens) for completion in scored]
            return Reply(likelihoods=likelihoods, too_long=any(completion.too_long for completion in scored))
        if self.backend.chat:
            reply = yield from thinking.reply_from_chat_api(request, prompt.thinking_tokens)
        else:
            tags = self.template.thinking_tags
            opening = self.render(replace(prompt, prefill="")) if prompt.prefill and tags else request.context
            reply = yield from thinking.reply_from_text_model(
                request, opening, prompt.prefill, prompt.thinking_tokens, tags
            )
        return reply if prompt.tools else replace(reply, text=self.backend.without_special_tokens(reply.text))
