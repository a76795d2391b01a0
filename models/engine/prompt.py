"""A prompt as the engine takes it: token ids, some of which may be placeholders for an image."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

# Each token is one int64 in a prefix cache key.
KEY_BYTES_PER_TOKEN = 8


@dataclass(frozen=True)
class PromptImage:
    """An image's embeddings, which replace the placeholder tokens at the ascending `positions`.

    Images with equal `image_hash` must have equal embeddings. `embed` returns `[len(positions), hidden]`, and is called
    only when those positions are not in the prefix cache.
    """

    positions: Sequence[int]
    image_hash: bytes
    embed: Callable[[], torch.Tensor]


@dataclass(frozen=True)
class TokenPrompt:
    tokens: Sequence[int] | np.ndarray
    images: Sequence[PromptImage] = ()

    def truncate_left(self, count: int) -> TokenPrompt:
        """Returns the last `count` tokens. Image positions that are cut off become negative."""
        cut = max(len(self.tokens) - count, 0)
        images = [replace(image, positions=[at - cut for at in image.positions]) for image in self.images]
        return TokenPrompt(self.tokens[cut:], images)

    def key(self) -> bytes:
        """Returns the prefix cache key. Two prompts have the same hidden states for as long as their keys agree."""
        ids = np.array(self.tokens, np.int64)
        for image in self.images:
            at = np.asarray(image.positions, np.int64)
            digest = int.from_bytes(hashlib.sha256(image.image_hash).digest()[:8], "big") >> 2
            ids[at[at >= 0]] = -1 - digest - np.flatnonzero(at >= 0)
        return ids.tobytes()
