"""A request as the scheduler sees it (`Sequence`), and the part of one that goes into a step (`Chunk`)."""

from dataclasses import dataclass

import numpy as np

from lm_eval_ext.models.engine.prefix_cache import NO_SLOTS
from lm_eval_ext.models.engine.prompt import TokenPrompt


class Sequence:
    """The tokens of one request, and how far the engine has got with them.

    Logits are needed from position `logits_start` on. `remaining_tokens` counts the tokens that may still be generated,
    and `key` identifies the tokens in the prefix cache.
    """

    def __init__(self, prompt: TokenPrompt, logits_start: int, max_new_tokens: int = 0) -> None:
        self.tokens = np.asarray(prompt.tokens, np.int32)
        self.key = prompt.key()
        self.images = prompt.images
        self.prompt_length = len(self.tokens)
        self.logits_start = logits_start
        self.remaining_tokens = max_new_tokens
        self.finished = False
        self.computed_prompt_tokens = 0
        self.started_at = 0.0  # The `time.monotonic()` at which the sequence's first step began.
        self.slots = NO_SLOTS
        self.num_computed = 0  # This many leading tokens have their keys and values in `slots`.

    def start(self) -> None:
        """The scheduler calls this before each attempt to admit the sequence. It may append tokens, or even finish."""

    def append(self, token: int) -> None:
        self.tokens = np.append(self.tokens, np.int32(token))
        self.key += np.int64(token).tobytes()
        self.logits_start = len(self.tokens) - 1
        self.remaining_tokens -= 1

    def propose_draft(self, limit: int, min_acceptance: float) -> np.ndarray:
        """Returns up to `limit` draft tokens, each with a chance of at least `min_acceptance` to be accepted."""
        return self.tokens[:0]


@dataclass(frozen=True)
class Chunk:
    """Consecutive tokens of a sequence, from position `start`.

    The last `num_logits` of them need logits, and the last `num_draft` are a draft.
    """

    seq: Sequence
    start: int
    tokens: np.ndarray
    num_logits: int
    num_draft: int = 0

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)

    @property
    def slots(self) -> np.ndarray:
        """The slots of all the positions that the chunk attends to, its own included."""
        return self.seq.slots[: self.end]

    def confirmed_end(self) -> int:
        """Returns the position up to which the chunk's tokens are the sequence's, which excludes a rejected draft."""
        end, tokens = self.end - self.num_draft, self.seq.tokens
        while end < min(self.end, len(tokens)) and tokens[end] == self.tokens[end - self.start]:
            end += 1
        return end
