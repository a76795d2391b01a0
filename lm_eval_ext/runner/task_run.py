"""Runs one task: picks its items, collects the model's answers and scores them."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec

from lm_eval_ext.api import Answer, Conversation, Reply, RunContext
from lm_eval_ext.api.concurrency import Fork, Pause
from lm_eval_ext.api.task import DEFAULT_DATE
from lm_eval_ext.catalog.task_definition import THINKING_TOKENS
from lm_eval_ext.errors import InputError
from lm_eval_ext.logs import log
from lm_eval_ext.results.record import Signature
from lm_eval_ext.results.task_result import TaskResult
from lm_eval_ext.results.usage import Usage
from lm_eval_ext.runner.client import ModelClient
from lm_eval_ext.runner.driver import ConversationState, Driver
from lm_eval_ext.runner.generation import ConfiguredPrompt, GenerationConfig, configure
from lm_eval_ext.runner.journal import Journal, RunJournal
from lm_eval_ext.runner.judge.connection import check_judge
from lm_eval_ext.runner.judge.review import review
from lm_eval_ext.runner.progress import ItemProgress
from lm_eval_ext.runner.redaction import redact
from lm_eval_ext.runner.scoring import score_task, sign
from lm_eval_ext.runner.selected_task import SelectedTask, choose_items
from lm_eval_ext.runner.transcript import Transcript
from lm_eval_ext.sources.digests import digest

T = TypeVar("T")

# A task that allows no more new tokens than this cuts every reply by design, so those replies do not count as cut off.
BRIEF_REPLY_TOKENS = 4


class TaskRun:
    def __init__(
        self,
        selected: SelectedTask,
        client: ModelClient,
        arguments: Mapping[str, Any],
        journal: RunJournal | None,
        seed: Any,
    ) -> None:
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
            raise text_only_error(self.name)
        if not selected.predict_only:
            self.task.check_scoring()
            check_judge(self.task.judge)
        self.task.check_model(self.items, self.context)
        self._transcripts = {item.id: Transcript() for item in self.items} if arguments["log_samples"] else {}
        self._write_out = arguments["write_out"]
        self._replies: Counter[str] = Counter(total=0, cut_off=0, too_long=0)
        self._lost_items: dict[str, set[str]] = {"too_long_items": set(), "refused_items": set()}
        self._used_template = self.has_follow_ups = False
        # An API's own `seed` argument decides its samples too.
        self._seed = [seed, getattr(client.backend.lm, "_seed", None), self.name]
        self._journal = self._open_journal(journal) if journal and client.distributor.is_first_rank else None
        # The conversations of `prepare` have the state under None.
        self._states: dict[str | None, ConversationState] = {}

    def start(self, driver: Driver, progress: ItemProgress, on_done: Callable[[list[Answer]], None]) -> None:
        """Adds the task's conversations to the driver. `on_done` gets an answer for each item."""
        context = dataclasses.replace(self.context, remember=self._journal.remember) if self._journal else self.context

        def new_state(item_id: str | None) -> ConversationState:
            return self._states.setdefault(item_id, ConversationState(self._journal, [self._seed, item_id]))

        def answer(item: Any, context: RunContext) -> Conversation[Answer]:
            found = yield from self._relay(self.task.converse(item, context), item, progress)
            progress.add_item(self._states[item.id].replayed)
            return found

        def finish(answers: list[Answer]) -> None:
            if self._journal:
                self._journal.close()
            on_done(answers)

        def start_items(prepared: Any) -> None:
            ready = dataclasses.replace(context, prepared=prepared)
            conversations = ((answer(item, ready), new_state(item.id)) for item in self.items)
            driver.start_all(conversations, self.task.max_open_conversations, finish)

        driver.start(self._relay(self.task.prepare(self.items, context), None, progress), new_state(None), start_items)

    def finish(self, answers: Sequence[Answer], journal: RunJournal) -> TaskResult:
        """Has the judge review the answers, if there is one, and returns them scored."""
        replies = self._replies
        if replies["too_long"]:
            log.warning("%s: %d prompts did not fit the model's context.", self.name, replies["too_long"])
        if refused := len(self._lost_items["refused_items"]):
            log.warning("%s: the server refused %d items, which count as wrong.", self.name, refused)
        if replies["cut_off"]:
            log.info("%s: %d of %d replies were cut off.", self.name, replies["cut_off"], replies["total"])
        scored = not self.selected.predict_only
        if scored:
            answers = review(self.task, self.items, answers, journal, self.client.backend.lm)
        logs = {key: transcript.logged(self.client) for key, transcript in self._transcripts.items()}
        return self.result(answers, scored, logs)

    def result(self, answers: Sequence[Answer], scored: bool, logs: Mapping[str, Any] | None = None) -> TaskResult:
        return score_task(
            self.selected.definition,
            self.task,
            self._signature(),
            self.items,
            answers,
            customiser=self.selected.customiser if scored else None,
            replies={**self._replies, **{name: len(ids) for name, ids in self._lost_items.items() if ids}},
            logs=logs,
            usage=sum((state.usage for state in self._states.values()), Usage()),
            item_usage={item.id: self._states[item.id].usage for item in self.items},
        )

    def _open_journal(self, journal: RunJournal) -> Journal:
        """Only a run of the same items with the same settings shares this journal, and removes it when it ends."""
        signature = self._signature()
        signature.options.pop("metric_list", None)  # Mending a metric that crashed must not cost the replies.
        work = [self.client.identity, self.name, str(signature), [item.id for item in self.items]]
        return journal.open(self.name, work, self.client.backend.verifies_weights)

    def _relay(self, conversation: Conversation[T], item: Any, progress: ItemProgress) -> Conversation[T]:
        """Stands between a conversation and the model, to configure its prompts and to count and filter the replies.

        `item` is None for the conversations of `prepare`.
        """
        replies: Any = None
        while True:
            try:
                prompts = conversation.send(replies)
            except StopIteration as end:
                return end.value
            if isinstance(prompts, Fork):
                replies = yield Fork(self._relay(each, item, progress) for each in prompts.conversations)
                continue
            if isinstance(prompts, Pause):
                replies = yield prompts
                continue
            self.has_follow_ups |= replies is not None
            configured = [configure(prompt, self.generation) for prompt in prompts]
            if self._write_out and configured:
                self._write_out = False
                log.info("First prompt of %s:\n%s", self.name, self.client.formatter.render(configured[0]))
            received = yield configured
            replies = [self._filtered(reply, item) for reply in received]
            for prompt, reply, filtered in zip(configured, received, replies, strict=True):
                self._count(prompt, reply, item)
                progress.add_reply()
                if item is not None and item.id in self._transcripts:
                    self._transcripts[item.id].add(prompt, reply, filtered.text)

    def _count(self, prompt: ConfiguredPrompt, reply: Reply, item: Any) -> None:
        self._used_template |= not isinstance(prompt.content, str)
        cut_off = reply.cut_off and (prompt.max_tokens > BRIEF_REPLY_TOKENS or bool(reply.thinking))
        self._replies.update(total=1, cut_off=int(cut_off), too_long=int(reply.too_long))
        if cut_off:
            limit = prompt.thinking_tokens if reply.thinking and not reply.text else prompt.max_tokens
            self._replies["max_tokens"] = max(self._replies["max_tokens"], limit)
        if item is not None and (reply.too_long or reply.refusal):
            self._lost_items["too_long_items" if reply.too_long else "refused_items"].add(item.id)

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


def text_only_error(task_name: str) -> InputError:
    return InputError(
        f"{task_name} shows images, and this model reads only text. Use gaudi_hf with a vision-language checkpoint, "
        "such as pretrained=HuggingFaceTB/SmolVLM-256M-Instruct."
    )
