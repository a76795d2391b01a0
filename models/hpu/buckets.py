"""Pads the requests that bypass the engine on Gaudi to a few fixed shapes. No prompt is ever shortened."""

from collections.abc import Callable

import torch
from torch.nn.functional import pad

SHORTEST = 32


def bucket(length: int, limit: int) -> int:
    """Returns the padded length: the next of 32, 48, 64, 96, 128 and so on, or the model's `limit` if that is less."""
    power = max(SHORTEST, 1 << (length - 1).bit_length())
    size = power * 3 // 4 if power > SHORTEST and length <= power * 3 // 4 else power
    return max(length, min(size, limit))


def padded_logits(forward: Callable[[torch.Tensor], torch.Tensor], tokens: torch.Tensor, limit: int) -> torch.Tensor:
    """Returns the logits of `tokens` from a padded batch. A causal model needs no mask for padding on the right."""
    rows, length = tokens.shape
    extra_rows = (1 << (rows - 1).bit_length()) - rows
    return forward(pad(tokens, (0, bucket(length, limit) - length, 0, extra_rows)))[:rows, :length]
