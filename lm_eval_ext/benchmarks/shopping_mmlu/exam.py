"""A skill, one task file, or all task files."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import msgspec

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Prompt,
    Provenance,
    RunContext,
    Scores,
    Verdict,
    ask,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.shopping_mmlu.fewshot import example_picker
from lm_eval_ext.benchmarks.shopping_mmlu.items import Item, read_skill, read_task, task_name
from lm_eval_ext.benchmarks.shopping_mmlu.outputs import read_outputs
from lm_eval_ext.benchmarks.shopping_mmlu.prompts import Format
from lm_eval_ext.benchmarks.shopping_mmlu.scoring import EMBEDDERS, Mark, Mode, mark_all
from lm_eval_ext.benchmarks.shopping_mmlu.upstream import NAME, Data, find_data
from lm_eval_ext.benchmarks.shopping_mmlu.wording import OWN, read_wording
from lm_eval_ext.errors import InputError, Unavailable, require
from lm_eval_ext.logs import log
from lm_eval_ext.metrics.entities import pooled_f1
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.files import Readable
from lm_eval_ext.sources.hub import model_folder
from lm_eval_ext.sources.source import Source

# Upstream goes by `phi` in its own short aliases. In a repository's name or a path, it must be a word.
_PHI = re.compile(r"(?<![a-z])phi(?![a-z])|ecellm-s(?![a-z])", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    use_letter_choices: bool = False
    use_task_specific_prompt: bool = False
    multi_choice_tokens: Annotated[int, msgspec.Meta(ge=1)] = 1
    # None goes by the model's name.
    phi_suffix: bool | None = None


class ShoppingExam(BenchmarkTask[Item]):
    takes_fewshot = True

    def __init__(self, task: str, source: Source, options: Options) -> None:
        data = find_data(source)
        self.root, self.options, self.phi = data.root, options, options.phi_suffix
        self.settled: dict[str, int] = {}
        short = task.removeprefix(f"{NAME}_")
        task_wise = not re.fullmatch(r"skill\d", short)
        files = _task_files(data, short) if task_wise else [("skills", _skill_file(data, short))]
        self.by_file = {
            task_name(file): read_task(folder, file) if task_wise else read_skill(file) for folder, file in files
        }
        items = [item for rows in self.by_file.values() for item in rows]
        self.has_parts = not task_wise or short == "taskwise"
        self.items = stratified_shuffle(items, lambda item: item.task)
        wording = read_wording(data.root)
        if not task_wise and (options.use_letter_choices or options.use_task_specific_prompt):
            log.warning("%s keeps its own prompts: upstream has letters and task-specific ones only task-wise.", task)
        self.format = Format(
            wording,
            task_wise,
            letters=task_wise and options.use_letter_choices,
            task_specific=task_wise and options.use_task_specific_prompt,
            choice_tokens=options.multi_choice_tokens,
        )
        self.provenance = Provenance(
            data=digest([list(vars(item).values()) for item in items]),
            wording=digest(astuple(wording)),
            official_data=all(data.is_official(folder, file) for folder, file in files)
            and (short != "taskwise" or len(files) == data.official_task_files),
            official_wording=wording is not OWN,
        )

    def settings(self) -> Mapping[str, Any]:
        shown = (
            ("use_letter_choices", "use_task_specific_prompt") if self.format.task_wise else ("multi_choice_tokens",)
        )
        # Named only where it is on, so that upstream's output files compare with other models' live runs.
        phi = {"phi_suffix": True} if self.phi else {}
        return {**{name: getattr(self.options, name) for name in shown}, **phi, **self.settled}

    def check(self) -> None:
        self._check_scorers(self.items)

    def _check_scorers(self, items: Sequence[Item]) -> None:
        metrics = {item.metric for item in items}
        for module in ("MeCab", "ipadic") if "jp-bleu" in metrics else ():
            require(module, "ja", "Japanese BLEU")
        for metric in metrics & EMBEDDERS.keys():
            model_folder(EMBEDDERS[metric], self.root)

    def begin(self, items: Sequence[Item], setup: RunContext) -> None:
        if self.options.phi_suffix is None:
            self.phi = bool(_PHI.search("/".join(Path(setup.model_name).parts[-3:])))
        self.format = replace(self.format, phi=bool(self.phi))
        self.examples = example_picker(self.items, setup.fewshot, setup.seed)
        self.settled = {"fewshot_seed": setup.seed, "fewshot_as_turns": setup.fewshot_as_turns} if setup.fewshot else {}
        if setup.chat_api and setup.chat_requested:  # Its template is not known, so that does not tell.
            self.settled["system_message"] = True
        if short := sorted({item.task for item in items if len(self.examples(item)) < setup.fewshot}):
            log.warning("These tasks have too few rows for %d examples: %s", setup.fewshot, ", ".join(short))

    def converse(self, item: Item, setup: RunContext) -> Conversation[Answer]:
        examples = self.examples(item)
        content = (
            self.format.messages(item, examples, setup.fewshot_as_turns)
            if setup.chat_requested
            else self.format.text(item, examples)
        )
        # After examples, a base model would go on to invent the next question.
        stop = ["\n\n"] if examples and not setup.chat_requested else []
        reply = yield from ask(Prompt(content, self.format.max_tokens(item), stop))
        return None if reply.too_long or (reply.missing and reply.thinking) else reply.text

    def score(self, items: Sequence[Item], answers: Sequence[Answer]) -> Scores:
        self._check_scorers(items)
        mode = Mode(self.format.task_wise, self.format.letters)
        marks = mark_all(items, [answer or "" for answer in answers], mode, self.root)
        pooled = defaultdict(list)
        for item, mark in zip(items, marks, strict=True):
            if mark.counts:
                pooled[item.task].append(mark.upstream_counts or mark.counts)
        upstream_f1 = {task: pooled_f1(counts) for task, counts in pooled.items()}
        verdicts = [
            self._verdict(item, answer, mark, upstream_f1.get(item.task, mark.upstream))
            for item, answer, mark in zip(items, answers, marks, strict=True)
        ]
        return Scores(verdicts)

    def _verdict(self, item: Item, answer: str | None, mark: Mark, upstream: float) -> Verdict:
        # An empty text has some cosine with any other, but a prompt that got no answer earns nothing.
        unanswered = answer is None
        error = "no answer" if unanswered else "unparsed" if not mark.parsed else None if mark.score else "wrong"
        return Verdict(
            item.id,
            0.0 if unanswered else mark.score,
            part=item.task if self.has_parts else None,
            counts={"entity": mark.counts} if mark.counts else None,
            metrics={"score_upstream": upstream},
            parsed=mark.parsed,
            error=error,
            question=self.format.question(item),
            reply=answer,
            gold=self.format.gold(item),
        )

    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        if path.is_file() and len(self.by_file) > 1:
            raise InputError(f"{path} can answer only one task file. Name a folder with a NAME.json for each.")
        answers: dict[str, Answer] = {}
        for name, items in self.by_file.items():
            try:
                answers |= read_outputs(path, name, [item.id for item in items])
            except Unavailable:
                if len(self.by_file) == 1:
                    raise
        return answers


def _skill_file(data: Data, skill: str) -> Readable:
    files = [file for file in data.files.get("skills", ()) if re.match(rf"{skill}(?!\d)", file.name.lower())]
    if not files:
        raise Unavailable(f"{data.root} has no file in skills/ whose name starts with {skill}.")
    if len(files) > 1:
        raise InputError(f"{' and '.join(map(str, files))} both claim to be {skill}. Keep one.")
    return files[0]


def _task_files(data: Data, wanted: str) -> list[tuple[str, Readable]]:
    files = [(folder, file) for folder, found in data.files.items() if folder != "skills" for file in found]
    names = [task_name(file) for _, file in files]
    chosen = [index for index, name in enumerate(names) if wanted.lower() in ("taskwise", name.lower())]
    if not chosen:
        raise Unavailable(f"{data.root} has no task file for '{wanted}'. It has: {', '.join(names) or 'none'}.")
    if twins := [str(files[index][1]) for index in chosen if names.count(names[index]) > 1]:
        raise InputError(f"These task files share a name. Rename one: {', '.join(twins)}")
    return [files[index] for index in chosen]
