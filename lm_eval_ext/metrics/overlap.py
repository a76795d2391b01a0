"""Scores the word overlap between one reply and one gold text, by ROUGE-L or BLEU."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any

# The time that ROUGE-L takes grows with the product of the lengths, so it reads no more of a text than this.
MAX_ROUGE_CHARACTERS = 100_000


def rouge_l(reply: str, gold: str, tokenize: Callable[[str], list[str]] | None = None) -> float:
    """Returns the ROUGE-L F-measure, as `rouge_score` computes it.

    The default tokenizer stems words, and keeps only ASCII letters and digits.
    """
    texts = reply[:MAX_ROUGE_CHARACTERS], gold[:MAX_ROUGE_CHARACTERS]
    reply_words, gold_words = map(tokenize or _stemming_tokenizer().tokenize, texts)
    common = common_length(reply_words, gold_words)
    if not common:
        return 0.0
    precision, recall = common / len(reply_words), common / len(gold_words)
    return 2 * precision * recall / (precision + recall)


def common_length(first: Sequence[str], second: Sequence[str]) -> int:
    """Returns the length of the longest common subsequence.

    The algorithm is bit-parallel: the bits of one integer hold a row of the dynamic-programming table.
    """
    short, long = sorted((first, second), key=len)
    position_masks: dict[str, int] = defaultdict(int)
    for position, word in enumerate(short):
        position_masks[word] |= 1 << position
    row = full = (1 << len(short)) - 1
    for word in long:
        matches = row & position_masks.get(word, 0)
        row = ((row + matches) | (row - matches)) & full
    return len(short) - row.bit_count()


def bleu(reply: str, gold: str, japanese: bool = False, effective_order: bool = False) -> float:
    """Returns sacreBLEU's case-insensitive score for one reply and one gold text, from 0 to 1."""
    # MeCab refuses half a surrogate pair.
    text = reply.encode(errors="replace").decode()
    return _bleu(japanese, effective_order).corpus_score([text], [[gold]]).score / 100


@cache
def _stemming_tokenizer() -> Any:
    from rouge_score.tokenizers import DefaultTokenizer

    tokenizer = DefaultTokenizer(use_stemmer=True)
    tokenizer._stemmer.stem = lru_cache(100_000)(tokenizer._stemmer.stem)
    return tokenizer


@cache
def _bleu(japanese: bool, effective_order: bool) -> Any:
    from sacrebleu.metrics import BLEU

    return BLEU(lowercase=True, force=True, tokenize="ja-mecab" if japanese else "13a", effective_order=effective_order)
