"""The metrics that need no judge."""

import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from lm_eval_ext.metrics.embedding import ENGLISH, MULTILINGUAL, similarities
from lm_eval_ext.metrics.overlap import rouge_l
from lm_eval_ext.sources.hub import store_model

EMBEDDERS = {"multilingual": MULTILINGUAL, "english": ENGLISH}

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
# `\w` leaves out combining marks, such as the vowel signs of Indian scripts.
_MARKS = "".join(chr(code) for code in range(0x300, 0x2000) if unicodedata.category(chr(code)).startswith("M"))
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}_])[\w{_MARKS}])+")


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def exact_match(answer: str, reference: str) -> float:
    """Returns 1 if the texts differ only in letter case, spacing or a closing full stop. So -5 does not match 5."""
    return float(re.sub(r"[.。]$", "", _folded(answer)) == re.sub(r"[.。]$", "", _folded(reference)))


def word_overlap(answer: str, reference: str) -> float:
    """Returns the F1 of ROUGE-L, without stemming, in any script."""
    return rouge_l(answer, reference, _words) if _words(reference) else exact_match(answer, reference)


def _words(text: str) -> list[str]:
    return _WORD.findall(_folded(text))


def embedding_similarity(answers: Sequence[str], references: Sequence[str], embedder: Path) -> list[float]:
    """Returns the cosine of each answer and its reference, clipped to 0 to 1. An empty answer gets 0."""
    cosines = similarities(answers, [[reference] for reference in references], embedder)
    return [min(max(cosine, 0.0), 1.0) if answer else 0.0 for answer, cosine in zip(answers, cosines, strict=True)]


def store_embedders(folder: Path) -> None:
    """Stores both embedding models in the folder, for use without a network."""
    for model in EMBEDDERS.values():
        store_model(model, folder)
