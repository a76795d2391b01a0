"""Runs and scores one skill file, one task file, or all task files together."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Prompt,
    Provenance,
    RunContext,
    SavedAnswers,
    Scores,
    Settings,
    TaskSpec,
    Verdict,
    ask,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.shopping_mmlu.fewshot import FewshotSampler
from lm_eval_ext.benchmarks.shopping_mmlu.items import CHOICE, ShoppingItem
from lm_eval_ext.benchmarks.shopping_mmlu.options import ShoppingDataset, ShoppingOptions
from lm_eval_ext.benchmarks.shopping_mmlu.outputs import read_outputs, reply_text
from lm_eval_ext.benchmarks.shopping_mmlu.prompts import PromptFormat
from lm_eval_ext.benchmarks.shopping_mmlu.scoring import EMBEDDERS, ItemScore, ScoringMode, score_replies
from lm_eval_ext.benchmarks.shopping_mmlu.selection import select
from lm_eval_ext.benchmarks.shopping_mmlu.upstream import find_data
from lm_eval_ext.benchmarks.shopping_mmlu.wording import OWN, read_wording
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.entities import pooled_f1
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.hub import model_folder

# Upstream looks for `phi` anywhere in its own short aliases. In a Hub name or a path it must be a whole word.
_PHI = re.compile(r"(?<![a-z])phi(?![a-z])|ecellm-s(?![a-z])", re.IGNORECASE)
# A reply that is read for the option that it states has this many tokens, which is room for a short argument.
STATED_CHOICE_TOKENS = 512


@dataclass(frozen=True)
class Prompting:
    """What all conversations of one run share."""

    format: PromptFormat
    sampler: FewshotSampler
    # The token limit of a choice, or None for the task file's.
    choice_tokens: int | None


class ShoppingTask(BenchmarkTask[ShoppingItem]):
    """Asks each question once, with the prompts and scoring rules of upstream's skill-wise or task-wise scripts."""

    supports_fewshot = True
    supports_doc_to_text = True

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.dataset: ShoppingDataset = spec.dataset
        self.options: ShoppingOptions = spec.options
        data = find_data(spec.source)
        selection = select(data, self.dataset)
        self.task_wise, self.files, self.skipped = selection.task_wise, selection.files, selection.skipped
        items = [item for file in self.files.values() for item in file.items]
        self.items = stratified_shuffle(items, lambda item: item.task)
        self.has_parts = not self.task_wise or self.dataset.name is None
        self.root, self.wording = data.root, read_wording(data.root)
        if not self.task_wise and (self.options.use_letter_choices or self.options.use_task_specific_prompt):
            log.warning(
                "%s keeps its own prompts: upstream has letters and task-specific ones only task-wise.", spec.name
            )
        self.provenance = Provenance(
            data=digest([[i.id, i.task, i.kind, i.metric, i.question, i.gold, i.choices] for i in items]),
            wording=digest(astuple(self.wording)),
            official_data=selection.official,
            official_wording=self.wording is not OWN,
        )

    def check(self, items: Sequence[ShoppingItem]) -> None:
        for metric in {item.metric for item in items} & EMBEDDERS.keys():
            model_folder(EMBEDDERS[metric], self.root)

    def check_model(self, items: Sequence[ShoppingItem], context: RunContext) -> None:
        sampler = FewshotSampler(self.items, context.fewshot, context.seed)
        if short := sorted({item.task for item in items if len(sampler.examples(item)) < context.fewshot}):
            log.warning("These tasks have too few rows for %d examples: %s", context.fewshot, ", ".join(short))

    def settings(self, context: RunContext | None) -> Settings:
        names = ("use_letter_choices", "use_task_specific_prompt") if self.task_wise else ()
        settings = {name: getattr(self.options, name) for name in names} | self._choice_settings(context)
        # The key stands only where the suffix is on, so that upstream's output files compare with most live runs.
        if self._uses_phi_suffix(context):
            settings["phi_suffix"] = True
        if context and context.fewshot:
            settings |= {"fewshot_seed": context.seed, "fewshot_as_turns": context.fewshot_as_turns}
        # An API's chat template is unknown, so the signature's template cannot show that a system message was sent.
        if context and context.chat_api and context.chat_requested and not context.doc_to_text:
            settings["system_message"] = True
        return settings

    def prepare(self, items: Sequence[ShoppingItem], context: RunContext) -> Conversation[Prompting]:
        yield from ()
        sampler = FewshotSampler(self.items, context.fewshot, context.seed)
        settings = self.settings(context)
        return Prompting(self._format(settings, context), sampler, settings.get("multi_choice_tokens"))

    def converse(self, item: ShoppingItem, context: RunContext) -> Conversation[Answer]:
        prompting: Prompting = context.prepared
        examples = prompting.sampler.examples(item)
        content = (
            prompting.format.messages(item, examples, context.fewshot_as_turns)
            if context.chat_requested
            else prompting.format.text(item, examples)
        )
        # After examples, a base model would go on to invent the next question.
        stop = ["\n\n"] if examples and not context.chat_requested else []
        reply = yield from ask(Prompt(content, self._max_tokens(item, prompting), stop))
        if reply.refusal:
            return {"refusal": reply.refusal}
        # Upstream's limits cut a plain completion by design, so white space there is an answer, though a wrong one.
        by_design = reply.text and not reply.thinking and not reply.too_long
        return None if reply.missing and not by_design else reply.text

    def score(self, items: Sequence[ShoppingItem], answers: Sequence[Answer], settings: Settings) -> Scores:
        prompt_format = self._format(settings)
        mode = ScoringMode(self.task_wise, prompt_format.letters, settings.get("choice_rule") == "stated")
        scores = score_replies(items, list(map(reply_text, answers)), mode, self.root)
        pooled = defaultdict(list)
        for item, score in zip(items, scores, strict=True):
            if score.counts:
                pooled[item.task].append(score.upstream_counts or score.counts)
        upstream_f1 = {task: pooled_f1(counts) for task, counts in pooled.items()}
        verdicts = [
            self._verdict(item, answer, score, upstream_f1.get(item.task, score.upstream), prompt_format)
            for item, answer, score in zip(items, answers, scores, strict=True)
        ]
        return Scores(verdicts)

    def read_answers(self, path: Path) -> SavedAnswers:
        if path.is_file() and len(self.files) > 1:
            raise InputError(f"{path} can answer only one task file. Name a folder with a NAME.json for each.")
        answers: dict[str, Answer] = {}
        for name, file in self.files.items():
            try:
                answers |= read_outputs(path, name, file.ids)
            except Unavailable:
                if len(self.files) == 1:
                    raise
        return SavedAnswers({item.id: answers[item.id] for item in self.items if item.id in answers})

    def doc(self, item: ShoppingItem) -> Mapping[str, Any]:
        if not self.task_wise:
            labels = {"task_name": item.task, "task_type": item.task_type, "metric": item.metric}
            return {"input_field": item.question, "output_field": item.gold, **labels}
        if item.kind == CHOICE:
            return {"question": item.question, "choices": list(item.choices), "answer": item.gold}
        return {"input_field": item.question, "target_field": item.gold}

    def _choice_settings(self, context: RunContext | None) -> dict[str, Any]:
        """Returns how choices are asked and read. Upstream's rule has no key, so its output files compare with runs."""
        rule, tokens = self.options.choice_rule, self.options.multi_choice_tokens
        is_chat = context is not None and (context.chat_requested or context.chat_api)
        stated = rule == "stated" if rule else is_chat
        if stated and any(item.metric == "accuracy" for item in self.items):
            room = tokens or (STATED_CHOICE_TOKENS if context else None)
            # Saved answers keep the limit that they were generated with.
            return {"choice_rule": "stated"} | ({"multi_choice_tokens": room} if room else {})
        settings: dict[str, Any] = {} if self.task_wise else {"multi_choice_tokens": tokens or 1}
        # Only the user's own word replaces the rule of a saved run.
        return settings | ({"choice_rule": rule} if rule == "first_character" and context is None else {})

    def _uses_phi_suffix(self, context: RunContext | None) -> bool:
        if context and context.doc_to_text:
            return False
        if context and self.options.phi_suffix is None:
            return bool(_PHI.search("/".join(Path(context.model_name).parts[-3:])))
        return bool(self.options.phi_suffix)

    def _format(self, settings: Settings, context: RunContext | None = None) -> PromptFormat:
        doc_to_text = context.doc_to_text if context else None
        return PromptFormat(
            self.wording,
            self.task_wise,
            letters=bool(settings.get("use_letter_choices")),
            task_specific=bool(settings.get("use_task_specific_prompt")),
            phi=bool(settings.get("phi_suffix")),
            own_prompt=(lambda item: doc_to_text(self.doc(item))) if doc_to_text else None,
        )

    def _max_tokens(self, item: ShoppingItem, prompting: Prompting) -> int | None:
        if item.kind == CHOICE and prompting.choice_tokens:
            return prompting.choice_tokens
        return (
            self.dataset.task_wise_max_tokens.get(item.kind) if self.task_wise else self.dataset.skill_wise_max_tokens
        )

    def _verdict(
        self, item: ShoppingItem, answer: Answer, score: ItemScore, upstream: float, prompt_format: PromptFormat
    ) -> Verdict:
        # An empty text has some cosine with any other, but a prompt that got no answer earns nothing.
        unanswered = not isinstance(answer, str)
        refusal = answer.get("refusal") if isinstance(answer, dict) else None
        error = "no answer" if unanswered else "unparsed" if not score.parsed else None if score.score else "wrong"
        return Verdict(
            item.id,
            0.0 if unanswered else score.score,
            part=item.task if self.has_parts else None,
            counts={"entity": score.counts} if score.counts else None,
            metrics={"score_upstream": upstream},
            parsed=score.parsed,
            error="refused" if refusal else error,
            reason=refusal,
            question=prompt_format.question(item),
            reply=None if unanswered else answer,
            gold=prompt_format.gold(item),
        )
