"""Speculative decoding by n-gram lookup: draft tokens are copied from where a reply's last tokens occurred before."""

from functools import lru_cache

import numpy as np

from lm_eval_ext.models.engine.prompt import KEY_BYTES_PER_TOKEN
from lm_eval_ext.models.engine.sequence import Sequence

# For each length of a matching n-gram, longest first, this estimates how often the token after it matches too.
ACCEPTANCE_RATES = {8: 0.9, 4: 0.68, 3: 0.58, 2: 0.45, 1: 0.22}
MAX_DRAFT_TOKENS = 15
MAX_NGRAMS = 100_000


class NgramProposer:
    """Looks for drafts in a sequence's own tokens, and in its call's other replies, which are often worded alike."""

    def __init__(self) -> None:
        self._ngrams: dict[bytes, tuple[Sequence, int]] = {}

    def record(self, seq: Sequence) -> None:
        """Indexes the n-grams at the end of a sequence. Call it just before the sequence gains a token."""
        if len(self._ngrams) > MAX_NGRAMS:
            self._ngrams.clear()
        for length in ACCEPTANCE_RATES:
            ngram = seq.key[-length * KEY_BYTES_PER_TOKEN :]
            # The earliest occurrence is kept, because it has the most tokens after it.
            self._ngrams.setdefault(ngram, (seq, len(seq.tokens)))

    def propose(self, seq: Sequence, limit: int, min_acceptance: float) -> np.ndarray:
        """Returns up to `limit` draft tokens, each with a chance of at least `min_acceptance` to be accepted."""
        for length in ACCEPTANCE_RATES:
            ngram = seq.key[-length * KEY_BYTES_PER_TOKEN :]
            found = seq.key.rfind(ngram, 0, -KEY_BYTES_PER_TOKEN)
            count = min(_draft_length(length, min_acceptance), limit)
            if found >= 0 and found % KEY_BYTES_PER_TOKEN == 0:
                # A match near the end means that the reply repeats itself, so the draft repeats too.
                return np.resize(seq.tokens[found // KEY_BYTES_PER_TOKEN + length :][:count], count)
            if ngram in self._ngrams:
                other, start = self._ngrams[ngram]
                return other.tokens[start : start + count]
        return seq.tokens[:0]


@lru_cache(4096)
def _draft_length(matched: int, min_acceptance: float) -> int:
    chance = 1.0
    for count in range(MAX_DRAFT_TOKENS):
        chance *= next(share for length, share in ACCEPTANCE_RATES.items() if length <= matched + count)
        if chance < min_acceptance:
            return count
    return MAX_DRAFT_TOKENS
