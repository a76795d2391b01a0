"""Counts how runs fail: by error type, by dialogue round, and by the turn at which a conversation first fails."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lm_eval_ext.analysis.report.scores import ScoreCell, ScoreTree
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
    # verdicts.
    errors: dict[str, list[tuple[int, float]]]
    failed_turns: dict[int, list[tuple[int, float]]]
    rounds: dict[int, list[ScoreCell | None]]


def error_type(verdict: Verdict) -> str | None:
    """Returns the label under which a verdict's failure is counted, or None if it shows no failure."""
    return verdict.error or ("unparsed" if not verdict.parsed else "wrong" if verdict.score == 0 else None)


def failure_breakdowns(scores: ScoreTree) -> list[FailureBreakdown]:
    """Returns a breakdown for each top-level group or task."""
    breakdowns = []
    for root in scores.roots:
        names = scores.subtree(root)
        verdicts_by_run = [
            [(name, verdict) for name in names if name in tasks for verdict in tasks[name].verdicts]
            for tasks in (run.saved.record.tasks for run in scores.runs)
        ]
        errors = sorted(
            _count_by_label(verdicts_by_run, error_type).items(), key=lambda entry: -sum(count for count, _ in entry[1])
        )
        turns = sorted(_count_by_label(verdicts_by_run, lambda verdict: verdict.failed_turn).items())
        breakdowns.append(FailureBreakdown(root, dict(errors), dict(turns), _accuracy_by_round(verdicts_by_run)))
    return breakdowns


def _count_by_label(
    verdicts_by_run: VerdictsByRun, label: Callable[[Verdict], Label | None]
) -> dict[Label, list[tuple[int, float]]]:
    """Returns each run's count and share of verdicts for every label. Verdicts labelled None get no entry."""
    counts = [Counter(label(verdict) for _, verdict in verdicts) for verdicts in verdicts_by_run]
    labels = dict.fromkeys(key for count in counts for key in count if key is not None)
    return {key: [(count[key], count[key] / (count.total() or 1)) for count in counts] for key in labels}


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
