"""Scores lists of named entities by micro-averaged F1."""

from collections.abc import Iterable, Sequence
from typing import Any

from lm_eval_ext.metrics.lists import first_line, gold_list

# The counts are true positives, false positives and false negatives, in that order.
Counts = tuple[int, int, int]


def entities(text: str) -> list[str]:
    """Returns the comma-separated entities on the first line of a reply, in lower case."""
    return [piece.lower().strip(" ") for piece in first_line(text).strip(" ").split(",") if piece]


def entity_counts(found: Sequence[str], gold: Sequence[str]) -> Counts:
    """Returns the counts for one reply. A repeated entity is a true positive once, and a false positive after that."""
    right = len(set(found) & set(gold))
    return right, len(found) - right, len(gold) - right


def pooled_f1(counts: Iterable[Sequence[int]]) -> float:
    """Returns the F1 of all items' counts added together."""
    right, extra, missed = map(sum, zip((0, 0, 0), *counts, strict=True))
    return 2 * right / (2 * right + extra + missed) if right else 0.0


def entity_f1_metric(references: Sequence[Any], predictions: Sequence[str]) -> Counts:
    """Returns one item's counts for `pooled_f1` to aggregate. lm-eval calls this as the metric `entity_f1`."""
    gold = dict.fromkeys(str(entity).lower().strip() for entity in gold_list(references[0]))
    return entity_counts(entities(predictions[0].lstrip()), [entity for entity in gold if entity])
