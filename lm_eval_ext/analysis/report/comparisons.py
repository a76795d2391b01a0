"""Compares every run of a report with every other, row by row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from lm_eval_ext.analysis.conditions import describe_item_mismatch, differences
from lm_eval_ext.analysis.display import join_truncated
from lm_eval_ext.analysis.group_weights import same_weights
from lm_eval_ext.analysis.measures import MeasureKey, Snapshot
from lm_eval_ext.analysis.pairing import pair_all, significance_of
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun

# Runs are compared only if these conditions, which fix the questions, are equal. Other settings may differ, since each
# model has its own chat template.
QUESTION_CONDITIONS = ("version", "data", "items", "dataset", "documents")


@dataclass(frozen=True)
class Change:
    """The difference between two runs' scores on the same questions, with its 95% interval."""

    value: float
    interval: tuple[float, float] | None

    def __neg__(self) -> "Change":
        return Change(-self.value, self.interval and (-self.interval[1], -self.interval[0]))

    @property
    def is_clear(self) -> bool:
        """Whether the interval excludes 0."""
        return self.interval is not None and not self.interval[0] <= 0 <= self.interval[1]


def compare_all(runs: Sequence[LabelledRun]) -> dict[tuple[MeasureKey, int, int], Change]:
    """Returns the change in each measure from one run to another, keyed by the measure and the two runs' positions.

    There is no entry where the two runs had different questions.
    """
    changes = {}
    for (first, before), (second, after) in combinations(enumerate(runs), 2):
        for key, change in _changes(before.snapshot, after.snapshot).items():
            changes[key, first, second], changes[key, second, first] = change, -change
    return changes


def _changes(before: Snapshot, after: Snapshot) -> dict[MeasureKey, Change]:
    old_measures, pairings, changes = before.by_key(), pair_all(before, after), dict[MeasureKey, Change]()
    for new in after.measures:
        old = old_measures.get(new.key)
        if old is None or old.value is None or new.value is None:
            continue
        conditions = before.conditions.get(new.task, {})
        questions = {name: value for name, value in conditions.items() if name in QUESTION_CONDITIONS}
        if (
            not any(differences(questions, after.conditions.get(new.task, {})))
            and old.size == new.size
            and not describe_item_mismatch(old, new)
            and (old.metric != "score" or same_weights(old, new))
            and all((member, old.metric) in changes for member in old.members)
        ):
            found = significance_of(old, new, pairings.get(new.key))
            changes[new.key] = Change(new.value - old.value, (found.low, found.high) if found else None)
    return changes


def setting_differences(runs: Sequence[LabelledRun]) -> list[str]:
    """Returns a note, with both values, for each setting apart from the model in which two runs differ."""
    found: dict[tuple[str, str], dict[str, list[str]]] = {}
    for pair, task, setting, values in _differing_settings(runs):
        found.setdefault((pair, setting), {}).setdefault(values, []).append(task)
    notes = []
    for (pair, setting), tasks_by_values in found.items():
        cases = [f"{values} on {join_truncated(tasks, 3)}" for values, tasks in tasks_by_values.items()]
        rest = f"; and in {len(cases) - 3} more ways" if len(cases) > 3 else ""
        notes.append(f"{pair} differ in {setting}: {'; '.join(cases[:3])}{rest}.")
    return notes


def _differing_settings(runs: Sequence[LabelledRun]) -> Iterator[tuple[str, str, str, str]]:
    """Yields two runs' names, a task, a setting and its two values. A run is set against the first that differs."""
    for position, run in enumerate(runs):
        for task, settings in run.snapshot.conditions.items():
            seen: set[str] = set()
            for earlier in runs[:position]:
                for difference in differences(earlier.snapshot.conditions.get(task, {}), settings):
                    setting, _, values = difference.partition(" (")
                    if setting not in seen:
                        seen.add(setting)
                        yield f"{earlier.name} and {run.name}", task, setting, values.removesuffix(")")
