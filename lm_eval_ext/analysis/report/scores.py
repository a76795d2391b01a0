"""Builds the report's tree of scores, with their intervals, and its leaderboard."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from lm_eval_ext.analysis.conditions import describe_item_mismatch, differences
from lm_eval_ext.analysis.display import join_truncated
from lm_eval_ext.analysis.group_weights import only_weights_differ, same_weights
from lm_eval_ext.analysis.measures import Measure, MeasureKey
from lm_eval_ext.analysis.other_tasks import finite
from lm_eval_ext.analysis.pairing import ROUNDING, pair_all, significance_of
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.analysis.significance import score_interval

# Runs are ranked together only if these conditions, which fix the questions, are equal. Other settings may differ,
# since each model has its own chat template.
QUESTION_CONDITIONS = ("version", "data", "items", "dataset", "documents")


@dataclass(frozen=True)
class ScoreCell:
    """One run's score in one row, with its 95% interval."""

    value: float
    interval: tuple[float, float] | None
    # The change is measured from the first run. It is None unless both runs had the same questions.
    change: float | None = None
    change_interval: tuple[float, float] | None = None


@dataclass(frozen=True)
class ScoreRow:
    """One row of the table of scores, with a cell for each run."""

    name: str
    depth: int
    collapsible: bool
    measure: Measure
    marks: list[str]
    cells: list[ScoreCell | None]

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest value on the axis of the row's plot."""
        ends = [end for cell in self.cells if cell for end in cell.interval or [cell.value]]
        return (0.0, 1.0) if self.measure.fraction else (min(0.0, *ends), max(1.0, *ends))


@dataclass(frozen=True)
class LeaderboardRow:
    """One run's ranks over the tasks that all runs share."""

    run: LabelledRun
    average_rank: float
    first_places: int
    # For each top-level group or task, this holds the run's score and its average rank over the direct members.
    totals: list[tuple[float | None, float | None]]


