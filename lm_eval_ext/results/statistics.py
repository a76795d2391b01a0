"""Computes a task's score and its standard error from the task's verdicts."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from lm_eval_ext.api import Verdict

UPSTREAM = "score_upstream"


@dataclass(frozen=True)
class Estimate:
    """A score, with each item's contribution to its sampling error."""

    value: float
    # This maps each item to its first-order share of the error in `value`. The squares sum to the variance, and the
    # differences between two runs' shares give the paired variance.
    influence: dict[str, float]

    @property
    def stderr(self) -> float | None:
        return math.hypot(*self.influence.values()) if len(self.influence) > 1 else None


def by_part(verdicts: Iterable[Verdict]) -> dict[str | None, list[Verdict]]:
    parts = defaultdict(list)
    for verdict in verdicts:
        parts[verdict.part].append(verdict)
    return dict(parts)


def estimate(verdicts: Iterable[Verdict], metric: str = "score") -> Estimate:
    """Returns the unweighted mean over a task's parts, for `score` or for a metric that at least one verdict has."""
    parts = by_part(verdict for verdict in verdicts if metric == "score" or metric in verdict.metrics)
    part_estimates = [_estimate_part(members, metric) for members in parts.values()]
    total = math.fsum(value for value, _ in part_estimates) / len(parts)
    influence: dict[str, float] = defaultdict(float)
    for members, (value, shares) in zip(parts.values(), part_estimates, strict=True):
        units = len({verdict.unit for verdict in members})
        if units == 1:
            # A part with one item gives no estimate of its variance. Its distance from the mean of all parts is used
            # instead, which errs on the high side.
            units, shares = len(parts), [(value - total) / len(members)] * len(members)
        scale = math.sqrt(units / max(units - 1, 1)) / len(parts)
        for verdict, share in zip(members, shares, strict=True):
            influence[verdict.unit] += share * scale
    return Estimate(total, dict(influence))


def _estimate_part(verdicts: Sequence[Verdict], metric: str) -> tuple[float, list[float]]:
    """Returns the value of one part, and each verdict's share of the error in that value."""
    pooled = any(verdict.counts is not None for verdict in verdicts)
    if metric == "score":
        return _pooled_f1(verdicts) if pooled else _mean([verdict.score for verdict in verdicts])
    values = [verdict.metrics[metric] for verdict in verdicts]
    if pooled and metric == UPSTREAM and len(set(values)) == 1:
        # Each verdict repeats upstream's pooled figure, which is as uncertain as the score.
        return values[0], _pooled_f1(verdicts)[1]
    return _mean(values)


def _mean(values: Sequence[float]) -> tuple[float, list[float]]:
    mean = math.fsum(values) / len(values)
    return mean, [(value - mean) / len(values) for value in values]


def _pooled_f1(verdicts: Sequence[Verdict]) -> tuple[float, list[float]]:
    """Returns the mean F1 over the gold labels, from summed counts, and each verdict's share of its error."""
    totals: dict[str, list[int]] = defaultdict(lambda: [0, 0, 0])
    for verdict in verdicts:
        for label, counts in (verdict.counts or {}).items():
            totals[label] = [total + count for total, count in zip(totals[label], counts, strict=True)]
    sizes = {label: 2 * tp + fp + fn for label, (tp, fp, fn) in totals.items() if tp + fn}
    f1 = {label: 2 * totals[label][0] / size for label, size in sizes.items()}
    labels = max(len(f1), 1)
    shares = [
        sum(
            (2 * tp - f1[label] * (2 * tp + fp + fn)) / sizes[label] / labels
            for label, (tp, fp, fn) in (verdict.counts or {}).items()
            if label in f1
        )
        for verdict in verdicts
    ]
    return math.fsum(f1.values()) / labels, shares
