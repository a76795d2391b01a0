"""Narrows two runs to the items that both have, as when they ran with different values of `--limit`."""

from collections.abc import Container, Mapping
from typing import TypeVar

import msgspec

from lm_eval_ext.analysis.aggregations import aggregate
from lm_eval_ext.analysis.group_weights import same_weights
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot
from lm_eval_ext.analysis.other_tasks import finite
from lm_eval_ext.analysis.snapshot import weighted_sum
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.statistics import estimate

T = TypeVar("T")


def on_shared_items(first: Snapshot, second: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Returns both snapshots with only the measures that can be put on the same items, and with those items' values."""
    others = second.by_key()
    kept: tuple[dict[MeasureKey, Measure], dict[MeasureKey, Measure]] = ({}, {})
    for one in first.measures:
        other = others.get(one.key)
        if other is None:
            continue
        if one.members and other.members:
            # A group that weighs its tasks by size has the right weights in the smaller run.
            weights = min(one, other, key=lambda measure: measure.size).members
            shared = {
                name: weight
                for name, weight in weights.items()
                if name in one.members and name in other.members and (name, one.metric) in kept[0]
            }
            unchanged = same_weights(one, other) and one.size == other.size and shared == weights
            unchanged = unchanged and all(kept[1][name, one.metric] is others[name, one.metric] for name in shared)
            # The shared members take over the others' weight. The sum is below 1 where a missing task counts as 0.
            scale = sum(weights.values()) / (sum(shared.values()) or 1)
            shared = {name: weight * scale for name, weight in shared.items()}
            sides = zip((one, other), kept, strict=True)
            pair = [one, other] if unchanged else [_with_members(m, shared, done) for m, done in sides if shared]
        elif one.ids and other.ids and one.ids != other.ids:
            ids = set(one.ids) & set(other.ids)
            pair = [_with_items(measure, ids) for measure in (one, other) if ids]
        else:
            pair = [one, other] if one.size == other.size or not (one.size and other.size) else []
        for done, measure in zip(kept, pair, strict=False):
            done[measure.key] = measure
    return (
        msgspec.structs.replace(first, measures=list(kept[0].values())),
        msgspec.structs.replace(second, measures=list(kept[1].values())),
    )


def _with_members(total: Measure, weights: Mapping[str, float], measures: Mapping[MeasureKey, Measure]) -> Measure:
    return weighted_sum(total.name, [(measures[name, total.metric], weight) for name, weight in weights.items()])


def _with_items(measure: Measure, ids: Container[str]) -> Measure:
    positions = [position for position, each in enumerate(measure.ids) if each in ids]

    def kept(values: list[T]) -> list[T]:
        return [values[position] for position in positions] if values else []

    narrowed = msgspec.structs.replace(
        measure,
        ids=kept(measure.ids),
        items=kept(measure.items),
        counts=kept(measure.counts),
        columns=[kept(column) for column in measure.columns],
    )
    if narrowed.counts:
        pairs = zip(narrowed.ids, narrowed.counts, strict=True)
        value = estimate(Verdict(each, 0.0, counts=labels) for each, labels in pairs).value
    else:
        value = aggregate(str(measure.aggregation), narrowed.columns)
    return msgspec.structs.replace(
        narrowed, value=finite(value), stderr=None, size=len(set(narrowed.items or narrowed.ids))
    )
