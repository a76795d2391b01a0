"""A dataset as an exam: put to a model, or read back from upstream's output."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any

from lm_eval_ext.api import (
    Answer,
    BenchmarkTask,
    Conversation,
    Image,
    Message,
    Prompt,
    Provenance,
    Reply,
    RunContext,
    Scores,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.reform import folder
from lm_eval_ext.benchmarks.reform.attempts import Attempt, as_answer, from_answer, vote
from lm_eval_ext.benchmarks.reform.copies import MARKS, Copy, Examiner
from lm_eval_ext.benchmarks.reform.datasets import Dataset, Method, parse_task
from lm_eval_ext.benchmarks.reform.images import Embedded, Named, examine
from lm_eval_ext.benchmarks.reform.items import Item
from lm_eval_ext.benchmarks.reform.loader import load
from lm_eval_ext.benchmarks.reform.options import Options
from lm_eval_ext.benchmarks.reform.outputs import find_output, read_output
from lm_eval_ext.benchmarks.reform.scoring.captions import require_meteor
from lm_eval_ext.benchmarks.reform.scoring.verdicts import score
from lm_eval_ext.benchmarks.reform.wording import official
from lm_eval_ext.benchmarks.reform.wording.own import own_script
from lm_eval_ext.benchmarks.reform.wording.script import Script
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.download import download
from lm_eval_ext.sources.source import Source

# Each open conversation holds a decoded image, at four bytes a pixel.
WINDOW_PIXELS = 2**25
WIDEST_WINDOW = 32


class ReformExam(BenchmarkTask[Item]):
    lower_is_better = frozenset({"instability", "instability_instruction", "instability_order", "instability_mark"})

    def __init__(self, task: str, options: Options) -> None:
        self.dataset, self.method = parse_task(task)
        self.options = options
        self._read = lru_cache(1)(self._read_output)

    def score(self, items: Sequence[Item], answers: Sequence[Answer]) -> Scores:
        attempts = [from_answer(answer, item.id) for item, answer in zip(items, answers, strict=True)]
        return score(self.dataset, items, attempts, self.options.meteor)

    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        return {item.id: as_answer(attempts) for item, attempts in self._read(path)}

    def _read_output(self, path: Path) -> list[tuple[Item, list[Attempt]]]:
        return read_output(self.dataset, self.method, find_output(self.dataset, self.method, path))


class RecordedExam(ReformExam):
    """The questions that one of upstream's output files holds."""

    def __init__(self, task: str, path: Path, options: Options) -> None:
        super().__init__(task, options)
        self.items = stratified_shuffle(item for item, _ in self._read(path))
        golds = [[question.id, question.gold] for item in self.items for question in item.questions]
        self.provenance = Provenance(digest(golds), "recorded", official_data=False, official_wording=True)

    def converse(self, item: Item, setup: RunContext) -> Conversation[Answer]:
        raise InputError("An output file has no images, so its questions cannot be asked again.")


