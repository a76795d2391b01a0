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
from lm_eval_ext.benchmarks.shopping_mmlu.items import CHOICE, ShoppingItem, read_skill, read_task, task_name
from lm_eval_ext.benchmarks.shopping_mmlu.options import ShoppingDataset, ShoppingOptions
from lm_eval_ext.benchmarks.shopping_mmlu.outputs import read_outputs
from lm_eval_ext.benchmarks.shopping_mmlu.prompts import PromptFormat
from lm_eval_ext.benchmarks.shopping_mmlu.scoring import EMBEDDERS, ItemScore, ScoringMode, score_replies
from lm_eval_ext.benchmarks.shopping_mmlu.upstream import DataFiles, find_data
from lm_eval_ext.benchmarks.shopping_mmlu.wording import OWN, read_wording
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.entities import pooled_f1
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.hub import model_folder

# Upstream looks for `phi` anywhere in its own short aliases. In a Hub name or a path it must be a whole word.
_PHI = re.compile(r"(?<![a-z])phi(?![a-z])|ecellm-s(?![a-z])", re.IGNORECASE)
_SKILL = re.compile(r"skill\d")


@dataclass(frozen=True)
class Prompting:
    """What all conversations of one run share."""

    format: PromptFormat
    sampler: FewshotSampler


class ShoppingTask(BenchmarkTask[ShoppingItem]):
    """Asks each question once, with the prompts and scoring rules of upstream's skill-wise or task-wise scripts."""

    supports_fewshot = True
    supports_doc_to_text = True

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.dataset: ShoppingDataset = spec.dataset
        self.options: ShoppingOptions = spec.options
        data, name, protocol = find_data(spec.source), self.dataset.name, self.dataset.protocol
        self.task_wise = protocol == "task_wise" if protocol else not _SKILL.fullmatch(name or "")
        files = _task_files(data, name) if self.task_wise else [("skills", _skill_file(data, name))]
        self.by_file = {
            task_name(file): read_task(folder, file) if self.task_wise else read_skill(file) for folder, file in files
        }
        items = [item for rows in self.by_file.values() for item in rows]
        self.items = stratified_shuffle(items, lambda item: item.task)
        self.has_parts = not self.task_wise or name is None
        self.root, self.wording = data.root, read_wording(data.root)
        if not self.task_wise and (self.options.use_letter_choices or self.options.use_task_specific_prompt):
            log.warning(
                "%s keeps its own prompts: upstream has letters and task-specific ones only task-wise.", spec.name
            )
        self.provenance = Provenance(
            data=digest([[i.id, i.task, i.kind, i.metric, i.question, i.gold, i.choices] for i in items]),
            wording=digest(astuple(self.wording)),
            official_data=all(data.is_official(folder, file) for folder, file in files)
            and (name is not None or len(files) == data.official_task_files),
            official_wording=self.wording is not OWN,
        )

    def check(self, items: Sequence[ShoppingItem]) -> None:
        self._check_scorers(self.items)

    def check_model(self, items: Sequence[ShoppingItem], context: RunContext) -> None:
        sampler = FewshotSampler(self.items, context.fewshot, context.seed)
        if short := sorted({item.task for item in items if len(sampler.examples(item)) < context.fewshot}):
            log.warning("These tasks have too few rows for %d examples: %s", context.fewshot, ", ".join(short))

    def settings(self, context: RunContext | None) -> Settings:
        names = ("use_letter_choices", "use_task_specific_prompt") if self.task_wise else ("multi_choice_tokens",)
        settings = {name: getattr(self.options, name) for name in names}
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
        return Prompting(self._format(self.settings(context), context), sampler)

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
        reply = yield from ask(Prompt(content, self._max_tokens(item), stop))
        return None if reply.too_long or (reply.missing and reply.thinking) else reply.text

    def score(self, items: Sequence[ShoppingItem], answers: Sequence[Answer], settings: Settings) -> Scores:
        self._check_scorers(items)
        prompt_format = self._format(settings)
        mode = ScoringMode(self.task_wise, prompt_format.letters)
        scores = score_replies(items, [answer or "" for answer in answers], mode, self.root)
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
        if path.is_file() and len(self.by_file) > 1:
            raise InputError(f"{path} can answer only one task file. Name a folder with a NAME.json for each.")
        answers: dict[str, Answer] = {}
        for name, items in self.by_file.items():
            try:
                answers |= read_outputs(path, name, [item.id for item in items])
            except Unavailable:
                if len(self.by_file) == 1:
                    raise
        return SavedAnswers(answers)

    def doc(self, item: ShoppingItem) -> Mapping[str, Any]:
        if not self.task_wise:
            labels = {"task_name": item.task, "task_type": item.task_type, "metric": item.metric}
            return {"input_field": item.question, "output_field": item.gold, **labels}
        if item.kind == CHOICE:
            return {"question": item.question, "choices": list(item.choices), "answer": item.gold}
        return {"input_field": item.question, "target_field": item.gold}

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

    def _max_tokens(self, item: ShoppingItem) -> int | None:
        if self.task_wise:
            return self.dataset.task_wise_max_tokens.get(item.kind)
        return self.options.multi_choice_tokens if item.kind == CHOICE else self.dataset.skill_wise_max_tokens

    def _check_scorers(self, items: Sequence[ShoppingItem]) -> None:
        metrics = {item.metric for item in items}
        for metric in metrics & EMBEDDERS.keys():
            model_folder(EMBEDDERS[metric], self.root)

    def _verdict(
        self, item: ShoppingItem, answer: str | None, score: ItemScore, upstream: float, prompt_format: PromptFormat
    ) -> Verdict:
        # An empty text has some cosine with any other, but a prompt that got no answer earns nothing.
        unanswered = answer is None
        error = "no answer" if unanswered else "unparsed" if not score.parsed else None if score.score else "wrong"
        return Verdict(
            item.id,
            0.0 if unanswered else score.score,
            part=item.task if self.has_parts else None,
            counts={"entity": score.counts} if score.counts else None,
            metrics={"score_upstream": upstream},
            parsed=score.parsed,
            error=error,
            question=prompt_format.question(item),
            reply=answer,
            gold=prompt_format.gold(item),
        )


