"""A request as the scheduler sees it, and the part of one that goes into a step."""

from dataclasses import dataclass

import numpy as np

from lm_eval_ext.models.engine.prefixes import NO_SLOTS
from lm_eval_ext.models.engine.prompt import Prompt


class Job:
    """Tokens to run, whose logits are read from position `first_read` on. Up to `room` more may be appended."""

    def __init__(self, prompt: Prompt, first_read: int, room: int = 0) -> None:
        self.tokens = np.asarray(prompt.tokens, np.int32)
        self.key = prompt.key()
        self.inserts = prompt.inserts
        self.prompt_length = len(self.tokens)
        self.first_read = first_read
        self.room = room
        self.finished = False
        self.slots = NO_SLOTS
        self.computed = 0  # Leading positions whose keys and values are in `slots`.

    def start(self) -> None:
        """Called when the job's turn comes, and again after each wait. It may append tokens, or even finish."""

    def append(self, token: int) -> None:
        self.tokens = np.append(self.tokens, np.int32(token))
        self.key += np.int64(token).tobytes()
        self.first_read = len(self.tokens) - 1
        self.room -= 1

    def draft(self, limit: int, worthwhile: float) -> np.ndarray:
        """A guess at the next tokens, as far as its chance to be right is `worthwhile`. The step checks it."""
        return self.tokens[:0]


@dataclass(frozen=True)
class Run:
    """Consecutive tokens of a job, from position `start`. Logits are read for the last `reads` of them."""

    job: Job
    start: int
    tokens: np.ndarray
    reads: int

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def slots(self) -> np.ndarray:
        """Of all the positions that the run can see, its own included."""
        return self.job.slots[: self.end]
