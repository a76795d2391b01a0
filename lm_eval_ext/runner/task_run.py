"""One task's part in a session."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from lm_eval_ext.api import Answer, Conversation, together
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.plugin.task import THINKING_TOKENS, PackTask
from lm_eval_ext.results.record import Signature
from lm_eval_ext.results.task_result import TaskResult, score_task, sign
from lm_eval_ext.runner.client import GenerationConfig, ModelClient, styled
from lm_eval_ext.runner.judge.review import check_judge, review
from lm_eval_ext.runner.redaction import redact
from lm_eval_ext.runner.transcript import Transcript
from lm_eval_ext.sources.digests import digest

T = TypeVar("T")
# A protocol that allows no more tokens than this cuts every reply by design.
BRIEF_REPLY = 4


class TaskRun:
    def __init__(self, task: PackTask, client: ModelClient, arguments: Mapping[str, Any]) -> None:
        self.task, self.exam, self.client = task, task.exam, client
        self.name = task.task_name
        self.items = _choose(self.name, self.exam.items, arguments["limit"], arguments["samples"])
        fewshot = task.config.num_fewshot or 0
        if fewshot and not self.exam.takes_fewshot:
            log.warning("%s has no few-shot form, so it runs with none.", self.name)
            fewshot = 0
        chat = bool(arguments["apply_chat_template"])
        self.setup = client.setup(
            chat_requested=chat,
            fewshot=fewshot,
            fewshot_as_turns=chat and bool(arguments["fewshot_as_multiturn"]),
            seed=task.seed,
        )
        self.style = GenerationConfig(
            task.config.generation_kwargs, arguments["system_instruction"], task.thinking_tokens
        )
        if self.exam.needs_vision and not client.backend.supports_images:
            raise InputError(
                f"{self.name} shows images, and this model reads only text. Use gaudi_hf with a vision-language "
                "checkpoint, such as pretrained=HuggingFaceTB/SmolVLM-256M-Instruct."
            )
        if self.exam.judge and not task.predict_only:
            check_judge(self.exam.judge)
        self.exam.begin(self.items, self.setup)
        self.transcripts = {item.id: Transcript() for item in self.items} if arguments["log_samples"] else {}
        self.write_out = arguments["write_out"]
        self.replies: Counter[str] = Counter(total=0, cut_off=0, too_long=0)
        self.used_template = False
        self.answers: list[Answer] = []

    def converse(self) -> Conversation[None]:
        yield from self._watched(self.exam.prepare(self.items, self.setup), None)
        conversations = (
            self._watched(self.exam.converse(item, self.setup), self.transcripts.get(item.id)) for item in self.items
        )
        self.answers = yield from together(conversations, self.exam.window)

    def _watched(self, conversation: Conversation[T], transcript: Transcript | None) -> Conversation[T]:
        replies: Any = None
        while True:
            try:
                prompts = conversation.send(replies)
            except StopIteration as end:
                return end.value
            asked = [styled(prompt, self.style) for prompt in prompts]
            if self.write_out and asked:
                self.write_out = False
                log.info("First prompt of %s:\n%s", self.name, self.client.shown(asked[0]))
            replies = yield asked
            for prompt, reply in zip(asked, replies, strict=True):
                self.used_template |= not isinstance(prompt.content, str)
                cut_off = reply.cut_off and (prompt.max_tokens > BRIEF_REPLY or bool(reply.thinking))
                self.replies.update(total=1, cut_off=int(cut_off), too_long=int(reply.too_long))
                if transcript:
                    transcript.add(prompt, reply)

    def finish(self) -> TaskResult:
        if self.replies["too_long"]:
            log.warning("%s: %d prompts did not fit the model's context.", self.name, self.replies["too_long"])
        if self.replies["cut_off"]:
            log.info("%s: %d of %d replies were cut off.", self.name, self.replies["cut_off"], self.replies["total"])
        scored = not self.task.predict_only
        if scored:
            self.answers = list(review(self.exam, self.items, self.answers, self.client.backend.lm))
        logs = {key: transcript.logged(self.client) for key, transcript in self.transcripts.items()}
        return self.result(scored, logs)

    def result(self, scored: bool = False, logs: Mapping[str, Any] | None = None) -> TaskResult:
        return score_task(
            self.name,
            self.exam,
            self.task.source,
            self._signature,
            self.items,
            self.answers,
            scored=scored,
            alias=self.task.config.task_alias,
            replies=dict(self.replies),
            logs=logs,
        )

    def _signature(self) -> Signature:
        generation = redact(dict(self.style.generation))
        if self.style.thinking_tokens != THINKING_TOKENS:
            generation["thinking_tokens"] = self.style.thinking_tokens
        return msgspec.structs.replace(
            sign(self.task.pack_name, self.exam),
            fewshot=self.setup.fewshot,
            template=self.client.template_name(self.used_template),
            system=digest(self.style.system) if self.style.system else "none",
            generation=generation,
        )


def _choose(name: str, items: Sequence[T], limit: float | None, samples: Mapping[str, list[int]] | None) -> list[T]:
    if indices := (samples or {}).get(name):
        if not all(type(index) is int and 0 <= index < len(items) for index in indices):
            raise InputError(f"--samples for {name} must be whole numbers from 0 to {len(items) - 1}.")
        return [items[index] for index in sorted(set(indices))]
    if limit is not None and limit < 0:
        raise InputError("--limit cannot be negative.")
    return list(items[: math.ceil(len(items) * limit) if limit < 1 else int(limit)] if limit else items)
