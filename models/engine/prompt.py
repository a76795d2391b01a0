"""What the model reads: token ids, some of which may stand for a picture."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import torch

# Bytes that one position takes in a key.
KEY_BYTES_PER_TOKEN = 8


@dataclass(frozen=True)
class ImageSpan:
    """Input embeddings that take the place of the placeholder tokens at `positions`, which ascend.

    Equal `identity` must mean equal embeddings. `embed` gives `[len(positions), hidden]`, and is called only when
    those positions have to be computed.
    """

    positions: Sequence[int]
    image_hash: bytes
    embed: Callable[[], torch.Tensor]


@dataclass(frozen=True)
class TokenPrompt:
    tokens: Sequence[int] | np.ndarray
    image_spans: Sequence[ImageSpan] = ()

    def truncate_left(self, count: int) -> TokenPrompt:
        """Cut from the left. Positions of inserts that fall off become negative."""
        cut = max(len(self.tokens) - count, 0)
        image_spans = [replace(span, positions=[at - cut for at in span.positions]) for span in self.image_spans]
        return TokenPrompt(self.tokens[cut:], image_spans)

    def key(self) -> bytes:
        """Two prompts have the same hidden states as far as these bytes agree."""
        ids = np.array(self.tokens, np.int64)
        for span in self.image_spans:
            at = np.asarray(span.positions, np.int64)
            digest = int.from_bytes(hashlib.sha256(span.image_hash).digest()[:8], "big") >> 2
            ids[at[at >= 0]] = -1 - digest - np.flatnonzero(at >= 0)
        return ids.tobytes()
