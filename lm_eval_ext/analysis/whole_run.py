"""Pools the items of all tasks, so that small changes everywhere add up."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lm_eval_ext.analysis.findings import Tested, measure_change, start_finding
from lm_eval_ext.analysis.measures import Measure, MeasureKey
from lm_eval_ext.analysis.pairing import ROUNDING, Pairing, combine
from lm_eval_ext.analysis.secondary_measures import GATED_BY_DEFAULT

NAME = "whole run"


class TaskChange(NamedTuple):
    """One metric of one task, in both runs."""

    old: Measure
    new: Measure
    tolerance: float = 0.0


class Pool(NamedTuple):
    """What the measures of one row on the whole run have in common."""

    # The metrics do not lie between 0 and 1, so each counts in shares of its own value.
    relative: bool
    # Tasks without paired items are pooled apart, so that their larger errors do not hide a change in the others.
    unpaired: bool
    metric: str

    @property
    def name(self) -> str:
        kinds = ["relative"] * self.relative + ["unpaired tasks"] * (self.unpaired and self.metric == "score")
        return f"{NAME} ({', '.join(kinds)})" if kinds else NAME


def pool_tasks(changes: Sequence[TaskChange], pairings: Mapping[MeasureKey, Pairing]) -> list[Tested]:
    """Returns findings on all tasks' scores, and one on each kind of lost reply, where several tasks have them."""
    return [
        tested
        for pool, members in sorted(_pools(changes, pairings).items(), key=lambda entry: entry[0][:2])
        if _has_several_tasks(members) and (tested := _pooled(pool, members, pairings))
    ]


def lone_measures(changes: Sequence[TaskChange], pairings: Mapping[MeasureKey, Pairing]) -> set[MeasureKey]:
    """Returns the measures that stand for the whole run: the only task's scores, or the only fractions of a kind."""
    fractions: dict[str, list[TaskChange]] = defaultdict(list)
    for pool, members in _pools(changes, pairings).items():
        fractions[pool.metric] += [] if pool.relative else members
    kinds = [*fractions.values(), [change for change in changes if not change.old.secondary]]
    return {change.old.key for members in kinds if not _has_several_tasks(members) for change in members}


def _has_several_tasks(changes: Sequence[TaskChange]) -> bool:
    return len({change.old.task for change in changes}) > 1


def _pools(changes: Sequence[TaskChange], pairings: Mapping[MeasureKey, Pairing]) -> dict[Pool, list[TaskChange]]:
    pools = defaultdict(list)
    for change in changes:
        old, new, paired = change.old, change.new, change.old.key in pairings
        has_errors = old.size and (paired or None not in (old.stderr, new.stderr))
        relative = not (old.fraction and new.fraction)
        poolable = has_errors and old.higher_is_better is not None and (not relative or _magnitude(change) > ROUNDING)
        if poolable and (not old.secondary or old.metric in GATED_BY_DEFAULT):
            pools[Pool(relative, not paired, old.metric if old.secondary else "score")].append(change)
    return pools


def _magnitude(change: TaskChange) -> float:
    """Returns the size of a metric's value. It treats both runs alike, so that it favours neither in the test."""
    return (abs(change.old.value or 0.0) + abs(change.new.value or 0.0)) / 2


def _pooled(pool: Pool, members: Sequence[TaskChange], pairings: Mapping[MeasureKey, Pairing]) -> Tested | None:
    """Returns the change in the mean over all items. A task's metrics share its weight."""
    higher_is_better = pool.metric == "score"
    metrics_per_task = Counter(change.old.task for change in members)
    sizes = [change.old.size / metrics_per_task[change.old.task] for change in members]
    total = sum(sizes)
    signs = [1 if change.old.higher_is_better == higher_is_better else -1 for change in members]
    units = [_magnitude(change) if pool.relative else 1 for change in members]
    weights = [sign * size / total / unit for sign, size, unit in zip(signs, sizes, units, strict=True)]
    weighted = list(zip(members, weights, strict=True))
    pairing = None
    if not pool.unpaired:
        scaled = (pairings[change.old.key].in_units_of(unit) for change, unit in zip(members, units, strict=True))
        pairing = combine([(each, weight * unit) for each, weight, unit in zip(scaled, weights, units, strict=True)])
    if pool.relative:
        # The baseline is put at 1.
        offset = 1 - math.fsum(weight * (change.old.value or 0.0) for change, weight in weighted)
    else:
        # A fraction that runs the other way enters as one minus its value.
        offset = -math.fsum(min(weight, 0) for weight in weights)

    def mean(measures: Sequence[Measure]) -> Measure:
        value = offset + math.fsum(w * (m.value or 0.0) for m, w in zip(measures, weights, strict=True))
        # A task's metrics are measured on the same items, so their errors are taken to add up in full.
        errors: dict[str, float] = defaultdict(float)
        for measure, weight in zip(measures, weights, strict=True):
            errors[measure.task] += abs(weight) * (measure.stderr or 0.0)
        size, stderr = len(pairing.items) if pairing else round(total), math.hypot(*errors.values())
        return Measure(NAME, pool.metric, value, stderr, size, None, higher_is_better, fraction=not pool.relative)

    old, new = mean([change.old for change in members]), mean([change.new for change in members])
    finding = start_finding(old, new)
    finding.name = pool.name
    finding.tolerance = math.fsum(abs(weight) * change.tolerance for change, weight in weighted)
    return measure_change(finding, old, new, pairing)
