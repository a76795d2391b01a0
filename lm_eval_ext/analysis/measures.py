"""The records that comparisons work on: a run's scores, item by item where they are known, without any text."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import msgspec

# A measure is identified by the name of its row in the results table and by its metric.
MeasureKey: TypeAlias = tuple[str, str]


class Measure(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One metric of a task, of a part of a task, or of a group.

    A measure has per-item values, or `members`, or neither. The names of its fields are keys in baseline files.
    """

    task: str
    # The metric is a bare name such as `score` for the pack's tasks, and lm-eval's `METRIC,FILTER` for other tasks.
    metric: str
    # The value is None where the run gave no finite number.
    value: float | None
    stderr: float | None
    # This is the number of items. Several copies of one item count once.
    size: int
    part: str | None = None
    higher_is_better: bool | None = True
    # This is true if the metric always lies between 0 and 1, so that no item can change by more than 1.
    fraction: bool = False
    # This maps each member's name to its weight. The value is the weighted sum of the members' values in this metric.
    members: dict[str, float] = {}
    # This names the function that computes the value: `pooled_f1` on `counts`, or one of `aggregations.AGGREGATIONS` on
    # `columns`. Each column, like `counts`, has one entry for each of `ids`.
    aggregation: str | None = None
    ids: list[str] = []
    # This holds the item that each id belongs to. It is empty if every id is an item of its own.
    items: list[str] = []
    columns: list[list[int | float]] = []
    counts: list[dict[str, tuple[int, int, int]]] = []
    # This is true for every metric of the pack's tasks apart from `score`.
    secondary: bool = False

    @property
    def name(self) -> str:
        return self.task if self.part is None else f"{self.task}::{self.part}"

    @property
    def key(self) -> MeasureKey:
        return self.name, self.metric


class Snapshot(msgspec.Struct, frozen=True):
    """All measures of one run, with the conditions under which they were taken. A baseline file stores one."""

    model: dict[str, Any]
    # For each task, these are the settings that two runs must share to be comparable. None means "not recorded".
    conditions: dict[str, dict[str, Any]]
    # A measure is listed after all of its members.
    measures: list[Measure]
    notes: list[str] = []
    # For each task that looks degenerate, these are the messages that say why.
    diagnoses: dict[str, list[str]] = {}

    def by_key(self) -> dict[MeasureKey, Measure]:
        return {measure.key: measure for measure in self.measures}

    def narrowed_to(self, keys: Iterable[MeasureKey]) -> "Snapshot":
        """Returns the snapshot with only these measures and those that they are made of."""
        wanted = set(keys)
        for measure in reversed(self.measures):
            if measure.key in wanted:
                wanted.update((name, measure.metric) for name in measure.members)
        return msgspec.structs.replace(self, measures=[m for m in self.measures if m.key in wanted])

    @property
    def title(self) -> str:
        """The model's name, followed by its dtype and FP8 where they apply."""
        model_details = [str(self.model["dtype"])] if self.model.get("dtype") else []
        model_details += ["FP8"] if self.model.get("fp8") else []
        return str(self.model.get("name") or "unnamed model") + (
            f" ({', '.join(model_details)})" if model_details else ""
        )


def compact(value: float) -> int | float:
    """Returns a whole number as an int, so that a baseline stores it without `.0`."""
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)
