"""Counts how runs fail: by error type, by dialogue round, and by the turn at which a conversation first fails."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypeVar

from lm_eval_ext.analysis.report.score_tree import ScoreTree
from lm_eval_ext.analysis.report.scores import ScoreCell
from lm_eval_ext.analysis.significance import score_interval
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.statistics import estimate

Label = TypeVar("Label")
# For each run, this holds the verdicts below one top-level group or task, each with the name of its task.
VerdictsByRun = Sequence[Sequence[tuple[str, Verdict]]]


@dataclass(frozen=True)
class FailureBreakdown:
    """The failures of all runs below one top-level group or task."""

    name: str
    # Each dict maps an error type, turn or round to one entry per run. Each count comes with its share of that run's
    # verdicts. A run has None if it took none of the tasks on which the label occurs.
    errors: dict[str, list[tuple[int, float] | None]]
    failed_turns: dict[int, list[tuple[int, float] | None]]
    rounds: dict[int, list[ScoreCell | None]]


def error_type(verdict: Verdict) -> str | None:
    """Returns the label under which a verdict's failure is counted, or None if it shows no failure."""
    return verdict.error or ("unparsed" if not verdict.parsed else "wrong" if verdict.score == 0 else None)


def failure_breakdowns(tree: ScoreTree) -> list[FailureBreakdown]:
    """Returns a breakdown for each top-level group or task."""
    breakdowns = []
    for root in tree.roots:
        names = tree.subtree(root)
        verdicts_by_run = [
            [(name, verdict) for name in names if name in tasks for verdict in tasks[name].verdicts]
            for tasks in (run.tasks for run in tree.runs)
        ]
        errors = sorted(
            _count_by_label(verdicts_by_run, error_type).items(),
            key=lambda entry: -sum(count for count, _ in filter(None, entry[1])),
        )
        turns = sorted(_count_by_label(verdicts_by_run, lambda verdict: verdict.failed_turn).items())
        breakdowns.append(FailureBreakdown(root, dict(errors), dict(turns), _accuracy_by_round(verdicts_by_run)))
    return breakdowns


def _count_by_label(
    verdicts_by_run: VerdictsByRun, label: Callable[[Verdict], Label | None]
) -> dict[Label, list[tuple[int, float] | None]]:
    """Returns each run's count and share of verdicts for every label. Verdicts labelled None get no entry."""
    counts = [Counter(label(verdict) for _, verdict in verdicts) for verdicts in verdicts_by_run]
    tasks_by_run = [{task for task, _ in verdicts} for verdicts in verdicts_by_run]
    tasks_by_label: dict[Label, set[str]] = defaultdict(set)
    for task, verdict in chain(*verdicts_by_run):
        if (key := label(verdict)) is not None:
            tasks_by_label[key].add(task)
    return {
        key: [
            (count[key], count[key] / count.total()) if tasks & taken else None
            for count, taken in zip(counts, tasks_by_run, strict=True)
        ]
        for key, tasks in tasks_by_label.items()
    }


def _accuracy_by_round(verdicts_by_run: VerdictsByRun) -> dict[int, list[ScoreCell | None]]:
    rounds: dict[int, list[list[Verdict]]] = defaultdict(lambda: [[] for _ in verdicts_by_run])
    for index, verdicts in enumerate(verdicts_by_run):
        for task, verdict in verdicts:
            if verdict.round is not None:
                rounds[verdict.round][index].append(Verdict(f"{task} {verdict.unit}", verdict.score))
    return {number: [_accuracy(found) if found else None for found in rounds[number]] for number in sorted(rounds)}


def _accuracy(verdicts: Sequence[Verdict]) -> ScoreCell:
    mean = estimate(verdicts)
    return ScoreCell(mean.value, score_interval(mean.value, mean.stderr, len(mean.influence), fraction=True))
