"""A step that a layout has planned, and that is ready to run."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from lm_eval_ext.models.engine.sequence import Chunk


@dataclass(frozen=True)
class PlannedStep:
    """`forward` takes `tokens`, which has one for each row and then padding, and returns the step's logits."""

    chunks: list[Chunk]
    tokens: np.ndarray
    forward: Callable[[np.ndarray], Tensor]

    def fill_pending(self, chosen: np.ndarray) -> None:
        """Puts in the tokens that the step before this one chose, given the choice at each row of its logits."""
        is_pending = self.tokens < 0
        self.tokens[is_pending] = chosen[~self.tokens[is_pending]]
