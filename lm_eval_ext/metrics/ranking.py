"""NDCG and hit rate, over candidates numbered from 1."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lm_eval_ext.metrics.lists import first_line, gold_list, integers


def normalised_gain(ranked_gains: Iterable[float], gains: Sequence[float]) -> float:
    """Discounted gain in the given order over that of the best order. 0 where nothing has any gain."""

    def discounted(order: Iterable[float]) -> float:
        return sum((2**gain - 1) / math.log2(position + 2) for position, gain in enumerate(order))

    best = discounted(sorted(gains, reverse=True))
    return discounted(ranked_gains) / best if best else 0.0


def ndcg(ranking: Sequence[int], gains: Sequence[float]) -> float:
    """A repeated or unknown candidate takes up its place and gains nothing."""
    unused_gains = dict(enumerate(gains, 1))
    return min(normalised_gain([unused_gains.pop(candidate, 0) for candidate in ranking], gains), 1.0)


def hit_rate(retrieved: Sequence[int], relevant: Collection[int], k: int = 3) -> float:
    return len(set(retrieved[:k]) & set(relevant)) / len(relevant) if relevant else 0.0


def ndcg_metric(references: Sequence[Any], predictions: Sequence[str]) -> float:
    """lm-eval's `ndcg`. The target holds one gain for each candidate."""
    return ndcg(integers(first_line(predictions[0].lstrip())), [float(gain) for gain in gold_list(references[0])])


def hit_rate_metric(references: Sequence[Any], predictions: Sequence[str], k: int = 3) -> float:
    """lm-eval's `hit_rate`. The target holds the numbers of the relevant candidates."""
    return hit_rate(integers(first_line(predictions[0].lstrip())), [int(n) for n in gold_list(references[0])], k)
