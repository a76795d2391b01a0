"""Guesses at a reply's next tokens, copied from where its last tokens occurred before. They never change a reply."""

from functools import lru_cache

import numpy as np

from lm_eval_ext.models.engine.job import Job
from lm_eval_ext.models.engine.prompt import WIDTH

# By the length of a match, longest first: about how often the token after it is repeated too.
CHANCES = {8: 0.9, 4: 0.68, 3: 0.58, 2: 0.45, 1: 0.22}
LONGEST = 15
MOST_REMEMBERED = 100_000


class Drafts:
    """Looks in a job's own tokens, and in the other replies of its call, which tend to be worded alike."""

    def __init__(self) -> None:
        self._seen: dict[bytes, tuple[Job, int]] = {}

    def note(self, job: Job) -> None:
        """The job is about to gain a token."""
        if len(self._seen) > MOST_REMEMBERED:
            self._seen.clear()
        for length in CHANCES:
            ending = job.key[-length * WIDTH :]
            # The earliest has the most tokens after it.
            self._seen.setdefault(ending, (job, len(job.tokens)))

    def guess(self, job: Job, limit: int, worthwhile: float) -> np.ndarray:
        """As many tokens as have a chance of `worthwhile` or more to be right."""
        for length in CHANCES:
            ending = job.key[-length * WIDTH :]
            found = job.key.rfind(ending, 0, -WIDTH)
            count = min(_count(length, worthwhile), limit)
            if found >= 0 and found % WIDTH == 0:
                # A match near the end is a loop, which goes round again.
                return np.resize(job.tokens[found // WIDTH + length :][:count], count)
            if ending in self._seen:
                other, start = self._seen[ending]
                return other.tokens[start : start + count]
        return job.tokens[:0]


@lru_cache(4096)
def _count(matched: int, worthwhile: float) -> int:
    chance = 1.0
    for count in range(LONGEST):
        chance *= next(share for length, share in CHANCES.items() if length <= matched + count)
        if chance < worthwhile:
            return count
    return LONGEST
