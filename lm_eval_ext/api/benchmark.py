"""A benchmark, and one of its tasks opened on a source."""

import hashlib
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar

from lm_eval_ext.api.conversation import Conversation, Image, Message
from lm_eval_ext.api.verdicts import Scores
from lm_eval_ext.sources.source import Source

if TYPE_CHECKING:
    from lm_eval_ext.results.record import Run

# What a model did on one item, as plain JSON. With the item, it is all that scoring needs.
Answer: TypeAlias = Any


class Item(Protocol):
    @property
    def id(self) -> str:
        """Unique in its task, and the same in every run."""


ItemT = TypeVar("ItemT", bound=Item)


@dataclass(frozen=True)
class Provenance:
    # A digest of the questions and gold answers, whatever folder they lie in.
    data: str
    # A digest of the prompt wording.
    wording: str
    official_data: bool
    official_wording: bool


@dataclass(frozen=True)
class RunContext:
    """What a conversation may know of the run."""

    model_name: str = ""
    # The model takes messages and tools itself, and returns `Reply.tool_calls`.
    chat_api: bool = False
    # The model's own chat template, from messages and tools to text, where it has one here.
    render: Callable[[Sequence[Message], Sequence[Mapping[str, Any]]], str] | None = None
    supports_grammar: bool = False
    # The user passed `--apply_chat_template`. This matters only to tasks that are plain text by default.
    chat_requested: bool = False
    fewshot: int = 0
    fewshot_as_turns: bool = False
    seed: int = 1234


@dataclass(frozen=True)
class Judge:
    """A second lm-eval model, which reviews the first one's answers."""

    model: str
    model_args: str | Mapping[str, Any] = field(repr=False)  # May hold a key.


class BenchmarkTask(ABC, Generic[ItemT]):
    """One task, loaded and checked. Live runs and saved answers are scored by the same `score`."""

    # Ordered so that a prefix is a fair sample (see `stratified_shuffle`). `--limit` and `--samples` count these.
    items: Sequence[ItemT]
    provenance: Provenance
    # Raised whenever a change to the pack moves this task's prompts or scores.
    version = 1
    takes_fewshot = False
    needs_vision = False
    # The most conversations to hold open at once, where each is heavy.
    window: int | None = None
    judge: Judge | None = None
    # Those of its named metrics where less is better.
    lower_is_better: frozenset[str] = frozenset()

    def settings(self) -> Mapping[str, Any]:
        """The options that can move the score, as JSON, for the signature. No paths and no keys.

        It is read after `begin` and `score`, so it may hold what they worked out. None stands for not known.
        """
        return {}

    def check(self) -> None:
        """Before any model loads: fetch or refuse whatever a live run and its scoring will need."""

    def begin(self, items: Sequence[ItemT], setup: RunContext) -> None:
        """Before any task generates: refuse a model that cannot take this exam, and note what suits it."""

    def prepare(self, items: Sequence[ItemT], setup: RunContext) -> Conversation[None]:
        """Unscored conversations that must end before the first question."""
        yield from ()

    @abstractmethod
    def converse(self, item: ItemT, setup: RunContext) -> Conversation[Answer]:
        """Put one item to the model."""

    def review(self, item: ItemT, answer: Answer, setup: RunContext) -> Conversation[Answer]:
        """Put one answer to the `judge`, whom `setup` describes, and return it with the judge's part added."""
        yield from ()
        return answer

    @abstractmethod
    def score(self, items: Sequence[ItemT], answers: Sequence[Answer]) -> Scores:
        """At least one verdict for every item, whatever its answer holds."""

    @abstractmethod
    def read_answers(self, path: Path) -> Mapping[str, Answer]:
        """Answers by item id, from a file or folder in upstream's own output format.

        Raise `Unavailable` where `path` holds nothing for this task.
        """

    def picture(self, item: ItemT) -> Image | None:
        """The item's image, for reports."""
        return None


@dataclass(frozen=True)
class Benchmark:
    """Exposed as `BENCHMARK` by `lm_eval_ext.benchmarks.NAME`, whose task files lie in `tasks/NAME`."""

    # A frozen dataclass with a default for every field. `data_dir` is handled for it.
    options: type
    # From a task's name, the source and an instance of `options`.
    open: Callable[[str, Source, Any], BenchmarkTask[Any]]
    # Store in a folder all that a run and its scoring need.
    fetch: Callable[[Path], None] | None = None
    # Write this benchmark's tasks of a run in upstream's formats, and return the files written.
    export: Callable[["Run", Path], Sequence[Path]] | None = None
    # Where upstream's output files hold their own questions and golds: an exam of just those, for `score` without
    # a data folder.
    open_answers: Callable[[str, Path, Any], BenchmarkTask[Any]] | None = None
    # Tasks named `NAME_*` may exist in the data without a task file.
    discovers_tasks: bool = False


def stratified_shuffle(
    items: Iterable[ItemT], stratum: Callable[[ItemT], str | None] = lambda item: None
) -> list[ItemT]:
    """A fixed shuffle in which the strata take turns, so that every prefix samples them evenly."""
    seen: dict[str | None, int] = defaultdict(int)
    ranked = []
    for item in sorted(items, key=lambda item: hashlib.sha256(item.id.encode(errors="replace")).digest()):
        key = stratum(item)
        ranked.append((seen[key], item))
        seen[key] += 1
    return [item for _, item in sorted(ranked, key=lambda pair: pair[0])]
