"""Ranks the runs over the tasks on which all of them had the same questions."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from lm_eval_ext.analysis.pairing import ROUNDING
from lm_eval_ext.analysis.report.labelled_runs import LabelledRun
from lm_eval_ext.analysis.report.score_tree import ScoreTree


@dataclass(frozen=True)
class LeaderboardRow:
    """One run's ranks over the tasks that all runs share."""

    run: LabelledRun
    average_rank: float
    first_places: int
    # For each top-level group or task, this holds the run's score and its average rank over the direct members.
    # A run has neither where it lacks the score, or had other questions than the rest.
    totals: list[tuple[float | None, float | None]]


def leaderboard(tree: ScoreTree) -> tuple[list[LeaderboardRow], int]:
    """Returns the leaderboard's rows, best first, and the number of tasks that were ranked."""
    ranks = _ranks(tree, (name for name in tree.runs[0].snapshot.conditions if name in tree.measures))
    if len(tree.runs) < 2 or not ranks:
        return [], 0
    roots = [(tree.comparable(tree.headline(root).key), _ranks(tree, tree.children[root])) for root in tree.roots]
    rows = [
        LeaderboardRow(
            run,
            fmean(row[index] for row in ranks),
            sum(row[index] == min(row) for row in ranks),
            [
                (values.get(index), fmean(row[index] for row in below) if below and index in values else None)
                for values, below in roots
            ],
        )
        for index, run in enumerate(tree.runs)
    ]
    return sorted(rows, key=lambda row: row.average_rank), len(ranks)


def _ranks(tree: ScoreTree, names: Iterable[str]) -> list[list[float]]:
    """Returns the runs' ranks for each name on which all had the same questions. Ties share their mean rank."""
    ranks = []
    for measure in map(tree.headline, names):
        sign = -1 if measure.higher_is_better is False else 1
        values = [sign * value for value in tree.comparable(measure.key).values()]
        if len(values) == len(tree.runs):
            ranks.append([0.5 + sum(_beats(other, value) for other in values) for value in values])
    return ranks


def _beats(one: float, other: float) -> float:
    """Returns 1 if `one` is higher, 0.5 for a tie, and 0 otherwise."""
    return 0.5 if abs(one - other) < ROUNDING else float(one > other)
