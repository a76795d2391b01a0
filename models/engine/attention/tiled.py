"""Attention through torch's own kernels. A step's rows are cut into tiles, and each gets a copy of its keys."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention import prefix_tree, sdpa
from lm_eval_ext.models.engine.attention.prefix_tree import PrefixTree
from lm_eval_ext.models.engine.kv_cache import KVCache
from lm_eval_ext.models.engine.sequence import Chunk

# A long chunk is cut into tiles with a number of rows in this range. A longer context gives fewer rows.
MIN_ROWS, MAX_ROWS = 64, 512
# One call has at most this many pairs of a query and a key. A further call costs as much as a tenth of them.
CPU_AREA, CARD_AREA = 150_000, 4_000_000
# Copying a key costs as much as this many queries attending to it.
KEY_COST = 12


class TiledAttention:
    """Plans the tiles of one step once, and then computes each layer's attention."""

    def __init__(self, kv_cache: KVCache, chunks: list[Chunk], tree: PrefixTree) -> None:
        self._kv_cache, self._tree = kv_cache, tree
        self._area = CPU_AREA if kv_cache.device.type == "cpu" else CARD_AREA
        self._cuts = np.unique([*_cuts(chunks, tree.shared_lengths, self._area), len(tree.positions)])
        self._plans = {window: self._plan(window) for window in {layer.variant.window for layer in kv_cache.layers}}

    def __call__(self, layer: int, query: Tensor) -> Tensor:
        variant = self._kv_cache.layers[layer].variant
        calls, row_order = self._plans[variant.window]
        parts = [
            sdpa.masked_attention(query[rows], *self._kv_cache.read(layer, slots), mask, variant).flatten(0, 1)
            for rows, slots, mask in calls
        ]
        return torch.cat(parts)[row_order]

    def _plan(self, window: int) -> tuple[list[tuple[Tensor, Tensor, Tensor]], Tensor]:
        """Returns the rows, slots and mask of each call, and the index that puts their outputs back in row order."""
        device, heights = self._kv_cache.device, np.diff(self._cuts)
        starts, counts = prefix_tree.visible_spans(self._tree, self._cuts, window)
        lengths = -(-counts.sum(1) // 32) * 32
        positions = torch.from_numpy(self._tree.positions).to(device)
        calls, order = [], []
        for batch in _batches(heights.tolist(), lengths.tolist(), self._area):
            # Padding repeats a tile's last row.
            rows = self._cuts[batch, None] + np.minimum(np.arange(heights[batch].max()), heights[batch, None] - 1)
            order.append(rows.ravel())
            found = prefix_tree.key_table(self._tree, starts[batch], counts[batch], lengths[batch].max())
            at, table = torch.from_numpy(rows).to(device), torch.from_numpy(found).to(device)
            calls.append(
                (at, table[0], sdpa.additive_mask(at, positions[at], table, window, self._kv_cache.layers[0].dtype))
            )
        return calls, torch.from_numpy(np.unique(np.concatenate(order), return_index=True)[1]).to(device)


def _cuts(chunks: list[Chunk], shared_lengths: list[int], area: int) -> Iterator[int]:
    """Yields the first row of each tile. A tile takes in the next chunk as long as all its rows share half its keys."""
    row = low = shared = length = 0
    for chunk, shared_length in zip(chunks, [0, *shared_lengths], strict=False):
        shared, length = min(shared, shared_length), length + chunk.end - shared_length
        height = max(min(MAX_ROWS, area // max(length, chunk.end)), MIN_ROWS)
        if 2 * shared < length or row + len(chunk.tokens) - low > height:
            firsts = range(row, row + len(chunk.tokens), height)
            yield from firsts
            low, shared, length = firsts[-1], chunk.end, chunk.end
        row += len(chunk.tokens)
    yield row


def _batches(heights: list[int], lengths: list[int], area: int) -> Iterator[list[int]]:
    """Groups tiles of similar shape into one call, for as long as their padding costs less than another call."""
    batch: list[int] = []
    height = length = used = 0
    for tile in sorted(range(len(heights)), key=lambda tile: ((heights[tile] // 8).bit_length(), lengths[tile])):
        own = (heights[tile] + KEY_COST) * lengths[tile]
        cost = (len(batch) + 1) * (max(height, heights[tile]) + KEY_COST) * max(length, lengths[tile])
        if batch and cost > min(used + own + area // 10, area):
            yield batch
            batch, height, length, used = [], 0, 0, 0
        batch.append(tile)
        height, length, used = max(height, heights[tile]), max(length, lengths[tile]), used + own
    yield batch
