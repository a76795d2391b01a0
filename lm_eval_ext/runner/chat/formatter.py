"""Turns a prompt into the requests that a model takes, and their completions into a reply."""

from dataclasses import replace
from functools import cache
from typing import Any

from lm_eval_ext.api import Likelihood, Reply, RunContext
from lm_eval_ext.errors import InputError
from lm_eval_ext.runner.backends.base import Backend
from lm_eval_ext.runner.backends.request import Request
from lm_eval_ext.runner.chat import thinking
from lm_eval_ext.runner.chat.history import without_empty_replies
from lm_eval_ext.runner.chat.parser import ReplyParser
from lm_eval_ext.runner.chat.template import ChatTemplate
from lm_eval_ext.runner.chat.thinking_tags import find_tags
from lm_eval_ext.runner.chat.turns import Turns
from lm_eval_ext.runner.generation import ConfiguredPrompt


class ChatFormatter:
    def __init__(self, backend: Backend, template_name: str | bool = False) -> None:
        """`template_name` is the value of `--apply_chat_template`, which can name one of several templates."""
        self.backend = backend
        self.template = ChatTemplate(backend, template_name if isinstance(template_name, str) else None)
        self._parser = cache(self._learn_parser)

    def context(self, **flags: Any) -> RunContext:
        """Returns what a task may know about this model, together with the given fields of `RunContext`."""
        render = self.template.render if self.template.exists and not self.backend.chat else None
        backend = self.backend
        return RunContext(
            backend.name, backend.chat, render, backend.supports_grammar, why_no_tools=self._why_no_tools, **flags
        )

    def template_name(self, used: bool) -> str:
        """Returns the signature's `template`, for a task that did or did not send messages."""
        return "api" if self.backend.chat else self.template.name if used else "none"

    def render(self, prompt: ConfiguredPrompt) -> Any:
        """Returns what the model is sent: messages for a chat API, and text for any other model."""
        if self.backend.chat:
            return without_empty_replies(prompt.messages)
        if isinstance(prompt.content, str):
            return prompt.content + prompt.prefill
        return self.template.render(prompt.content, prompt.tools, len(prompt.images), prompt.prefill, prompt.date)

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
            raise InputError("This task constrains its replies, which this model cannot. Use gaudi_hf or vllm.")
        request = Request(self.render(prompt), self.settings(prompt), prompt.tools, prompt.images)
        if prompt.continuations:
            scored = yield [replace(request, settings={}, continuation=text) for text in prompt.continuations]
            likelihoods = [Likelihood(completion.logprob, completion.tokens) for completion in scored]
            return Reply(likelihoods=likelihoods, too_long=any(completion.too_long for completion in scored))
        parser = self._parser(not isinstance(prompt.content, str), bool(prompt.tools))
        if self.backend.chat:
            return (yield from thinking.reply_from_chat_api(request, prompt.thinking_tokens, parser))
        opening = self.render(replace(prompt, prefill="")) if prompt.prefill and parser.tags else request.context
        return (
            yield from thinking.reply_from_text_model(request, opening, prompt.prefill, prompt.thinking_tokens, parser)
        )

    def _why_no_tools(self) -> str | None:
        return None if self.backend.chat else self.template.tool_support.why_not

    def _learn_parser(self, has_messages: bool, has_tools: bool) -> ReplyParser:
        end_token = getattr(self.backend.lm, "think_end_token", None)
        if isinstance(end_token, int):
            end_token = self.backend.tokenizer.decode([end_token])
        # A chat API renders with a template of its own, whatever tokenizer the model was given here.
        renderer = None if self.backend.chat or not self.template.exists else self.template.renderer
        parser = ReplyParser(find_tags(renderer, end_token), without_special_tokens=self.backend.without_special_tokens)
        if renderer is None or not has_messages:
            return parser
        if not has_tools:
            return parser.framed_by(Turns(renderer))
        support = self.template.tool_support
        parser = replace(parser, call_format=support.call_format, response_parser=renderer.response_parser)
        return parser.framed_by(support.turns)
