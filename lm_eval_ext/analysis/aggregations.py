"""Rewrites lm-eval's aggregations as functions of per-item statistics that are summed over the corpus.

In that form a corpus metric such as BLEU can be compared item by item, as a plain mean can.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

StatisticRows = Sequence[Sequence[float]]
SACREBLEU = ("bleu", "chrf", "chrf++", "ter")


@cache
def _sacrebleu(name: str) -> Any:
    from sacrebleu.metrics import BLEU, CHRF, TER

    constructors: dict[str, Any] = {"bleu": BLEU, "chrf": CHRF, "chrf++": partial(CHRF, word_order=2), "ter": TER}
    return constructors[name]()


def _sacrebleu_from_sums(name: str, sums: np.ndarray, count: int) -> float:
    """Returns the named sacreBLEU score of a corpus, given its summed statistics."""
    if name == "bleu":
        # sacreBLEU rounds the two lengths, which would break the gradient. Only their ratio counts.
        sums = np.concatenate([sums[:2] * 1e12, sums[2:]])
    # This method and `_extract_corpus_statistics` are private, but sacreBLEU's own paired tests are built on them.
    return _sacrebleu(name)._compute_score_from_stats(sums.tolist()).score


def _sacrebleu_rows(name: str, values: Sequence[Any]) -> StatisticRows:
    golds = [[gold] if isinstance(gold, str) else gold for gold, _ in values]
    replies = [reply if isinstance(reply, str) else reply[0] for _, reply in values]
    return _sacrebleu(name)._extract_corpus_statistics(replies, list(zip(*golds, strict=False)))


def _matthews_from_sums(sums: np.ndarray, count: int) -> float:
    golds, predictions = sums[1::2], sums[2::2]
    variance_product = (golds.sum() ** 2 - golds @ golds) * (predictions.sum() ** 2 - predictions @ predictions)
    return (sums[0] * count - golds @ predictions) / math.sqrt(variance_product) if variance_product > 0 else 0.0


def _matthews_rows(values: Sequence[Any]) -> StatisticRows:
    """Returns a row per item: whether it is right, then for each label whether gold and prediction have that label."""
    labels = range(min(int(max(map(max, values))) + 1, 1000))
    return [
        [gold == prediction, *(x == label for label in labels for x in (gold, prediction))]
        for gold, prediction in values
    ]


def _brier_rows(values: Sequence[Any]) -> StatisticRows:
    # The log holds each array of probabilities as NumPy prints it.
    logged = [
        (gold, probabilities.strip("[]").split() if isinstance(probabilities, str) else probabilities)
        for gold, probabilities in values
    ]
    return [
        [sum((float(probability) - (n == gold)) ** 2 for n, probability in enumerate(probabilities))]
        for gold, probabilities in logged
    ]


def _nanmean_rows(values: Sequence[Any]) -> StatisticRows:
    """Returns `[value, 1]` for each item, or `[0, 0]` where its value is missing."""
    return [[0, 0] if value is None or math.isnan(value) else [value, 1] for value in values]


# Each function computes a metric from the sum of each statistic and the number of items. Baselines store these names.
AGGREGATIONS: dict[str, Callable[[np.ndarray, int], float]] = {
    "mean": lambda sums, count: sums[0] / count,
    "ratio": lambda sums, count: sums[0] / sums[1],
    "perplexity": lambda sums, count: np.exp(-sums[0] / count),
    "weighted_perplexity": lambda sums, count: np.exp(-sums[0] / sums[1]),
    "bits_per_byte": lambda sums, count: -sums[0] / sums[1] / math.log(2),
    "f1": lambda sums, count: 2 * sums[0] / sums[1] if sums[1] else 0.0,
    "matthews_corrcoef": _matthews_from_sums,
    **{name: partial(_sacrebleu_from_sums, name) for name in SACREBLEU},
}

# For each aggregation that lm-eval names, these are the candidates to try in order: a name in `AGGREGATIONS`, and a
# function that turns the logged values into a row of statistics per item.
_CANDIDATES: dict[str, list[tuple[str, Callable[[Sequence[Any]], StatisticRows]]]] = {
    "mean": [("mean", lambda values: [[value] for value in values]), ("ratio", _nanmean_rows)],
    "nanmean": [("ratio", _nanmean_rows)],
    "median": [],
    "perplexity": [("perplexity", lambda values: [[value] for value in values])],
    "weighted_perplexity": [("weighted_perplexity", list)],
    "bits_per_byte": [("bits_per_byte", list)],
    "f1": [
        (
            "f1",
            lambda values: [[gold == prediction == 1, (gold == 1) + (prediction == 1)] for gold, prediction in values],
        )
    ],
    "matthews_corrcoef": [("matthews_corrcoef", _matthews_rows)],
    "brier_score": [("mean", _brier_rows)],
    **{name: [(name, partial(_sacrebleu_rows, name))] for name in SACREBLEU},
}
_DEFAULT_AGGREGATIONS = {
    "word_perplexity": "weighted_perplexity",
    "byte_perplexity": "weighted_perplexity",
    "mcc": "matthews_corrcoef",
}


def _candidates(metric: str, declared: Any) -> Iterator[tuple[str, Callable[[Sequence[Any]], StatisticRows]]]:
    """Yields the aggregations that may have produced a metric, each with its converter of logged values."""
    if isinstance(declared, str) and declared in _CANDIDATES:
        yield from _CANDIDATES[declared]
        return
    # The task declares no aggregation, or its own function, which is often a standard one under another name.
    yield from _CANDIDATES.get(_DEFAULT_AGGREGATIONS.get(metric, metric), [])
    yield from _CANDIDATES["mean"]
    yield "ratio", lambda values: [[sum(value), len(value)] for value in values]


def item_statistics(
    metric: str, declared: Any, values: Sequence[Any], reported: float
) -> tuple[str, np.ndarray] | None:
    """Returns a name in `AGGREGATIONS` and the per-item statistics from which it computes the reported value.

    The array has one entry per statistic, each holding that statistic for every item. The result is None if no known
    aggregation reproduces the value that lm-eval reported.
    """
    for name, to_rows in _candidates(metric, declared):
        try:
            columns = np.array(to_rows(values), dtype=float).T
            if columns.ndim == 2 and np.isfinite(columns).all() and agrees(aggregate(name, columns), reported):
                return name, columns
        except (ArithmeticError, AttributeError, IndexError, KeyError, TypeError, ValueError):
            # The logged values do not have the shape that this candidate needs.
            continue
    return None


def agrees(computed: float, reported: float) -> bool:
    """Returns whether two values are equal apart from rounding."""
    return math.isclose(computed, reported, rel_tol=1e-6, abs_tol=1e-9)


def aggregate(name: str, columns: StatisticRows | np.ndarray) -> float:
    """Returns the metric that the named aggregation computes from per-item statistics."""
    with np.errstate(all="ignore"):
        return float(AGGREGATIONS[name](np.sum(columns, axis=1, dtype=float), len(columns[0])))


def gradient(name: str, columns: np.ndarray) -> np.ndarray:
    """Returns the derivative of the metric with respect to the sum of each statistic."""
    sums, count = columns.sum(axis=1), columns.shape[1]
    if name == "mean":
        return np.array([1 / count])
    slopes = np.zeros(len(sums))
    # All-zero columns are skipped: no item contributes to them, and smoothed metrics are discontinuous at zero.
    for column in np.flatnonzero(columns.any(axis=1)):
        step = np.zeros(len(sums))
        step[column] = 1e-6 * np.abs(columns[column]).sum()
        slopes[column] = (AGGREGATIONS[name](sums + step, count) - AGGREGATIONS[name](sums - step, count)) / (
            2 * step[column]
        )
    return slopes
