"""From a benchmark's prompts to replies, on any lm-eval model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from lm_eval.api.model import CachingLM

from lm_eval_ext.api import Likelihood, Message, Prompt, Reply, RunContext, drive, together
from lm_eval_ext.errors import InputError
from lm_eval_ext.plugin.task import THINKING_TOKENS
from lm_eval_ext.runner.backends import connect
from lm_eval_ext.runner.backends.request import Completion, Request
from lm_eval_ext.runner.chat import thinking
from lm_eval_ext.runner.chat.template import Template
from lm_eval_ext.runner.distributor import RequestDistributor
from lm_eval_ext.runner.reply_cache import ReplyCache

_LENGTH_NAMES = ("max_gen_toks", "max_new_tokens", "max_tokens", "max_completion_tokens")


@dataclass(frozen=True)
class GenerationConfig:
    """What the user asked of every prompt of a task."""

    generation: Mapping[str, Any] = field(default_factory=dict)
    system: str | None = None
    thinking_tokens: int = THINKING_TOKENS

    def __post_init__(self) -> None:
        for name, value in self.generation.items():
            if name in _LENGTH_NAMES and (type(value) is not int or value < 1):
                raise InputError(f"The generation setting {name} must be a whole number above 0, not {value!r}.")
            if name == "temperature" and not (isinstance(value, int | float) and value >= 0):
                raise InputError(f"The generation setting {name} must be a number from 0 up, not {value!r}.")


@dataclass(frozen=True)
class StyledPrompt(Prompt):
    sampling: Mapping[str, Any] = field(default_factory=dict)
    thinking_tokens: int = THINKING_TOKENS

    @property
    def messages(self) -> Sequence[Message]:
        return [{"role": "user", "content": self.content}] if isinstance(self.content, str) else self.content


def styled(prompt: Prompt, style: GenerationConfig) -> StyledPrompt:
    sampling = dict(style.generation)
    lengths = [sampling.pop(name) for name in _LENGTH_NAMES if name in sampling]
    stop = sampling.pop("until", prompt.stop)
    sampling.setdefault("do_sample", sampling.get("temperature", 0) > 0)
    # APIs go by the temperature alone.
    sampling["temperature"] = sampling.get("temperature", 1.0) if sampling["do_sample"] else 0.0
    content: str | list[Message]
    if isinstance(prompt.content, str):
        content = f"{style.system}\n\n{prompt.content}" if style.system else prompt.content
    else:
        content = list(prompt.content)  # The benchmark may go on to extend its own list.
        if style.system:
            own = [content.pop(0)["content"]] if content[0]["role"] == "system" else []
            content.insert(0, {"role": "system", "content": "\n\n".join([style.system, *own])})
    changes = {
        "content": content,
        "max_tokens": lengths[0] if lengths else prompt.max_tokens,
        "stop": [stop] if isinstance(stop, str) else list(stop or ()),
    }
    return StyledPrompt(**{**vars(prompt), **changes}, sampling=sampling, thinking_tokens=style.thinking_tokens)


class ModelClient:
    def __init__(self, lm: Any, template_name: str | bool = False, alone: bool = False) -> None:
        """With `alone`, this process's model answers by itself, whatever other ranks there are."""
        store = lm.dbdict if isinstance(lm, CachingLM) else None
        self.backend = connect(lm.lm if isinstance(lm, CachingLM) else lm)
        self.template = Template(self.backend, template_name if isinstance(template_name, str) else None)
        self.ranks = RequestDistributor(self.backend, alone)
        self.cache = ReplyCache(store, self.backend.identity)

    def setup(self, **run: Any) -> RunContext:
        render = self.template.render if self.template.exists and not self.backend.chat else None
        return RunContext(self.backend.name, self.backend.chat, render, self.backend.supports_grammar, **run)

    def template_name(self, used: bool) -> str:
        return "api" if self.backend.chat else self.template.name if used else "none"

    def respond(self, prompts: Sequence[Prompt]) -> list[Reply]:
        exchanges = (
            self._exchange(p if isinstance(p, StyledPrompt) else styled(p, GenerationConfig())) for p in prompts
        )
        # The same driver, one level down: a reply can take several requests, and those are batched in turn.
        return drive(together(exchanges), self._complete)

    def shown(self, prompt: StyledPrompt) -> Any:
        """What the model is sent: messages for a chat API, else text."""
        if self.backend.chat:
            return prompt.messages
        if isinstance(prompt.content, str):
            return prompt.content + prompt.prefill
        return self.template.render(prompt.content, prompt.tools, len(prompt.pictures), prompt.prefill)

    def settings(self, prompt: StyledPrompt) -> dict[str, Any]:
        if prompt.continuations:
            return {"continuations": list(prompt.continuations)}
        chat = not isinstance(prompt.content, str) and not self.backend.chat
        until = [*prompt.stop, *(self.template.stop if chat else ())]
        return {"until": until, "max_gen_toks": prompt.max_tokens, **prompt.sampling, **(prompt.constraint or {})}

    def _complete(self, requests: Sequence[Request]) -> list[Completion]:
        return self.cache.complete(requests, self.ranks.complete)

    def _exchange(self, prompt: StyledPrompt) -> thinking.Exchange:
        if prompt.constraint and not self.backend.supports_grammar:
            raise InputError("This task constrains its replies, which only --model gaudi_hf can do.")
        request = Request(self.shown(prompt), self.settings(prompt), prompt.tools, prompt.pictures)
        if prompt.continuations:
            scored = yield [replace(request, settings={}, continuation=text) for text in prompt.continuations]
            likelihoods = [Likelihood(completion.logprob, completion.tokens) for completion in scored]
            return Reply(likelihoods=likelihoods, too_long=any(completion.too_long for completion in scored))
        if self.backend.chat:
            reply = yield from thinking.through_api(request, prompt.thinking_tokens)
        else:
            bare = replace(prompt, prefill="")
            marks = self.template.thinking_marks
            opening = self.shown(bare) if prompt.prefill and marks else request.context
            reply = yield from thinking.locally(request, opening, prompt.prefill, prompt.thinking_tokens, marks)
        return reply if prompt.tools else replace(reply, text=self.backend.without_special_tokens(reply.text))
