"""Precision, recall and F1 of sets."""

from collections.abc import Hashable, Iterable
from typing import TypeAlias

# The numbers of true positives, false positives and false negatives.
Counts: TypeAlias = tuple[int, int, int]
RATIOS = ("precision", "recall", "f1")


def overlap(gold: Iterable[Hashable], predicted: Iterable[Hashable]) -> Counts:
    """Compares the two as sets, and returns the counts."""
    wanted, given = set(gold), set(predicted)
    return len(wanted & given), len(given - wanted), len(wanted - given)


def ratios(counts: Iterable[Counts]) -> dict[str, float]:
    """Returns the precision, recall and F1 of the summed counts. A ratio of 0/0 counts as 0."""
    hits, extra, missed = map(sum, zip((0, 0, 0), *counts, strict=True))
    fractions = ((hits, hits + extra), (hits, hits + missed), (2 * hits, 2 * hits + extra + missed))
    return {name: part / (whole or 1) for name, (part, whole) in zip(RATIOS, fractions, strict=True)}
