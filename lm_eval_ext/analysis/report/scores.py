"""Builds the rows of the table of scores."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from lm_eval_ext.analysis.display import metric_label
from lm_eval_ext.analysis.group_weights import only_weights_differ
from lm_eval_ext.analysis.measures import Measure, MeasureKey
from lm_eval_ext.analysis.other_tasks import finite
from lm_eval_ext.analysis.pairing import ROUNDING
from lm_eval_ext.analysis.report.caveats import cost_per_item, limits, score_description
from lm_eval_ext.analysis.report.comparisons import Change
from lm_eval_ext.analysis.report.score_tree import ScoreTree
from lm_eval_ext.analysis.significance import score_interval
from lm_eval_ext.api import Verdict

# A run is `close` if its difference from the best is within the noise.
Standing = Literal["best", "close"]


@dataclass(frozen=True)
class ScoreCell:
    """One run's score in one row, with its 95% interval."""

    value: float
    interval: tuple[float, float] | None
    # This holds the change from each run, by that run's position. It is None unless both had the same questions.
    changes: list[Change | None] = field(default_factory=list)
    standing: Standing | None = None
    marks: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
    cost: str = ""


@dataclass(frozen=True)
class ScoreRow:
    """One row of the table of scores, with a cell for each run."""

    name: str
    depth: int
    collapsible: bool
    measure: Measure
    description: str
    # This counts the items of tasks that a group lists but gives no weight.
    unweighted_items: int
    cells: list[ScoreCell | None]

    @property
    def scale(self) -> tuple[float, float]:
        """The lowest and highest value on the axis of the row's plot."""
        ends = [end for cell in self.cells if cell for end in cell.interval or [cell.value]]
        return (0.0, 1.0) if self.measure.fraction else (min([0.0, *ends]), max([1.0, *ends]))


def score_rows(tree: ScoreTree) -> list[ScoreRow]:
    """Returns the rows of the table in depth-first order, one for each metric of each group, task and part."""
    rows = []
    for name, depth, has_children in tree.walk():
        for position, measure in enumerate(tree.measures[name].values(), 1):
            collapsible = has_children and position == len(tree.measures[name])
            description, unweighted = _description(tree, measure), _unweighted_items(tree, measure)
            rows.append(ScoreRow(name, depth, collapsible, measure, description, unweighted, _cells(tree, measure)))
    return rows


def _description(tree: ScoreTree, measure: Measure) -> str:
    if measure.metric != "score":
        return metric_label(measure.metric, measure.higher_is_better)
    if measure.part is not None:
        return ""
    record = next((run.tasks[measure.task] for run in tree.runs if measure.task in run.tasks), None)
    return score_description(record) if record else "Weighted mean of its tasks' scores"


def _unweighted_items(tree: ScoreTree, measure: Measure) -> int:
    run = next(run for run in tree.runs if measure.name in run.measures)
    tasks = tree.tasks(run, measure.name) if measure.name in run.groups else []
    return sum(run.measures[task][0].size for task in tasks if task not in measure.members)


def _cells(tree: ScoreTree, row: Measure) -> list[ScoreCell | None]:
    comparable, standings = tree.comparable(row.key), _standings(tree, row)
    cells: list[ScoreCell | None] = []
    for index, (run, measure) in enumerate(zip(tree.runs, tree.by_run(row.key), strict=True)):
        if measure is None or measure.value is None:
            cells.append(None)
            continue
        tasks = tree.tasks(run, row.name)
        marks = [mark for task in tasks if task in run.tasks for mark in run.tasks[task].marks]
        marks += ["partial"] if row.name in run.groups and run.groups[row.name].missing else []
        marks += [] if index in comparable else [_mismatch(tree, row.key, min(comparable), index)]
        cells.append(
            ScoreCell(
                measure.value,
                score_interval(measure.value, measure.stderr, measure.size, measure.fraction),
                [tree.changes.get((row.key, reference, index)) for reference in range(len(tree.runs))],
                standings.get(index),
                list(dict.fromkeys(marks)),
                limits(run, tasks) + _unearned_weight(measure),
                cost_per_item(run, tasks),
            )
        )
    return cells


def _unearned_weight(measure: Measure) -> list[str]:
    """Some groups count a task that did not run as 0, which puts their score below all of their tasks'."""
    weight = sum(measure.members.values())
    return [f"at most {weight:.3f}, as tasks not run count as 0"] if 0 < weight < 1 - ROUNDING else []


def _standings(tree: ScoreTree, row: Measure) -> dict[int, Standing]:
    """Returns the standing of the row's best runs and of those close to them, by position."""
    values = tree.comparable(row.key)
    if len(values) < 2 or row.higher_is_better is None:
        return {}
    best = (max if row.higher_is_better else min)(values, key=values.__getitem__)
    standings: dict[int, Standing] = {}
    for run, value in values.items():
        change = tree.changes.get((row.key, best, run))
        if abs(value - values[best]) < ROUNDING:
            standings[run] = "best"
        elif change and change.interval and not change.is_clear:
            standings[run] = "close"
    return standings


def _mismatch(tree: ScoreTree, key: MeasureKey, reference: int, run: int) -> str:
    """Returns the mark that says why a run cannot be compared with the reference."""
    old, new = (tree.by_run(key)[index] for index in (reference, run))
    if old and new and only_weights_differ(old, new):
        same_items = all(((member, old.metric), reference, run) in tree.changes for member in old.members)
        return "other weights" if same_items else "other items"
    return "other items"


def other_metrics(tree: ScoreTree) -> list[tuple[str, str, list[ScoreCell | None]]]:
    """Returns the task, the metric and each run's value, for the pack's metrics other than `score`."""
    rows: dict[MeasureKey, list[ScoreCell | None]] = {}
    for index, run in enumerate(tree.runs):
        for name in (*run.groups, *run.tasks):
            figures = _item_figures(run.tasks[name].verdicts) if name in run.tasks else {}
            for key, reported in run.table.get(name, {}).items():
                metric, comma, _ = key.partition(",")
                if comma and metric != "score" and not metric.endswith("_stderr"):
                    cells = rows.setdefault((name, metric), [None] * len(tree.runs))
                    if (value := finite(reported)) is not None:
                        stderr = finite(run.table[name].get(key.replace(",", "_stderr,", 1)))
                        cells[index] = _other_cell(value, stderr, figures.get(metric, []))
    return [(name, metric, cells) for (name, metric), cells in rows.items()]


def _item_figures(verdicts: Sequence[Verdict]) -> dict[str, list[tuple[str, float]]]:
    """Returns, for each named metric, the item and the value of each verdict that has it."""
    figures = defaultdict(list)
    for verdict in verdicts:
        for metric, value in verdict.metrics.items():
            figures[metric].append((verdict.unit, value))
    return figures


def _other_cell(value: float, stderr: float | None, figures: Sequence[tuple[str, float]]) -> ScoreCell:
    """A metric such as `score[refund]` may rest on a few items, so its cell says on how many."""
    if not (size := len({item for item, _ in figures})):
        return ScoreCell(value, None)
    interval = score_interval(value, stderr, size, fraction=all(0 <= each <= 1 for _, each in figures))
    return ScoreCell(value, interval, limits=[f"{size:,} item{'s' * (size != 1)}"])
