"""How runs fail: error types, accuracy by dialogue round, and the turn at which conversations break."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from lm_eval_ext.analysis.inference import score_interval
from lm_eval_ext.analysis.report.scores import Cell, Scores
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.statistics import estimate

Label = TypeVar("Label")
# For each run, its verdicts under one top-level row, each with its task.
Verdicts = Sequence[Sequence[tuple[str, Verdict]]]


@dataclass(frozen=True)
class Breakdown:
    name: str
    # Each maps a label to an entry per run. Counts come with their share of the run's verdicts.
    errors: dict[str, list[tuple[int, float]]]
    failed_turns: dict[int, list[tuple[int, float]]]
    rounds: dict[int, list[Cell | None]]


def error_type(verdict: Verdict) -> str | None:
    return verdict.error or ("unparsed" if not verdict.parsed else "wrong" if verdict.score == 0 else None)


def break_down(scores: Scores) -> list[Breakdown]:
    breakdowns = []
    for root in scores.roots:
        names = scores.below(root)
        runs = [
            [(name, verdict) for name in names if name in tasks for verdict in tasks[name].verdicts]
            for tasks in (entrant.run.record.tasks for entrant in scores.entrants)
        ]
        errors = sorted(_tally(runs, error_type).items(), key=lambda entry: -sum(count for count, _ in entry[1]))
        turns = sorted(_tally(runs, lambda verdict: verdict.failed_turn).items())
        breakdowns.append(Breakdown(root, dict(errors), dict(turns), _rounds(runs)))
    return breakdowns


def _tally(runs: Verdicts, label: Callable[[Verdict], Label | None]) -> dict[Label, list[tuple[int, float]]]:
    counts = [Counter(label(verdict) for _, verdict in verdicts) for verdicts in runs]
    labels = dict.fromkeys(found for count in counts for found in count if found is not None)
    return {found: [(count[found], count[found] / (count.total() or 1)) for count in counts] for found in labels}


def _rounds(runs: Verdicts) -> dict[int, list[Cell | None]]:
    rounds: dict[int, list[list[Verdict]]] = defaultdict(lambda: [[] for _ in runs])
    for index, verdicts in enumerate(runs):
        for task, verdict in verdicts:
            if verdict.round is not None:
                rounds[verdict.round][index].append(Verdict(f"{task} {verdict.unit}", verdict.score))
    return {number: [_accuracy(found) if found else None for found in rounds[number]] for number in sorted(rounds)}


def _accuracy(verdicts: Sequence[Verdict]) -> Cell:
    mean = estimate(verdicts)
    return Cell(mean.value, score_interval(mean.value, mean.stderr, len(mean.influence), fraction=True))
