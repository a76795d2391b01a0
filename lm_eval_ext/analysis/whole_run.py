"""Pools the items of all tasks, so that small changes everywhere add up."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from lm_eval_ext.analysis.findings import Tested, measure_change, start_finding
from lm_eval_ext.analysis.measures import Measure, MeasureKey
from lm_eval_ext.analysis.pairing import Pairing, combine
from lm_eval_ext.analysis.secondary_measures import GATED_BY_DEFAULT

NAME = "whole run"


class TaskChange(NamedTuple):
    """One metric of one task, in both runs."""

    old: Measure
    new: Measure
    tolerance: float = 0.0


def pool_tasks(changes: Sequence[TaskChange], pairings: Mapping[MeasureKey, Pairing]) -> list[Tested]:
    """Returns a finding on all tasks' scores, and one on each kind of lost reply, where several tasks have them.

    Only metrics between 0 and 1 are pooled, since only they share a unit. Tasks without paired items are pooled apart,
    so that their larger errors do not hide a change in the others.
    """
    pools = defaultdict(list)
    for change in changes:
        old, new, paired = change.old, change.new, change.old.key in pairings
        has_errors = old.size and (paired or None not in (old.stderr, new.stderr))
        poolable = old.fraction and new.fraction and old.higher_is_better is not None and has_errors
        if poolable and (not old.secondary or old.metric in GATED_BY_DEFAULT):
            pools[not paired, old.metric if old.secondary else "score"].append(change)
    return [
        tested
        for (unpaired, metric), pool in sorted(pools.items(), key=lambda entry: entry[0][0])
        if len({change.old.task for change in pool}) > 1
        and (tested := _pooled(metric, pool, None if unpaired else pairings))
    ]


def _pooled(metric: str, pool: Sequence[TaskChange], pairings: Mapping[MeasureKey, Pairing] | None) -> Tested | None:
    """Returns the change in the mean over all items. A task's metrics share its weight."""
    higher_is_better = metric == "score"
    metrics_per_task = Counter(change.old.task for change in pool)
    sizes = [change.old.size / metrics_per_task[change.old.task] for change in pool]
    total = sum(sizes)
    # A metric that runs the other way enters as one minus its value.
    weights = [
        size / total * (1 if change.old.higher_is_better == higher_is_better else -1)
        for size, change in zip(sizes, pool, strict=True)
    ]
    pairing = combine([(pairings[c.old.key], w) for c, w in zip(pool, weights, strict=True)]) if pairings else None

    def mean(measures: Sequence[Measure]) -> Measure:
        value = math.fsum(w * (m.value or 0.0) - min(w, 0) for m, w in zip(measures, weights, strict=True))
        # A task's metrics are measured on the same items, so their errors are taken to add up in full.
        errors: dict[str, float] = defaultdict(float)
        for measure, weight in zip(measures, weights, strict=True):
            errors[measure.task] += abs(weight) * (measure.stderr or 0.0)
        size = len(pairing.items) if pairing else round(total)
        part = "unpaired tasks" if not pairing and metric == "score" else None
        return Measure(NAME, metric, value, math.hypot(*errors.values()), size, part, higher_is_better, fraction=True)

    old, new = mean([change.old for change in pool]), mean([change.new for change in pool])
    finding = start_finding(old, new)
    finding.name = NAME if old.part is None else f"{NAME} ({old.part})"
    finding.tolerance = math.fsum(abs(weight) * change.tolerance for change, weight in zip(pool, weights, strict=True))
    return measure_change(finding, old, new, pairing)