def _skill_file(data: DataFiles, skill: str | None) -> Readable:
    """Returns the one file in `skills/` whose name starts with `skill`."""
    if skill is None:
        raise InputError("A skill-wise task must name its skill in dataset_kwargs, as in 'name: skill1'.")
    start = re.compile(rf"{re.escape(skill)}(?!\d)", re.IGNORECASE)
    files = [file for file in data.files.get("skills", ()) if start.match(file.name)]
    if not files:
        raise Unavailable(f"{data.root} has no file in skills/ whose name starts with {skill}.")
    if len(files) > 1:
        raise InputError(f"{' and '.join(map(str, files))} both claim to be {skill}. Keep one.")
    return files[0]


def _task_files(data: DataFiles, wanted: str | None) -> list[tuple[str, Readable]]:
    """Returns the task file of that name with its folder, or every task file if `wanted` is None."""
    files = [(folder, file) for folder, found in data.files.items() if folder != "skills" for file in found]
    names = [task_name(file) for _, file in files]
    chosen = [index for index, name in enumerate(names) if wanted is None or wanted.lower() == name.lower()]
    if not chosen:
        which = f" for '{wanted}'" if wanted else ""
        raise Unavailable(f"{data.root} has no task file{which}. It has: {', '.join(names) or 'none'}.")
    if twins := [str(files[index][1]) for index in chosen if names.count(names[index]) > 1]:
        raise InputError(f"These task files share a name. Rename one: {', '.join(twins)}")
    return [files[index] for index in chosen]
