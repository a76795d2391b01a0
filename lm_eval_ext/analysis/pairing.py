"""Pairs the items of two runs, and splits the difference between their scores into a contribution from each item."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from lm_eval_ext.analysis.aggregations import gradient
from lm_eval_ext.analysis.group_weights import same_weights
from lm_eval_ext.analysis.measures import Measure, MeasureKey, Snapshot
from lm_eval_ext.analysis.significance import Significance, paired, unpaired
from lm_eval_ext.api import Verdict
from lm_eval_ext.results.statistics import estimate

T = TypeVar("T")
# A change in an item's score below this is rounding error, and counts as no change.
ROUNDING = 1e-9


@dataclass(frozen=True)
class Pairing:
    """Each item's contribution to the difference in one measure. The copies of an item are added into one entry."""

    items: list[str]
    # This names each item's data set. Tasks that ask the same questions in another form share their items.
    data: list[str]
    # This is what each item adds to the difference, to first order, at the midpoint of the two runs. Swapping the
    # item's two results changes only the sign.
    changes: np.ndarray
    # This is each item's influence on the new score minus its influence on the old one. The squares sum to the variance
    # of the difference.
    errors: np.ndarray
    flip_effect: float

    def in_units_of(self, unit: float) -> "Pairing":
        return replace(
            self, changes=self.changes / unit, errors=self.errors / unit, flip_effect=self.flip_effect / unit
        )

    def items_moving(self, sign: int) -> list[str]:
        """Returns the items that moved the score in the direction of `sign`, starting with those that moved it most."""
        order = np.argsort(-sign * self.changes, kind="stable")[: np.count_nonzero(sign * self.changes > 0)]
        return [self.items[index] for index in order.tolist()]


def pair_all(before: Snapshot, after: Snapshot) -> dict[MeasureKey, Pairing]:
    """Returns a pairing for each measure that both runs have on the same items."""
    new_measures, pairings = after.by_key(), {}
    for old in before.measures:
        new = new_measures.get(old.key)
        if new is None or old.value is None or new.value is None:
            continue
        if old.ids and (old.ids, old.items, old.aggregation) == (new.ids, new.items, new.aggregation):
            pairings[old.key] = _pair(old, new, str(before.conditions.get(old.task, {}).get("data", old.task)))
        elif old.members and same_weights(old, new) and all((name, old.metric) in pairings for name in old.members):
            pairings[old.key] = combine([(pairings[name, old.metric], weight) for name, weight in old.members.items()])
    return pairings


def significance_of(old: Measure, new: Measure, pairing: Pairing | None) -> Significance | None:
    """Returns the significance of a measure's change, or None if there is neither a pairing nor standard errors."""
    if old.value is None or new.value is None:
        return None
    fraction = old.fraction and new.fraction
    if pairing:
        significance = paired(new.value - old.value, pairing.changes, pairing.errors, pairing.flip_effect)
    elif old.stderr is not None and new.stderr is not None and old.size:
        size = min(old.size, new.size or old.size)
        significance = unpaired((old.value, old.stderr), (new.value, new.stderr), size, fraction)
    else:
        return None
    return (
        replace(significance, low=max(significance.low, -1.0), high=min(significance.high, 1.0))
        if fraction
        else significance
    )


def _pair(old: Measure, new: Measure, data: str) -> Pairing:
    items, indices = _distinct(old.items) if old.items else (old.ids, None)
    if old.counts:
        changes, errors = _effects_from_counts(old, new)
    else:
        changes, errors = (
            shares if indices is None else np.bincount(indices, shares) for shares in _effects_from_columns(old, new)
        )
        errors = errors * math.sqrt(len(items) / max(len(items) - 1, 1))
    changes = _drop_rounding_error(changes)
    flip_effect = 1 / len(items) if old.fraction and new.fraction else float(np.abs(changes).max())
    # A single item gives no estimate of the variance, so its whole change counts as error.
    return Pairing(items, [data] * len(items), changes, errors if len(items) > 1 else changes, flip_effect)


def _effects_from_columns(old: Measure, new: Measure) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `changes` and `errors` of a `Pairing`, one per id, for a metric over summed statistics."""
    # A label that only one run predicts gives that run more columns, so the other run is padded with zeros.
    width, name = max(len(old.columns), len(new.columns)), str(old.aggregation)
    before, after = (np.pad(np.array(m.columns, float), ((0, width - len(m.columns)), (0, 0))) for m in (old, new))

    def influence(columns: np.ndarray) -> np.ndarray:
        shares = gradient(name, columns) @ columns
        return shares - shares.mean()

    return gradient(name, (before + after) / 2) @ (after - before), influence(after) - influence(before)


def _effects_from_counts(old: Measure, new: Measure) -> tuple[np.ndarray, np.ndarray]:
    """Returns the `changes` and `errors` of a `Pairing`, one per item, for pooled F1."""
    before, after = (
        [Verdict(side + item, 0.0, counts=counts) for item, counts in zip(m.items or m.ids, m.counts, strict=True)]
        for side, m in (("a", old), ("b", new))
    )
    halfway = np.array(list(estimate(before + after).influence.values())).reshape(2, -1)
    separate = np.array([list(estimate(verdicts).influence.values()) for verdicts in (before, after)])
    # Both runs together have twice the items, so each has half the influence.
    return 2 * (halfway[1] - halfway[0]), separate[1] - separate[0]


def _drop_rounding_error(changes: np.ndarray) -> np.ndarray:
    """Returns the changes with zeros where an item's copies cancel and leave only rounding error."""
    return np.where(np.abs(changes) * len(changes) < ROUNDING, 0.0, changes)


def _distinct(items: Iterable[T]) -> tuple[list[T], list[int]]:
    """Returns the distinct items in order of first appearance, and the index in that list of each occurrence."""
    seen: dict[T, int] = {}
    indices = [seen.setdefault(item, len(seen)) for item in items]
    return list(seen), indices


def combine(members: Sequence[tuple[Pairing, float]]) -> Pairing:
    """Returns the pairing of a weighted sum, given each member's pairing and weight."""
    items, indices = _distinct(item for pairing, _ in members for item in zip(pairing.items, pairing.data, strict=True))
    return Pairing(
        [item for item, _ in items],
        [data for _, data in items],
        _drop_rounding_error(
            np.bincount(indices, np.concatenate([weight * pairing.changes for pairing, weight in members]))
        ),
        np.bincount(indices, np.concatenate([weight * pairing.errors for pairing, weight in members])),
        sum(weight**2 * pairing.flip_effect for pairing, weight in members) / sum(abs(weight) for _, weight in members),
    )
