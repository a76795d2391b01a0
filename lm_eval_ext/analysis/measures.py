"""A run reduced to what comparisons need: its scores, item by item where known, and no text."""

from typing import Any, TypeAlias

import msgspec

# A row of the results table and one of its metrics.
MeasureKey: TypeAlias = tuple[str, str]


class Measure(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One metric of a task, of a part of one, or of a group. It has per-item values, or `members`, or neither."""

    task: str
    # `score` for the pack's tasks, and lm-eval's `METRIC,FILTER` for others.
    metric: str
    # None where the run gave no finite number.
    value: float | None
    stderr: float | None
    # In items: copies of one count once.
    size: int
    part: str | None = None
    higher_is_better: bool | None = True
    # Between 0 and 1 by its nature, so that no item can change by more than 1.
    fraction: bool = False
    # The value is the sum of these rows' values, in the same metric, times these weights.
    members: dict[str, float] = {}
    # How the per-item values give the value: `pooled_f1` for `counts`, or a name in `aggregations.TOTALS`.
    aggregation: str | None = None
    ids: list[str] = []
    # The item of each id, where some have several.
    items: list[str] = []
    columns: list[list[int | float]] = []
    counts: list[dict[str, tuple[int, int, int]]] = []

    @property
    def name(self) -> str:
        return self.task if self.part is None else f"{self.task}::{self.part}"

    @property
    def key(self) -> MeasureKey:
        return self.name, self.metric


class Snapshot(msgspec.Struct, frozen=True):
    model: dict[str, Any]
    # By task: all that must be equal for two runs of it to be comparable. None stands for "not recorded".
    conditions: dict[str, dict[str, Any]]
    # Members come before their sums.
    measures: list[Measure]
    notes: list[str] = []

    def by_key(self) -> dict[MeasureKey, Measure]:
        return {measure.key: measure for measure in self.measures}

    @property
    def title(self) -> str:
        model_details = [str(self.model["dtype"])] if self.model.get("dtype") else []
        model_details += ["FP8"] if self.model.get("fp8") else []
        return str(self.model.get("name") or "unnamed model") + (
            f" ({', '.join(model_details)})" if model_details else ""
        )


def compact(value: float) -> int | float:
    """Whole numbers are stored without their `.0`."""
    return int(value) if float(value).is_integer() and abs(value) < 2**53 else float(value)
