"""Guesses at a reply's next tokens, copied from where its last tokens occurred before. They never change a reply."""

from functools import lru_cache

import numpy as np

from lm_eval_ext.models.engine.prompt import KEY_BYTES_PER_TOKEN
from lm_eval_ext.models.engine.sequence import Sequence

# By the length of a match, longest first: about how often the token after it is repeated too.
ACCEPTANCE_RATES = {8: 0.9, 4: 0.68, 3: 0.58, 2: 0.45, 1: 0.22}
MAX_DRAFT_TOKENS = 15
MAX_NGRAMS = 100_000


class NgramProposer:
    """Looks in a job's own tokens, and in the other replies of its call, which tend to be worded alike."""

    def __init__(self) -> None:
        self._ngrams: dict[bytes, tuple[Sequence, int]] = {}

    def record(self, seq: Sequence) -> None:
        """The job is about to gain a token."""
        if len(self._ngrams) > MAX_NGRAMS:
            self._ngrams.clear()
        for length in ACCEPTANCE_RATES:
            ngram = seq.key[-length * KEY_BYTES_PER_TOKEN :]
            # The earliest has the most tokens after it.
            self._ngrams.setdefault(ngram, (seq, len(seq.tokens)))

    def propose(self, seq: Sequence, limit: int, min_acceptance: float) -> np.ndarray:
        """As many tokens as have a chance of `worthwhile` or more to be right."""
        for length in ACCEPTANCE_RATES:
            ngram = seq.key[-length * KEY_BYTES_PER_TOKEN :]
            found = seq.key.rfind(ngram, 0, -KEY_BYTES_PER_TOKEN)
            count = min(_draft_length(length, min_acceptance), limit)
            if found >= 0 and found % KEY_BYTES_PER_TOKEN == 0:
                # A match near the end is a loop, which goes round again.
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
