"""CIDEr-D, BLEU and ROUGE-L as the COCO caption toolkit defines them, on raw strings as upstream feeds it."""

import math
import shutil
from collections import Counter
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any, TypeAlias

from lm_eval_ext.errors import InputError, require
from lm_eval_ext.metrics.overlap import MAX_ROUGE_CHARACTERS, common_length

# A caption and its references.
Pair: TypeAlias = tuple[str, Sequence[str]]
Grams: TypeAlias = list[Counter[tuple[str, ...]]]

ORDERS = 4
LENGTH_SIGMA = 6
RECALL_WEIGHT = 1.2
# The toolkit's guards against division by zero, which show in the ninth decimal.
TINY, SMALL = 1e-15, 1e-9


def _grams(text: str) -> Grams:
    words = text.split()
    return [Counter(zip(*(words[start:] for start in range(n)), strict=False)) for n in range(1, ORDERS + 1)]


def cider(pairs: Sequence[Pair]) -> list[float]:
    """Returns each caption's CIDEr-D. N-grams weigh by their rarity in all references, so each score depends on all."""
    grams = cache(_grams)
    frequency = Counter(
        gram for _, references in pairs for gram in {g for text in references for order in grams(text) for g in order}
    )
    rarity = {gram: math.log(len(pairs) / count) for gram, count in frequency.items()}
    unseen = math.log(len(pairs))

    @cache
    def vectors(text: str) -> list[tuple[dict[tuple[str, ...], float], float]]:
        weighted = ({gram: count * rarity.get(gram, unseen) for gram, count in order.items()} for order in grams(text))
        return [(vector, math.hypot(*vector.values())) for vector in weighted]

    def similarity(caption: str, reference: str) -> float:
        cosines = [
            sum(min(weight, theirs[gram]) * theirs[gram] for gram, weight in ours.items() if gram in theirs)
            / (our_norm * their_norm or 1)
            for (ours, our_norm), (theirs, their_norm) in zip(vectors(caption), vectors(reference), strict=True)
        ]
        # The toolkit measures length in bigrams.
        gap = grams(caption)[1].total() - grams(reference)[1].total()
        return fmean(cosines) * math.exp(-(gap**2) / (2 * LENGTH_SIGMA**2))

    return [10 * fmean(similarity(caption, reference) for reference in references) for caption, references in pairs]


def bleu(pairs: Sequence[Pair]) -> list[float]:
    """Returns corpus BLEU-1 to BLEU-4."""
    matched, guessed = [0] * ORDERS, [0] * ORDERS
    reference_length = 0
    for caption, references in pairs:
        ours, theirs = _grams(caption), [_grams(text) for text in references]
        reference_length += min((abs(grams[0].total() - ours[0].total()), grams[0].total()) for grams in theirs)[1]
        for n, order in enumerate(ours):
            matched[n] += sum(min(count, max(grams[n][gram] for grams in theirs)) for gram, count in order.items())
            guessed[n] += order.total()
    brevity = math.exp(min(0, 1 - (reference_length + SMALL) / (guessed[0] + TINY)))
    precisions = [(hits + TINY) / (total + SMALL) for hits, total in zip(matched, guessed, strict=True)]
    return [brevity * math.prod(precisions[:n]) ** (1 / n) for n in range(1, ORDERS + 1)]


def rouge_l(caption: str, references: Sequence[str]) -> float:
    """Returns ROUGE-L from the best precision and the best recall, which may come from different references."""
    ours, *others = (text[:MAX_ROUGE_CHARACTERS].split(" ") for text in (caption, *references))
    common = [common_length(ours, theirs) for theirs in others]
    precision = max(common) / len(ours)
    recall = max(length / len(theirs) for length, theirs in zip(common, others, strict=True))
    return (1 + RECALL_WEIGHT**2) * precision * recall / (recall + RECALL_WEIGHT**2 * precision or 1)


def require_meteor() -> None:
    require("pycocoevalcap", "meteor", "METEOR")
    if shutil.which("java") is None:
        raise InputError("METEOR needs `java` on the PATH. Install a Java runtime, or leave the option `meteor` off.")


@cache
def _meteor_process() -> Any:
    """Returns the one METEOR process that all datasets share, since Java takes seconds to load its tables."""
    require_meteor()
    from pycocoevalcap.meteor.meteor import Meteor

    return Meteor()


def meteor(pairs: Sequence[Pair]) -> float:
    def line(text: str) -> str:
        """Makes a text safe for METEOR, which reads lines whose fields are separated by three bars."""
        return " ".join(text.replace("|||", " ").encode(errors="replace").decode().split())

    references = {index: [line(text) for text in texts] for index, (_, texts) in enumerate(pairs)}
    captions = {index: [line(caption)] for index, (caption, _) in enumerate(pairs)}
    return _meteor_process().compute_score(references, captions)[0]
