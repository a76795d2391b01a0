"""A request as the scheduler sees it, and the part of one that goes into a step."""

from dataclasses import dataclass

import numpy as np

from lm_eval_ext.models.engine.prefix_cache import NO_SLOTS
from lm_eval_ext.models.engine.prompt import TokenPrompt


class Sequence:
    """Tokens to run, whose logits are read from position `first_read` on. Up to `room` more may be appended."""

    def __init__(self, prompt: TokenPrompt, logits_start: int, max_new_tokens: int = 0) -> None:
        self.tokens = np.asarray(prompt.tokens, np.int32)
        self.key = prompt.key()
        self.image_spans = prompt.image_spans
        self.prompt_length = len(self.tokens)
        self.logits_start = logits_start
        self.remaining_tokens = max_new_tokens
        self.finished = False
        self.slots = NO_SLOTS
        self.num_computed = 0  # Leading positions whose keys and values are in `slots`.

    def start(self) -> None:
        """Called when the job's turn comes, and again after each wait. It may append tokens, or even finish."""

    def append(self, token: int) -> None:
        self.tokens = np.append(self.tokens, np.int32(token))
        self.key += np.int64(token).tobytes()
        self.logits_start = len(self.tokens) - 1
        self.remaining_tokens -= 1

    def propose_draft(self, limit: int, min_acceptance: float) -> np.ndarray:
        """A guess at the next tokens, as far as its chance to be right is `worthwhile`. The step checks it."""
        return self.tokens[:0]


@dataclass(frozen=True)
class Chunk:
    """Consecutive tokens of a job, from position `start`. Logits are read for the last `reads` of them."""

    seq: Sequence
    start: int
    tokens: np.ndarray
    num_logits: int

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def slots(self) -> np.ndarray:
        """Of all the positions that the run can see, its own included."""
        return self.seq.slots[: self.end]
