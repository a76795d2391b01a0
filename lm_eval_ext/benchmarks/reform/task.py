"""The ReForm-Eval tasks, whose questions come from a dataset or from one of upstream's output files."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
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
from lm_eval_ext.benchmarks.reform.file_index import read_file_index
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
from lm_eval_ext.results.reload import FOLDERS
from lm_eval_ext.sources.digests import digest
from lm_eval_ext.sources.download import download
from lm_eval_ext.sources.skipping import Skips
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
        return score(self.dataset, items, decoded, self.options.meteor, self._question_text)

    def _question_text(self, item: ReformItem, round: int, number: int) -> str:
        """Returns the question as the variant of that number worded it, where the answer does not say."""
        return ""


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
        given = {"image_dir": image_dir, "wording_dir": options.wording_dir}
        self._folders = {name: Path(path).expanduser().resolve() for name, path in given.items() if path}
        with Skips(source.kind == "official").task():
            indexes = {name: read_file_index(path) for name, path in paths.items()}
        official_data = folder.is_official(source, {name: index.sha256 for name, index in indexes.items()})
        skips = Skips(official_data or folder.is_clone(paths[dataset.file]))
        with skips.task():
            contents = load(dataset, paths, indexes, self._folders.get("image_dir"), options.capitalize, skips)
        if official_wording and not wording.instructions and contents.instructions:
            wording = dataclasses.replace(wording, instructions=contents.instructions)
        elif not wording.instructions:
            wording, official_wording = own_wording(dataset), False
        self.builder = VariantBuilder(dataset, options, wording, contents.pool)
        with skips.task():
            self.items = stratified_shuffle(self._askable(contents.items, paths[dataset.file], skips))
        self.skipped = skips.reasons
        self._file_pixels: dict[ImageFile, int] = {}
        self.provenance = Provenance(
            digest([contents.pool, *map(_identity, contents.items)]),
            digest(dataclasses.astuple(wording)),
            official_data,
            official_wording,
        )

    def _askable(self, items: Sequence[ReformItem], path: Path, skips: Skips) -> list[ReformItem]:
        """Returns the items whose options can all be given a label."""
        marks = self.options.marks
        limit = len(OPTION_LABELS.get(marks, OPTION_LABELS["upper"])) if self.builder.shows_options else math.inf
        askable = []
        for item in items:
            with skips.record():
                if question := next((each for each in item.questions if len(each.options) > limit), None):
                    raise InputError(
                        f"{path}: question {question.id} has {len(question.options)} options, but `marks: "
                        f"{marks}` can label only {limit}. Use letters, or the task's _likelihood form."
                    )
                askable.append(item)
        if not askable:
            raise InputError(f"{path} holds no questions that can be asked.")
        return askable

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
        for stored in _stored_images(items):
            if isinstance(stored, ImageFile) and stored not in self._file_pixels:
                self._file_pixels[stored] = _pixels(stored)

    @property
    def max_open_conversations(self) -> int:
        """This goes by the images whose size is known: those in the data file, and the files that `check` has read."""
        embedded = (stored.pixels for stored in _stored_images(self.items) if isinstance(stored, EmbeddedImage))
        mean_pixels = fmean([*embedded, *self._file_pixels.values()] or [1])
        return max(min(int(MAX_OPEN_PIXELS / mean_pixels), MAX_OPEN_CONVERSATIONS), 1)

    def score(self, items: Sequence[ReformItem], answers: Sequence[Answer], settings: Settings) -> Scores:
        scores = super().score(items, answers, settings)
        folders = {FOLDERS: {name: str(path) for name, path in self._folders.items()}} if self._folders else {}
        return dataclasses.replace(scores, details={**scores.details, **folders})

    def _question_text(self, item: ReformItem, round: int, number: int) -> str:
        return self.builder.wording_of(item, round, number)[1]

    def check_model(self, items: Sequence[ReformItem], context: RunContext) -> None:
        if self.dataset.method == "likelihood" and context.chat_api:
            raise Unavailable("A chat API gives no likelihoods. Use the task without _likelihood, or gaudi_hf.")

    def image(self, item: ReformItem) -> Image | None:
        # The image_dir of a saved run may be on another machine.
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
                VariantAnswer(
                    self._prediction(reply), variant.options, variant.gold, variant.round, variant.varies, reply.refusal
                )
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


def _stored_images(items: Sequence[ReformItem]) -> list[EmbeddedImage | ImageFile]:
    return list(dict.fromkeys(item.image.stored for item in items if item.image))


def _pixels(stored: ImageFile) -> int:
    """Returns the image's number of pixels, or raises `InputError` if it cannot be read."""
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
