"""Scores rankings by NDCG and retrieval by hit rate. Candidates are numbered from 1."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lm_eval_ext.metrics.lists import first_line, gold_list, integers


def normalised_gain(ranked_gains: Iterable[float], gains: Sequence[float]) -> float:
    """Returns the discounted gain of `ranked_gains` divided by that of the best order, or 0 if all gains are 0."""

    def discounted(order: Iterable[float]) -> float:
        return sum((2**gain - 1) / math.log2(position + 2) for position, gain in enumerate(order))

    best = discounted(sorted(gains, reverse=True))
    return discounted(ranked_gains) / best if best else 0.0


def ndcg(ranking: Sequence[int], gains: Sequence[float]) -> float:
    """Returns the NDCG of a ranking. A repeated or unknown candidate takes up its position and gains nothing."""
    unused_gains = dict(enumerate(gains, 1))
    return min(normalised_gain([unused_gains.pop(candidate, 0) for candidate in ranking], gains), 1.0)


def hit_rate(retrieved: Sequence[int], relevant: Collection[int], k: int = 3) -> float:
    """Returns the share of the relevant candidates that are among the first `k` retrieved."""
    return len(set(retrieved[:k]) & set(relevant)) / len(relevant) if relevant else 0.0


def ndcg_metric(references: Sequence[Any], predictions: Sequence[str]) -> float:
    """Returns a reply's NDCG, as lm-eval's metric `ndcg`. The target holds one gain for each candidate."""
    return ndcg(integers(first_line(predictions[0].lstrip())), [float(gain) for gain in gold_list(references[0])])


def hit_rate_metric(references: Sequence[Any], predictions: Sequence[str], k: int = 3) -> float:
    """Returns a reply's hit rate, as lm-eval's metric `hit_rate`. The target holds the relevant candidates' numbers."""
    return hit_rate(integers(first_line(predictions[0].lstrip())), [int(n) for n in gold_list(references[0])], k)
