"""Compares the outputs of an executed plan with those of the gold plan."""

import warnings
from collections.abc import Callable, Sequence
from itertools import zip_longest
from statistics import fmean
from typing import Any, TypeAlias

from PIL.Image import Image

from lm_eval_ext.benchmarks.mnms.execution.folders import StoredResults
from lm_eval_ext.benchmarks.mnms.scoring.boxes import average_precision
from lm_eval_ext.benchmarks.mnms.tools import TOOLS
from lm_eval_ext.errors import InputError

Compare: TypeAlias = Callable[[Image, Image], float]

KEYS = sorted({key for tool in TOOLS.values() for key in tool.outputs})


def gold_keys(gold: StoredResults) -> list[str]:
    return [key for key in KEYS if gold.values(key)]


def key_scores(gold: StoredResults, predicted: StoredResults | None, similarity: Compare) -> dict[str, float]:
    """Returns a score for each kind of output that the gold plan has. A kind that the prediction lacks scores 0."""
    return {
        key: _score(key, gold, predicted, similarity) if predicted and predicted.values(key) else 0.0
        for key in gold_keys(gold)
    }


def _score(key: str, gold: StoredResults, predicted: StoredResults, similarity: Compare) -> float:
    wanted, given = gold.values(key), predicted.values(key)
    if key == "text":
        return bleu(*(" ".join(map(str, texts)).lower().split() for texts in (wanted, given)))
    if key == "image":
        pairs = zip_longest(wanted, given[: len(wanted)])
        return fmean(_image_score(gold, one, predicted.image(other), similarity) for one, other in pairs)
    if key in ("object", "objects"):
        return max(float(wanted[0] == given[0]), average_precision(wanted[0], given[0]))
    return float(str(wanted) == str(given))


def _image_score(gold: StoredResults, path: Any, predicted: Image | None, similarity: Compare) -> float:
    if (image := gold.image(path)) is None:
        raise InputError(f"The gold image {path} is missing from {gold.folder}. Restore the gold results.")
    return similarity(image, predicted) if predicted else 0.0


def bleu(reference: Sequence[str], candidate: Sequence[str]) -> float:
    """Returns unsmoothed sentence BLEU, with n-grams up to 4 words or the candidate's length."""
    if reference == candidate or not candidate:
        return float(reference == candidate)
    from nltk.translate.bleu_score import sentence_bleu

    order = min(len(candidate), 4)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # It advises smoothing for every order without a match.
        return float(sentence_bleu([reference], candidate, weights=[1 / order] * order))
