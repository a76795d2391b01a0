"""The layout for devices that compile a graph for each shape: a few fixed sizes, and one additive mask."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine import attention, tree
from lm_eval_ext.models.engine.job import Run
from lm_eval_ext.models.engine.packing import Decoder, pack, padded
from lm_eval_ext.models.engine.pool import Pool, Step

Wrap = Callable[[torch.nn.Module], Callable[..., Tensor]]

# Sizes of a step, and of its logits. A longer prompt takes several steps.
ROWS = (128, 512)
# The slots that a step reads are padded to this, times a power of four.
KEYS = 1024


class StaticForward(torch.nn.Module):
    """Takes tensors only, and whatever varies between steps is in their values."""

    def __init__(self, decoder: Decoder, pool: Pool) -> None:
        super().__init__()
        self.model = decoder.model
        self.decoder = decoder
        self.pool = pool
        self.windows = list(dict.fromkeys(layer.variant.window for layer in pool.layers))

    def forward(self, inputs: Tensor, positions: Tensor, writes: Tensor, reads: Tensor, table: Tensor) -> Tensor:
        rows, dtype = torch.arange(len(positions), device=positions.device), self.pool.layers[0].dtype
        masks = {window: attention.mask(rows[None], positions[None], table, window, dtype) for window in self.windows}

        def attend(layer: int, query: Tensor) -> Tensor:
            variant = self.pool.layers[layer].variant
            return attention.masked(query[None], *self.pool.read(layer, table[0]), masks[variant.window], variant)[0]

        return self.decoder(inputs, positions, reads, Step(self.pool, writes, attend))


class StaticLayout:
    def __init__(self, decoder: Decoder, pool: Pool, wrap: Wrap) -> None:
        self._decoder, self._device, self._forward = decoder, pool.device, wrap(StaticForward(decoder, pool))

    def __call__(self, runs: list[Run]) -> Tensor:
        row, device = pack(runs), self._device
        length, reads = (next(size for size in ROWS if size >= count) for count in (len(row.tokens), len(row.reads)))
        grown = tree.grow(runs, row.positions, length)
        starts, counts = tree.spans(grown, np.array([0, length]), attention.NO_WINDOW)
        width = KEYS
        while width < counts.sum():
            width *= 4
        return self._forward(
            inputs=self._decoder.inputs(runs, row, padded(row.tokens, length, device)),
            positions=padded(row.positions, length, device),
            writes=padded(row.writes, length, device),
            reads=padded(row.reads, reads, device),
            table=torch.from_numpy(tree.table(grown, starts, counts, width)).to(device),
        )