class LiveExam(ReformExam):
    needs_vision = True
    window = WIDEST_WINDOW

    def __init__(self, task: str, source: Source, options: Options) -> None:
        super().__init__(task, options)
        dataset = self.dataset
        image_dir = options.image_dir.get(dataset.id) if isinstance(options.image_dir, dict) else options.image_dir
        paths = folder.data_paths(dataset, source)
        script, official_wording = _script(dataset, self.method, source, options)
        contents = load(dataset, paths, Path(image_dir).expanduser() if image_dir else None, options.capitalize)
        if official_wording and not script.instructions and contents.instructions:
            script = dataclasses.replace(script, instructions=contents.instructions)
        elif not script.instructions:
            script, official_wording = own_script(dataset, self.method), False
        self.examiner = Examiner(dataset, self.method, options, script, contents.pool)
        self.items = stratified_shuffle(contents.items)
        self.provenance = Provenance(
            digest([contents.pool, *map(_identity, contents.items)]),
            digest(dataclasses.astuple(script)),
            folder.is_official(source, contents.sha256),
            official_wording,
        )
        self._check_marks(paths[dataset.file])

    def _check_marks(self, path: Path) -> None:
        limit = len(MARKS.get(self.options.marks, MARKS["upper"])) if self.examiner.shows_options else math.inf
        for question in (question for item in self.items for question in item.questions):
            if len(question.options) > limit:
                raise InputError(
                    f"{path}: question {question.id} has {len(question.options)} options, and the marks "
                    f"'{self.options.marks}' reach to {limit}. Use letters, or the task's _likelihood form."
                )

    def settings(self) -> Mapping[str, Any]:
        examiner, dataset = self.examiner, self.dataset
        bearing = {
            "seed": True,
            "rotate_instructions": dataset.shape != "caption",
            "shuffle_options": dataset.has_options,
            "marks": examiner.shows_options,
            "in_context": dataset.has_options,
            "answer_prefix": self.method == "generation" and dataset.shape != "caption",
            "online": dataset.shape == "dialog",
            "capitalize": dataset.shape == "dialog",
            "likelihood_reduction": self.method == "likelihood",
        }
        return {"copies": examiner.count} | {name: getattr(self.options, name) for name in bearing if bearing[name]}

    def check(self) -> None:
        if self.options.meteor and self.dataset.shape == "caption":
            require_meteor()
        stored = dict.fromkeys(item.scene.stored for item in self.items if item.scene)
        self.window = max(min(int(WINDOW_PIXELS / fmean(map(_pixels, stored))), WIDEST_WINDOW), 1)

    def begin(self, items: Sequence[Item], setup: RunContext) -> None:
        if self.method == "likelihood" and setup.chat_api:
            raise Unavailable("A chat API gives no likelihoods. Use the task without _likelihood, or gaudi_hf.")

    def picture(self, item: Item) -> Image | None:
        # A saved run does not name its image_dir.
        with suppress(InputError):
            return item.scene.picture() if item.scene else None
        return None

    def converse(self, item: Item, setup: RunContext) -> Conversation[Answer]:
        pictures = [item.scene.picture()] if item.scene else []
        gap = _answer_gap(setup.render) if self.method == "likelihood" else ""
        attempts: list[Attempt] = []
        rounds = range(len(item.questions))
        # Offline, no round waits for another.
        for wave in [[round] for round in rounds] if self.options.online else [list(rounds)]:
            copies = [copy for round in wave for copy in self.copies(item, round, attempts)]
            replies = yield [self._prompt(copy, pictures, gap) for copy in copies]
            attempts += [
                Attempt(self._prediction(reply), copy.options, copy.gold, copy.round, copy.varies)
                for copy, reply in zip(copies, replies, strict=True)
            ]
        return as_answer(attempts)

    def copies(self, item: Item, round: int, attempts: Sequence[Attempt]) -> list[Copy]:
        """Of one round, after the attempts at the earlier ones."""
        if self.options.online:
            said = [vote([attempt for attempt in attempts if attempt.round == earlier]) for earlier in range(round)]
        else:
            said = [question.gold[0] for question in item.questions[:round]]
        return self.examiner.copies(item, said)

    def _prompt(self, copy: Copy, pictures: Sequence[Image], gap: str) -> Prompt:
        if self.method == "likelihood":
            return Prompt(copy.messages, pictures=pictures, continuations=[gap + text or " " for text in copy.options])
        return Prompt(copy.messages, self.dataset.max_tokens, prefill=copy.prefill, pictures=pictures)

    def _prediction(self, reply: Reply) -> str | int | None:
        if reply.missing:
            return None
        if self.method == "generation":
            return reply.text.strip()
        mean = self.options.likelihood_reduction == "mean"
        scores = [each.logprob / (each.tokens if mean else 1) for each in reply.likelihoods]
        return None if any(map(math.isnan, scores)) else scores.index(max(scores))


def _script(dataset: Dataset, method: Method, source: Source, options: Options) -> tuple[Script, bool]:
    """With whether it is upstream's."""
    pin = official.pin(dataset.wording)
    if options.wording_dir:
        path = Path(options.wording_dir).expanduser() / pin.path
        if not path.is_file():
            raise InputError(f"{path} does not exist. wording_dir must name a checkout of {official.REPOSITORY}.")
    else:
        path = download(pin, source.root, "reform") if source.kind == "official" else source.root / pin.path
    if not path.is_file():
        return own_script(dataset, method), False
    return official.read_script(path, dataset, method, options.capitalize), True


def _pixels(stored: Embedded | Named) -> int:
    """Embedded images were examined when their file was indexed."""
    if isinstance(stored, Embedded):
        return stored.pixels
    if isinstance(found := examine(stored.read()), str):
        raise InputError(f"{stored.locate()} is not an image that can be read: {found}.")
    return found


def _identity(item: Item) -> list[Any]:
    scene = item.scene and [item.scene.stored.name, item.scene.boxes]
    return [item.id, scene, *(list(vars(question).values()) for question in item.questions)]


def _answer_gap(render: Callable[[Sequence[Message], Any], str] | None) -> str:
    """The space, if any, that a chat template puts between its generation prompt and an answer."""
    if render is None:
        return " "
    question, answer = {"role": "user", "content": "?"}, {"role": "assistant", "content": "probe"}
    spaced = " probe" in render([question, answer, question], ())
    return " " if spaced and not render([question], ())[-1:].isspace() else ""
