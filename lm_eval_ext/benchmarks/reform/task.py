"""The ReForm-Eval tasks, whose questions come from a dataset or from one of upstream's output files."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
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
    SavedAnswers,
    Scores,
    Settings,
    TaskSpec,
    stratified_shuffle,
)
from lm_eval_ext.benchmarks.reform import folder
from lm_eval_ext.benchmarks.reform.answers import VariantAnswer, as_answer, from_answer, vote
from lm_eval_ext.benchmarks.reform.datasets import Dataset
from lm_eval_ext.benchmarks.reform.images import EmbeddedImage, ImageFile, count_pixels
from lm_eval_ext.benchmarks.reform.items import ReformItem
from lm_eval_ext.benchmarks.reform.loader import load
from lm_eval_ext.benchmarks.reform.options import ReformOptions
from lm_eval_ext.benchmarks.reform.outputs import find_output, read_output
from lm_eval_ext.benchmarks.reform.scoring.captions import require_meteor
from lm_eval_ext.benchmarks.reform.scoring.verdicts import score
from lm_eval_ext.benchmarks.reform.variants import OPTION_LABELS, Variant, VariantBuilder
from lm_eval_ext.benchmarks.reform.wording import official
from lm_eval_ext.benchmarks.reform.wording.dataset_wording import DatasetWording
from lm_eval_ext.benchmarks.reform.wording.own import own_wording
from lm_eval_ext.errors import InputError, Unavailable
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.download import download
from lm_eval_ext.sources.source import Source

# Each open conversation holds a decoded image, at four bytes a pixel.
MAX_OPEN_PIXELS = 2**25
MAX_OPEN_CONVERSATIONS = 32


class ReformTask(BenchmarkTask[ReformItem]):
    """Scores answers, wherever the questions came from."""

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self.dataset: Dataset = spec.dataset
        self.options: ReformOptions = spec.options

    def score(self, items: Sequence[ReformItem], answers: Sequence[Answer], settings: Settings) -> Scores:
        decoded = [from_answer(answer, item.id) for item, answer in zip(items, answers, strict=True)]
        return score(self.dataset, items, decoded, self.options.meteor)


class RecordedTask(ReformTask):
    """A task made of the questions in one of upstream's output files. It can be scored, but not run."""

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        self._recorded = read_output(self.dataset, find_output(self.dataset, spec.source.root))
        self.items = stratified_shuffle(item for item, _ in self._recorded)
        golds = [[question.id, question.gold] for item in self.items for question in item.questions]
        self.provenance = Provenance(digest(golds), "recorded", official_data=False, official_wording=True)

    def settings(self, context: RunContext | None) -> Settings:
        """An output file does not say with which options it was made."""
        return {}

    def converse(self, item: ReformItem, context: RunContext) -> Conversation[Answer]:
        raise InputError("An output file has no images, so its questions cannot be asked again.")

    def read_answers(self, path: Path) -> SavedAnswers:
        """Returns the answers of the file that the task was loaded from."""
        return _saved(self._recorded)


