"""The KV cache: every layer's keys and values, with one slot for each token."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention.interface import AttentionVariant

# Takes a layer's index and its queries, `[rows, heads, width]`, and returns the attention output in that layout.
Attend = Callable[[int, Tensor], Tensor]


@dataclass(frozen=True)
class LayerSpec:
    """The shape of one attention layer. `heads` counts key/value heads, in a sharded model only this rank's."""

    heads: int
    key_width: int
    value_width: int
    dtype: torch.dtype
    variant: AttentionVariant

    @property
    def slot_bytes(self) -> int:
        return self.heads * (self.key_width + self.value_width) * self.dtype.itemsize


class KVCache:
    """Holds a key tensor and a value tensor of `[slots, heads * width]` for each layer.

    Padding rows write to slot 0, and every other slot is written before it is read.
    """

    def __init__(self, layers: list[LayerSpec], device: torch.device) -> None:
        self.layers = layers
        self.device = device
        self.reaches = list(dict.fromkeys(layer.variant.reach for layer in layers))
        self.size = 1
        self.keys = [torch.zeros(1, it.heads * it.key_width, dtype=it.dtype, device=device) for it in layers]
        self.values = [torch.zeros(1, it.heads * it.value_width, dtype=it.dtype, device=device) for it in layers]

    def resize(self, size: int) -> None:
        """Resizes one tensor at a time, so that the old cache and the new one are never both in memory."""
        kept = min(self.size, size)
        for tensors in (self.keys, self.values):
            for at, old in enumerate(tensors):
                tensors[at] = old.new_empty(size, old.shape[1])
                tensors[at][:kept] = old[:kept]
        self.size = size

    def write(self, layer: int, slots: Tensor, key: Tensor, value: Tensor) -> None:
        """Stores a step's keys and values, each `[1, heads, rows, width]`, at `slots`."""
        for stored, new in ((self.keys[layer], key), (self.values[layer], value)):
            stored.index_copy_(0, slots, new.transpose(1, 2).reshape(len(slots), -1).to(stored.dtype))


class CachedAttention:
    """Replaces attention for one step. Each layer calls it in turn, to store its keys and values and then attend."""

    def __init__(self, kv_cache: KVCache, positions: Tensor, slot_mapping: Tensor, attend: Attend) -> None:
        self._kv_cache, self._positions, self._slot_mapping, self._attend = kv_cache, positions, slot_mapping, attend
        self._index = -1

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, options: dict[str, Any]) -> Tensor:
        self._index += 1
        layer = self._kv_cache.layers[self._index]
        self._kv_cache.write(self._index, self._slot_mapping, key, value)
        if layer.variant.temperature:
            query = layer.variant.temperature(query, self._positions)
        return self._attend(self._index, query[0].transpose(0, 1).to(layer.dtype))[None]
