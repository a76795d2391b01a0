"""Attention by the device's own kernel: a step's rows in tiles, each with a copy of the keys that it sees."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine import attention, tree
from lm_eval_ext.models.engine.job import Run
from lm_eval_ext.models.engine.pool import Pool
from lm_eval_ext.models.engine.tree import Tree

# A long run is cut into tiles of this many rows, the fewer where its context is long.
FEW_ROWS, ROWS = 64, 512
# The most pairs of a query and a key in one call. A tenth of that is what one more call costs.
CPU_AREA, CARD_AREA = 150_000, 4_000_000
# Copying a key costs as much as this many queries attending to it.
KEY_COST = 12


class Tiles:
    def __init__(self, pool: Pool, runs: list[Run], grown: Tree) -> None:
        self._pool, self._tree = pool, grown
        self._area = CPU_AREA if pool.device.type == "cpu" else CARD_AREA
        self._cuts = np.unique([*_cuts(runs, grown.links, self._area), len(grown.positions)])
        self._plans = {window: self._plan(window) for window in {layer.variant.window for layer in pool.layers}}

    def __call__(self, layer: int, query: Tensor) -> Tensor:
        variant = self._pool.layers[layer].variant
        calls, back = self._plans[variant.window]
        parts = [
            attention.masked(query[rows], *self._pool.read(layer, slots), mask, variant).flatten(0, 1)
            for rows, slots, mask in calls
        ]
        return torch.cat(parts)[back]

    def _plan(self, window: int) -> tuple[list[tuple[Tensor, Tensor, Tensor]], Tensor]:
        """Each call's rows, slots and mask, and where each row is among their results."""
        device, heights = self._pool.device, np.diff(self._cuts)
        starts, counts = tree.spans(self._tree, self._cuts, window)
        lengths = -(-counts.sum(1) // 32) * 32
        positions = torch.from_numpy(self._tree.positions).to(device)
        calls, order = [], []
        for batch in _batches(heights.tolist(), lengths.tolist(), self._area):
            # Padding repeats a tile's last row.
            rows = self._cuts[batch, None] + np.minimum(np.arange(heights[batch].max()), heights[batch, None] - 1)
            order.append(rows.ravel())
            found = tree.table(self._tree, starts[batch], counts[batch], lengths[batch].max())
            at, table = torch.from_numpy(rows).to(device), torch.from_numpy(found).to(device)
            calls.append((at, table[0], attention.mask(at, positions[at], table, window, self._pool.layers[0].dtype)))
        return calls, torch.from_numpy(np.unique(np.concatenate(order), return_index=True)[1]).to(device)


def _cuts(runs: list[Run], links: list[int], area: int) -> Iterator[int]:
    """The first row of each tile. A tile takes in the next run while at least half its keys are seen by all of it."""
    row = low = shared = length = 0
    for run, link in zip(runs, [0, *links], strict=False):
        shared, length = min(shared, link), length + run.end - link
        height = max(min(ROWS, area // max(length, run.end)), FEW_ROWS)
        if 2 * shared < length or row + len(run.tokens) - low > height:
            firsts = range(row, row + len(run.tokens), height)
            yield from firsts
            low, shared, length = firsts[-1], run.end, run.end
        row += len(run.tokens)
    yield row


def _batches(heights: list[int], lengths: list[int], area: int) -> Iterator[list[int]]:
    """Tiles of like shape share a call for as long as their padding costs less than another call."""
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
