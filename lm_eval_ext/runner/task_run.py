"""Runs one task: picks its items, collects the model's answers and scores them."""

import dataclasses
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from lm_eval_ext.api import Answer, Conversation, Reply, together
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.catalog.task_definition import THINKING_TOKENS
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.record import Signature
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.generation import GenerationConfig, configure
from lm_eval_ext.runner.judge.connection import check_judge
from lm_eval_ext.runner.judge.review import review
from lm_eval_ext.runner.redaction import redact
from lm_eval_ext.runner.scoring import score_task, sign
from lm_eval_ext.runner.selected_task import SelectedTask
from lm_eval_ext.runner.transcript import Transcript
from lm_eval_ext.sources.digests import digest

T = TypeVar("T")

# A task that allows no more new tokens than this cuts every reply by design, so those replies do not count as cut off.
BRIEF_REPLY_TOKENS = 4


class TaskRun:
    def __init__(self, selected: SelectedTask, client: ModelClient, arguments: Mapping[str, Any]) -> None:
        definition = selected.definition
        self.selected, self.task, self.name, self.client = selected, selected.task, definition.name, client
        self.items = choose_items(self.name, self.task.items, arguments["limit"], arguments["samples"])
        if selected.fewshot and not self.task.supports_fewshot:
            log.warning("%s has no few-shot form, so it runs with none.", self.name)
        chat = bool(arguments["apply_chat_template"])
        self.context = client.formatter.context(
            chat_requested=chat,
            fewshot=selected.fewshot if self.task.supports_fewshot else 0,
            fewshot_as_turns=chat and bool(arguments["fewshot_as_multiturn"]),
            seed=selected.seed,
            date=definition.date,
            doc_to_text=selected.customiser.doc_to_text,
        )
        self.generation = GenerationConfig(
            selected.generation_overrides,
            arguments["system_instruction"],
            definition.thinking_tokens,
            definition.generation_kwargs,
            definition.date,
        )
        if "vision" in definition.metadata.needs and not client.backend.supports_images:
            raise InputError(
                f"{self.name} shows images, and this model reads only text. Use gaudi_hf with a vision-language "
                "checkpoint, such as pretrained=HuggingFaceTB/SmolVLM-256M-Instruct."
            )
        if selected.needs_judge:
            check_judge(self.task.judge)
        self.task.check_model(self.items, self.context)
        self._transcripts = {item.id: Transcript() for item in self.items} if arguments["log_samples"] else {}
        self._write_out = arguments["write_out"]
        self._replies: Counter[str] = Counter(total=0, cut_off=0, too_long=0)
        self._too_long_items: set[str] = set()
        self._used_template = False

    def converse(self) -> Conversation[list[Answer]]:
        """Holds all of the task's conversations, and returns an answer for each item."""
        prepared = yield from self._relay(self.task.prepare(self.items, self.context), None)
        context = dataclasses.replace(self.context, prepared=prepared)
        conversations = (self._relay(self.task.converse(item, context), item) for item in self.items)
        return (yield from together(conversations, self.task.max_open_conversations))

    def finish(self, answers: Sequence[Answer]) -> TaskResult:
        """Has the judge review the answers, if there is one, and returns them scored."""
        replies = self._replies
        if replies["too_long"]:
            log.warning("%s: %d prompts did not fit the model's context.", self.name, replies["too_long"])
        if replies["cut_off"]:
            log.info("%s: %d of %d replies were cut off.", self.name, replies["cut_off"], replies["total"])
        scored = not self.selected.predict_only
        if scored:
            answers = review(self.task, self.items, answers, self.client.backend.lm)
        logs = {key: transcript.logged(self.client) for key, transcript in self._transcripts.items()}
        return self.result(answers, scored, logs)

    def result(self, answers: Sequence[Answer], scored: bool, logs: Mapping[str, Any] | None = None) -> TaskResult:
        lost = {"too_long_items": len(self._too_long_items)} if self._too_long_items else {}
        return score_task(
            self.selected.definition,
            self.task,
            self._signature(),
            self.items,
            answers,
            customiser=self.selected.customiser if scored else None,
            replies={**self._replies, **lost},
            logs=logs,
        )

    def _relay(self, conversation: Conversation[T], item: Any) -> Conversation[T]:
        """Stands between a conversation and the model, to configure its prompts and to count and filter the replies.

        `item` is None for the conversations of `prepare`.
        """
        replies: Any = None
        while True:
            try:
                prompts = conversation.send(replies)
            except StopIteration as end:
                return end.value
            configured = [configure(prompt, self.generation) for prompt in prompts]
            if self._write_out and configured:
                self._write_out = False
                log.info("First prompt of %s:\n%s", self.name, self.client.formatter.render(configured[0]))
            received = yield configured
            replies = [self._filtered(reply, item) for reply in received]
            for prompt, reply, filtered in zip(configured, received, replies, strict=True):
                self._used_template |= not isinstance(prompt.content, str)
                cut_off = reply.cut_off and (prompt.max_tokens > BRIEF_REPLY_TOKENS or bool(reply.thinking))
                self._replies.update(total=1, cut_off=int(cut_off), too_long=int(reply.too_long))
                if item is not None and reply.too_long:
                    self._too_long_items.add(item.id)
                if item is not None and item.id in self._transcripts:
                    self._transcripts[item.id].add(prompt, reply, filtered.text)

    def _filtered(self, reply: Reply, item: Any) -> Reply:
        customiser = self.selected.customiser
        if item is None or not customiser.filters_replies or reply.missing or reply.likelihoods:
            return reply
        return dataclasses.replace(reply, text=customiser.filter_reply(reply.text, self.task.doc(item)))

    def _signature(self) -> Signature:
        definition, config = self.selected.definition, self.generation
        generation = redact({**({} if definition.in_pack else config.defaults), **config.overrides})
        if config.thinking_tokens != THINKING_TOKENS:
            generation["thinking_tokens"] = config.thinking_tokens
        if config.date != DEFAULT_DATE:
            generation["date"] = config.date.isoformat()
        return msgspec.structs.replace(
            sign(definition, self.task, self.task.settings(self.context)),
            fewshot=self.context.fewshot,
            template=self.client.formatter.template_name(self._used_template),
            system=digest(config.system) if config.system else "none",
            generation=generation,
        )


def choose_items(
    name: str, items: Sequence[T], limit: float | None, samples: Mapping[str, list[int]] | None
) -> list[T]:
    """Returns the items that `--limit` or `--samples` selects."""
    if indices := (samples or {}).get(name):
        if not all(type(index) is int and 0 <= index < len(items) for index in indices):
            raise InputError(f"--samples for {name} must be whole numbers from 0 to {len(items) - 1}.")
        return [items[index] for index in sorted(set(indices))]
    if limit is not None and limit < 0:
        raise InputError("--limit cannot be negative.")
    return list(items[: math.ceil(len(items) * limit) if limit < 1 else int(limit)] if limit else items)