class LiveTask(ReformTask):
    """A task made of a dataset's questions and images, which can be put to a model."""

    def __init__(self, spec: TaskSpec) -> None:
        super().__init__(spec)
        dataset, options, source = self.dataset, self.options, spec.source
        image_dir = options.image_dir.get(dataset.id) if isinstance(options.image_dir, dict) else options.image_dir
        paths = folder.data_paths(dataset, source)
        wording, official_wording = _dataset_wording(dataset, source, options)
        contents = load(dataset, paths, Path(image_dir).expanduser() if image_dir else None, options.capitalize)
        if official_wording and not wording.instructions and contents.instructions:
            wording = dataclasses.replace(wording, instructions=contents.instructions)
        elif not wording.instructions:
            wording, official_wording = own_wording(dataset), False
        self.builder = VariantBuilder(dataset, options, wording, contents.pool)
        self.items = stratified_shuffle(contents.items)
        self.provenance = Provenance(
            digest([contents.pool, *map(_identity, contents.items)]),
            digest(dataclasses.astuple(wording)),
            folder.is_official(source, contents.sha256),
            official_wording,
        )
        self._check_option_counts(paths[dataset.file])

    def _check_option_counts(self, path: Path) -> None:
        limit = (
            len(OPTION_LABELS.get(self.options.marks, OPTION_LABELS["upper"]))
            if self.builder.shows_options
            else math.inf
        )
        for question in (question for item in self.items for question in item.questions):
            if len(question.options) > limit:
                raise InputError(
                    f"{path}: question {question.id} has {len(question.options)} options, but `marks: "
                    f"{self.options.marks}` can label only {limit}. Use letters, or the task's _likelihood form."
                )

    def settings(self, context: RunContext | None) -> Settings:
        """Returns the options that have an effect on this dataset."""
        builder, dataset = self.builder, self.dataset
        relevant = {
            "seed": True,
            "rotate_instructions": dataset.shape != "caption",
            "shuffle_options": dataset.has_options,
            "marks": builder.shows_options,
            "in_context": dataset.has_options,
            "answer_prefix": self.dataset.method == "generation" and dataset.shape != "caption",
            "online": dataset.shape == "dialog",
            "capitalize": dataset.shape == "dialog",
            "likelihood_reduction": self.dataset.method == "likelihood",
        }
        return {"copies": builder.count} | {name: getattr(self.options, name) for name in relevant if relevant[name]}

    def check(self, items: Sequence[ReformItem]) -> None:
        if self.options.meteor and self.dataset.shape == "caption":
            require_meteor()
        _ = self._mean_pixels  # Measuring the images raises an error for any that cannot be read.

    @property
    def max_open_conversations(self) -> int:
        return max(min(int(MAX_OPEN_PIXELS / self._mean_pixels), MAX_OPEN_CONVERSATIONS), 1)

    @cached_property
    def _mean_pixels(self) -> float:
        return fmean(map(_pixels, dict.fromkeys(item.image.stored for item in self.items if item.image)))

    def check_model(self, items: Sequence[ReformItem], context: RunContext) -> None:
        if self.dataset.method == "likelihood" and context.chat_api:
            raise Unavailable("A chat API gives no likelihoods. Use the task without _likelihood, or gaudi_hf.")

    def image(self, item: ReformItem) -> Image | None:
        # A saved run does not record its image_dir, so the file may be out of reach.
        with suppress(InputError):
            return item.image.for_prompt() if item.image else None
        return None

    def converse(self, item: ReformItem, context: RunContext) -> Conversation[Answer]:
        images = [item.image.for_prompt()] if item.image else []
        gap = _answer_gap(context.render) if self.dataset.method == "likelihood" else ""
        answers: list[VariantAnswer] = []
        rounds = range(len(item.questions))
        # With `online` off the history holds the gold answers, so all rounds can be asked at once.
        for wave in [[round] for round in rounds] if self.options.online else [list(rounds)]:
            variants = [variant for round in wave for variant in self.variants(item, round, answers)]
            replies = yield [self._prompt(variant, images, gap) for variant in variants]
            answers += [
                VariantAnswer(self._prediction(reply), variant.options, variant.gold, variant.round, variant.varies)
                for variant, reply in zip(variants, replies, strict=True)
            ]
        return as_answer(answers)

    def variants(self, item: ReformItem, round: int, answers: Sequence[VariantAnswer]) -> list[Variant]:
        """Returns the variants of one round's question, given the model's answers in the earlier rounds."""
        if self.options.online:
            history = [vote([answer for answer in answers if answer.round == earlier]) for earlier in range(round)]
        else:
            history = [question.gold[0] for question in item.questions[:round]]
        return self.builder.variants(item, history)

    def read_answers(self, path: Path) -> SavedAnswers:
        return _saved(read_output(self.dataset, find_output(self.dataset, path)))

    def _prompt(self, variant: Variant, images: Sequence[Image], gap: str) -> Prompt:
        if self.dataset.method == "likelihood":
            return Prompt(
                variant.messages, images=images, continuations=[gap + text or " " for text in variant.options]
            )
        return Prompt(variant.messages, prefill=variant.prefill, images=images)

    def _prediction(self, reply: Reply) -> str | int | None:
        if reply.missing:
            return None
        if self.dataset.method == "generation":
            return reply.text.strip()
        mean = self.options.likelihood_reduction == "mean"
        scores = [each.logprob / (each.tokens if mean else 1) for each in reply.likelihoods]
        return None if any(map(math.isnan, scores)) else scores.index(max(scores))


def _saved(recorded: Sequence[tuple[ReformItem, Sequence[VariantAnswer]]]) -> SavedAnswers:
    return SavedAnswers({item.id: as_answer(answers) for item, answers in recorded})


def _dataset_wording(dataset: Dataset, source: Source, options: ReformOptions) -> tuple[DatasetWording, bool]:
    """Returns the dataset's wording, and whether that is upstream's."""
    pin = official.pin(dataset.wording)
    if options.wording_dir:
        path = Path(options.wording_dir).expanduser() / pin.path
        if not path.is_file():
            raise InputError(f"{path} does not exist. wording_dir must name a checkout of {official.REPOSITORY}.")
    else:
        path = download(pin, source.root, "reform") if source.kind == "official" else source.root / pin.path
    if not path.is_file():
        return own_wording(dataset), False
    return official.read_script(path, dataset, dataset.method, options.capitalize), True


def _pixels(stored: EmbeddedImage | ImageFile) -> int:
    """Returns the image's number of pixels. An embedded image was measured when its file was indexed."""
    if isinstance(stored, EmbeddedImage):
        return stored.pixels
    if isinstance(found := count_pixels(stored.read()), str):
        raise InputError(f"{stored.locate()} is not an image that can be read: {found}.")
    return found


def _identity(item: ReformItem) -> list[Any]:
    """Returns what the item contributes to the digest of the data."""
    image = item.image and [item.image.stored.name, item.image.boxes]
    return [item.id, image, *(list(vars(question).values()) for question in item.questions)]


def _answer_gap(render: Callable[[Sequence[Message], Any], str] | None) -> str:
    """Returns the space, if any, that a chat template puts between its generation prompt and an answer."""
    if render is None:
        return " "
    question, answer = {"role": "user", "content": "?"}, {"role": "assistant", "content": "probe"}
    spaced = " probe" in render([question, answer, question], ())
    return " " if spaced and not render([question], ())[-1:].isspace() else ""
