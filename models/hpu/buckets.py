"""Fixed shapes for the requests that bypass the engine on Gaudi. Padding only: no prompt is ever shortened."""

from collections.abc import Callable

import torch
from torch.nn.functional import pad

SHORTEST = 32


def bucket(length: int, limit: int) -> int:
    """The next of 32, 48, 64, 96, 128..., or the model's `limit` if that comes first."""
    power = max(SHORTEST, 1 << (length - 1).bit_length())
    size = power * 3 // 4 if power > SHORTEST and length <= power * 3 // 4 else power
    return max(length, min(size, limit))


def padded_logits(forward: Callable[[torch.Tensor], torch.Tensor], tokens: torch.Tensor, limit: int) -> torch.Tensor:
    """A causal model never looks right, so padding there needs no mask."""
    rows, length = tokens.shape
    extra_rows = (1 << (rows - 1).bit_length()) - rows
    return forward(pad(tokens, (0, bucket(length, limit) - length, 0, extra_rows)))[:rows, :length]