class ScoreTree:
    """The groups, tasks and parts of all runs, arranged as a tree with the top-level ones as `roots`."""

    def __init__(self, runs: Sequence[LabelledRun]) -> None:
        self.runs = runs
        self.measures: dict[str, dict[MeasureKey, Measure]] = {}
        self.children: dict[str, list[str]] = {}
        for run in runs:
            for name, measures in run.measures.items():
                for measure in measures:
                    self.measures.setdefault(name, {}).setdefault(measure.key, measure)
        for name, by_key in self.measures.items():
            listed = [child for run in runs for child in run.lm_eval_results.group_subtasks.get(name, ())]
            members = listed or [member for measure in by_key.values() for member in measure.members]
            self.children[name] = [child for child in dict.fromkeys(members) if child in self.measures]
        nested = {child for children in self.children.values() for child in children}
        self.roots = [name for name in self.measures if name not in nested]
        self._measures_by_run = [run.snapshot.by_key() for run in runs]
        self._comparable = [self._same_questions(run) for run in runs]
        self._pairings = [{}, *(pair_all(runs[0].snapshot, run.snapshot) for run in runs[1:])]

    def _same_questions(self, run: LabelledRun) -> set[MeasureKey]:
        """Returns the measures for which a run had the same questions as the first run."""
        first, comparable = self.runs[0].snapshot, set[MeasureKey]()
        for new in run.snapshot.measures:
            old = self._measures_by_run[0].get(new.key)
            question_conditions = {
                name: value for name, value in first.conditions.get(new.task, {}).items() if name in QUESTION_CONDITIONS
            }
            if (
                old is not None
                and not any(differences(question_conditions, run.snapshot.conditions.get(new.task, {})))
                and old.size == new.size
                and not describe_item_mismatch(old, new)
                and (old.metric != "score" or same_weights(old, new))
                and all((member, old.metric) in comparable for member in old.members)
            ):
                comparable.add(new.key)
        return comparable

    def subtree(self, name: str) -> list[str]:
        """Returns `name` and the names of all groups, tasks and parts below it."""
        names = {name: None}
        stack = [name]
        while stack:
            new = [child for child in self.children[stack.pop()] if child not in names]
            names |= dict.fromkeys(new)
            stack += new
        return list(names)

    def rows(self) -> list[ScoreRow]:
        """Returns the rows of the table in depth-first order, one for each metric of each group, task and part."""
        rows, expanded = [], set()
        stack = [(root, 0) for root in reversed(self.roots)]
        while stack:
            name, depth = stack.pop()
            # A member of two groups has its own members listed under the first group only.
            children = [] if name in expanded else self.children[name]
            expanded.add(name)
            stack += [(child, depth + 1) for child in reversed(children)]
            for position, (key, measure) in enumerate(self.measures[name].items(), 1):
                cells = [self._cell(index, key) for index in range(len(self.runs))]
                collapsible = bool(children) and position == len(self.measures[name])
                rows.append(ScoreRow(name, depth, collapsible, measure, self._marks(key, depth), cells))
        return rows

    def _cell(self, index: int, key: MeasureKey) -> ScoreCell | None:
        new = self._measures_by_run[index].get(key)
        if new is None or new.value is None:
            return None
        interval = score_interval(new.value, new.stderr, new.size, new.fraction)
        if not index or key not in self._comparable[index] or (old := self._measures_by_run[0][key]).value is None:
            return ScoreCell(new.value, interval)
        significance = significance_of(old, new, self._pairings[index].get(key))
        return ScoreCell(
            new.value, interval, new.value - old.value, (significance.low, significance.high) if significance else None
        )

    def _marks(self, key: MeasureKey, depth: int) -> list[str]:
        """Returns the labels to show beside a row's name, such as `sample` or `partial`."""
        marks = []
        for run, measures, comparable in zip(self.runs, self._measures_by_run, self._comparable, strict=True):
            record = run.saved.record
            if not depth:
                tasks = (record.tasks[name] for name in self.subtree(key[0]) if name in record.tasks)
                marks += [mark for task in tasks for mark in task.marks]
            if key[0] in record.groups and record.groups[key[0]].missing:
                marks.append("partial")
            if key in measures and key in self._measures_by_run[0] and key not in comparable:
                old = self._measures_by_run[0][key]
                same_items = all((member, old.metric) in comparable for member in old.members)
                cause = "weights" if same_items and only_weights_differ(old, measures[key]) else "items"
                marks.append(f"other {cause} in {run.letter}")
        return list(dict.fromkeys(marks))

    def other_metrics(self) -> list[tuple[str, str, list[float | None]]]:
        """Returns the task, the metric and each run's value, for the pack's metrics other than `score`."""
        rows: dict[MeasureKey, list[float | None]] = {}
        for index, run in enumerate(self.runs):
            for name in (*run.saved.record.groups, *run.saved.record.tasks):
                for key, value in run.lm_eval_results.results.get(name, {}).items():
                    metric, comma, _ = key.partition(",")
                    if comma and metric != "score" and not metric.endswith("_stderr"):
                        rows.setdefault((name, metric), [None] * len(self.runs))[index] = finite(value)
        return [(name, metric, values) for (name, metric), values in rows.items()]

    def _ranks(self, names: Iterable[str]) -> list[list[float]]:
        """Returns the runs' ranks for each name on which all had the same questions. Ties share their mean rank."""
        ranks = []
        for name in names:
            key, measure = next(iter(self.measures[name].items()))
            if all(key in comparable for comparable in self._comparable):
                sign = -1 if measure.higher_is_better is False else 1
                values = [
                    sign * value for measures in self._measures_by_run if (value := measures[key].value) is not None
                ]
                if len(values) == len(self.runs):
                    ranks.append([0.5 + sum(_beats(other, value) for other in values) for value in values])
        return ranks

    def leaderboard(self) -> tuple[list[LeaderboardRow], int]:
        """Returns the leaderboard's rows, best first, and the number of tasks that were ranked."""
        ranks = self._ranks(name for name in self.runs[0].snapshot.conditions if name in self.measures)
        if len(self.runs) < 2 or not ranks:
            return [], 0
        member_ranks = [self._ranks(self.children[root]) for root in self.roots]
        rows_by_run = []
        for index, run in enumerate(self.runs):
            scores = [self._measures_by_run[index].get(next(iter(self.measures[root]))) for root in self.roots]
            totals = [
                (score.value if score else None, fmean(row[index] for row in rows) if rows else None)
                for score, rows in zip(scores, member_ranks, strict=True)
            ]
            first_places = sum(row[index] == min(row) for row in ranks)
            rows_by_run.append(LeaderboardRow(run, fmean(row[index] for row in ranks), first_places, totals))
        return sorted(rows_by_run, key=lambda row: row.average_rank), len(ranks)

    def setting_differences(self) -> list[str]:
        """Returns a note for each setting, apart from the model, in which a run differs from the first."""
        first, tasks = self.runs[0], dict[str, list[str]]()
        for run in self.runs[1:]:
            for task, settings in first.snapshot.conditions.items():
                for difference in differences(settings, run.snapshot.conditions.get(task, {})):
                    setting = difference.partition(" (")[0]
                    tasks.setdefault(f"{first.letter} and {run.letter} differ in {setting}", []).append(task)
        return [f"{note}: {join_truncated(names)}." for note, names in tasks.items()]


def _beats(one: float, other: float) -> float:
    """Returns 1 if `one` is higher, 0.5 for a tie, and 0 otherwise."""
    return 0.5 if abs(one - other) < ROUNDING else float(one > other)
