"""The class that a benchmark implements for its tasks, and the records that pass between it and the runner."""

import dataclasses
import datetime
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import msgspec

from lm_eval_ext.api.conversation import Conversation, Image, Message
from lm_eval_ext.api.verdicts import Scores
from lm_eval_ext.errors import Unavailable
from lm_eval_ext.sources.source import Source

# What a model did on one item, as plain JSON. Together with the item, it is all that scoring needs.
Answer: TypeAlias = Any
# The settings of a run that can move its score, as plain JSON. They stand in the signature.
Settings: TypeAlias = Mapping[str, Any]
DEFAULT_DATE = datetime.date(2026, 3, 23)


class HasId(Protocol):
    @property
    def id(self) -> str:
        """The item's id, which is unique in its task and the same in every run."""


ItemT = TypeVar("ItemT", bound=HasId)


@dataclass(frozen=True)
class TaskSpec:
    """All that a benchmark is given to load one task."""

    # The name is for messages and file names. What the task is stands in `dataset`.
    name: str
    source: Source
    # Instances of the benchmark's `dataset` and `options` types.
    dataset: Any
    options: Any


@dataclass(frozen=True)
class Provenance:
    """Where a task's questions and prompts came from."""

    # A digest of the questions and gold answers, whatever folder they lie in.
    data: str
    # A digest of the prompt wording.
    wording: str
    official_data: bool
    official_wording: bool


@dataclass(frozen=True)
class RunContext:
    """What a task may know about the model and about the user's flags."""

    model_name: str = ""
    # The model is an API that takes messages and tools itself, and returns `Reply.tool_calls`.
    chat_api: bool = False
    # Renders messages and tools as text through the model's chat template. It is None if there is no template here.
    render: Callable[[Sequence[Message], Sequence[Mapping[str, Any]]], str] | None = None
    supports_grammar: bool = False
    # The user passed `--apply_chat_template`. This matters only to tasks that are plain text by default.
    chat_requested: bool = False
    fewshot: int = 0
    fewshot_as_turns: bool = False
    seed: int = 1234
    # The prompt that a task file puts in place of the task's own, as a function of `BenchmarkTask.doc(item)`.
    doc_to_text: Callable[[Mapping[str, Any]], str] | None = None
    # The day that the model and its tools are told it is, so that the same command gives the same prompts.
    date: datetime.date = DEFAULT_DATE
    # `remember(key, compute)` returns `compute()` and keeps it in the run's journal, so that a resumed run repeats no
    # paid call such as a web search. The key and the value are plain JSON.
    remember: Callable[[Any, Callable[[], Any]], Any] = lambda key, compute: compute()
    # Why the model cannot be given `Prompt.tools`, as in "has no chat template". It is None if it can.
    why_no_tools: Callable[[], str | None] = lambda: None
    # In `converse`, this is the value that the task's `prepare` returned.
    prepared: Any = None


@dataclass(frozen=True)
class Judge:
    """A second lm-eval model, which reviews the first model's answers."""

    model: str
    model_args: str | Mapping[str, Any] = field(repr=False)  # The arguments may hold a key.


@dataclass(frozen=True)
class SavedAnswers:
    """The answers in a file of upstream's format by item id, and the settings that the file reveals."""

    answers: Mapping[str, Answer]
    settings: Settings = field(default_factory=dict)


class BenchmarkTask(ABC, Generic[ItemT]):
    """One task with its data loaded. A subclass sets `items` and `provenance` in its constructor.

    A live run calls the three checks, `settings`, `prepare`, then `converse` for each item, `review` if there is
    a judge, and `score`. Saved answers go to the same `score`. What one step works out reaches the next as a value.
    """

    # The order makes any prefix a fair sample (see `stratified_shuffle`). `--limit` and `--samples` count these.
    items: Sequence[ItemT]
    provenance: Provenance
    # One sentence for each record or file of official data that could not be used, which says where it lies and why.
    skipped: Sequence[str] = ()
    supports_fewshot = False
    # The task's prompt is plain text, and it uses `RunContext.doc_to_text` if that is set.
    supports_doc_to_text = False
    judge: Judge | None = None

    def __init__(self, spec: TaskSpec) -> None:
        self.spec = spec

    @property
    def max_open_conversations(self) -> int | None:
        """The most conversations to hold open at once, for a task in which each takes much memory."""
        return None

    def check(self, items: Sequence[ItemT]) -> None:
        """Before any model loads, downloads what running and scoring these items needs, or raises `InputError`."""

    def check_scoring(self) -> None:
        """Before any model loads, raises `InputError` if there is no way to score. `--predict_only` skips it."""

    def check_model(self, items: Sequence[ItemT], context: RunContext) -> None:
        """Before any task generates, raises `InputError` if this model cannot take these items."""

    def settings(self, context: RunContext | None) -> Settings:
        """Returns the settings that can move the score. They must hold no key.

        `context` is None when saved answers are scored. A value of None then means "as the saved run had it".
        By default the settings are the options, except for fields declared with `repr=False`.
        """
        shown = (option.name for option in dataclasses.fields(self.spec.options) if option.repr)
        return {name: msgspec.to_builtins(getattr(self.spec.options, name)) for name in shown}

    def prepare(self, items: Sequence[ItemT], context: RunContext) -> Conversation[Any]:
        """Holds any unscored conversations that must come first. Its result becomes `RunContext.prepared`."""
        yield from ()

    @abstractmethod
    def converse(self, item: ItemT, context: RunContext) -> Conversation[Answer]:
        """Puts one item to the model, and returns the answer."""

    def review(self, item: ItemT, answer: Answer, context: RunContext) -> Conversation[Answer]:
        """Puts one answer to the judge, which `context` describes, and returns it with the judge's part added."""
        yield from ()
        return answer

    @abstractmethod
    def score(self, items: Sequence[ItemT], answers: Sequence[Answer], settings: Settings) -> Scores:
        """Returns at least one verdict for every item, whatever its answer holds."""

    def read_answers(self, path: Path) -> SavedAnswers:
        """Reads a file or folder in upstream's output format. Raises `Unavailable` if it has nothing for this task."""
        raise Unavailable(f"{path} is not the output of an lm_eval run, and {self.spec.name} reads no other format.")

    def doc(self, item: ItemT) -> Mapping[str, Any]:
        """Returns the item's fields, for the `doc_to_text` and the filters of a task file."""
        return vars(item)

    def image(self, item: ItemT) -> Image | None:
        """Returns the item's image, for reports."""
        return None
