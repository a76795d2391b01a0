"""The records that a task returns from scoring."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    """One reply of the model within a turn, and what its tools returned."""

    text: str = ""
    # Each call is written as `name(argument=value)`.
    calls: list[str] = []
    results: list[str] = []


class Turn(msgspec.Struct, frozen=True, omit_defaults=True):
    """One message of the user, and all that the model did about it. A single-turn item has one."""

    user: str = ""
    gold_calls: list[str] = []
    steps: list[Step] = []


class Difference(msgspec.Struct, frozen=True):
    """The first value or call that made an item fail."""

    # Such as `book_flight(date)` or `TwitterAPI.tweets`.
    where: str
    expected: str
    actual: str


class Explanation(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a report shows so that a reader can check a verdict."""

    turns: list[Turn] = []
    difference: Difference | None = None
    # The functions that were offered, each with `name`, `description` and `parameters`.
    functions: list[dict[str, Any]] = []
    # The options of a choice, as this variant of the question listed them.
    options: list[str] = []
    # For an item with several verdicts: the position of this one's prompt among all that the item sent.
    prompt_index: int | None = None


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    """The score of one item, or of one copy or round of it. Runs are paired by `id`."""

    id: str
    score: float
    # The item's id, where it has several verdicts. They are not independent, and are resampled together.
    item: str | None = None
    # A subtask. A task scores the unweighted mean of its parts, and the table shows a row for each.
    part: str | None = None
    # (true positives, false positives, false negatives) by label. Where a part's verdicts have them, it scores
    # the mean F1 of the pooled counts over the labels that occur in the gold, instead of the mean of `score`.
    counts: dict[str, tuple[int, int, int]] | None = None
    # Named metrics, such as `score_upstream`, averaged as `score` is.
    metrics: dict[str, float] = {}
    parsed: bool = True
    # The kind of failure, chosen from a small set so that reports can count each kind.
    error: str | None = None
    # This verdict's round in a dialogue, and the first failing turn of a failed conversation. Both count from 0.
    round: int | None = None
    failed_turn: int | None = None
    # These texts reach sample logs and reports, but not results files or baselines. A metric that a task file adds
    # gets `reply` as its prediction and `gold` as its reference.
    reason: str | None = None
    question: str | None = None
    reply: str | None = None
    gold: str | None = None
    explanation: Explanation | None = None

    @property
    def unit(self) -> str:
        """The id of the item that the verdict belongs to, which is one draw in a standard error."""
        return self.id if self.item is None else self.item

    def without_text(self) -> "Verdict":
        return msgspec.structs.replace(self, reason=None, question=None, reply=None, gold=None, explanation=None)


@dataclass(frozen=True)
class Scores:
    """The verdicts of one task, and the figures that belong to no single item."""

    verdicts: Sequence[Verdict]
    # Corpus-level metrics for the table. They have no standard error. Keep them few.
    metrics: Mapping[str, float] = field(default_factory=dict)
    # Further diagnostics as JSON, for the results file only.
    details: Mapping[str, Any] = field(default_factory=dict)
    # Settings that only the answers reveal, such as the judge that rated them. They join the signature.
    settings: Mapping[str, Any] = field(default_factory=dict)
