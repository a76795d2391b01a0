"""Runs a step padded to one of a few fixed shapes. This is the layout for devices that compile a graph for each."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention import interface, prefix_tree, sdpa
from lm_eval_ext.models.engine.kv_cache import CachedAttention, KVCache
from lm_eval_ext.models.engine.model_runner import ModelRunner, pack, padded
from lm_eval_ext.models.engine.sequence import Chunk

GraphWrapper = Callable[[torch.nn.Module], Callable[..., Tensor]]

# A step's tokens, and its logits, are padded to one of these sizes. A longer prompt takes several steps.
TOKEN_BUCKETS = (128, 512)
# The keys that a step attends to are padded to this number times a power of four.
MIN_KEY_BUCKET = 1024


class StaticForward(torch.nn.Module):
    """The forward pass that is compiled. It takes only tensors, so that steps differ only in the tensors' values."""

    def __init__(self, runner: ModelRunner, kv_cache: KVCache) -> None:
        super().__init__()
        self.model = runner.model
        self.runner = runner
        self.kv_cache = kv_cache
        self.windows = list(dict.fromkeys(layer.variant.window for layer in kv_cache.layers))

    def forward(
        self, inputs: Tensor, positions: Tensor, slot_mapping: Tensor, logit_rows: Tensor, table: Tensor
    ) -> Tensor:
        rows, dtype = torch.arange(len(positions), device=positions.device), self.kv_cache.layers[0].dtype
        masks = {
            window: sdpa.additive_mask(rows[None], positions[None], table, window, dtype) for window in self.windows
        }

        def attend(layer: int, query: Tensor) -> Tensor:
            variant = self.kv_cache.layers[layer].variant
            return sdpa.masked_attention(
                query[None], *self.kv_cache.read(layer, table[0]), masks[variant.window], variant
            )[0]

        return self.runner(inputs, positions, logit_rows, CachedAttention(self.kv_cache, slot_mapping, attend))


class StaticLayout:
    """Takes a step's chunks and returns its logits, attending under one additive mask."""

    def __init__(self, runner: ModelRunner, kv_cache: KVCache, wrap: GraphWrapper) -> None:
        self._runner, self._device, self._forward = runner, kv_cache.device, wrap(StaticForward(runner, kv_cache))

    def __call__(self, chunks: list[Chunk]) -> Tensor:
        batch, device = pack(chunks), self._device
        length, num_logits = (
            next(size for size in TOKEN_BUCKETS if size >= count)
            for count in (len(batch.tokens), len(batch.logit_rows))
        )
        tree = prefix_tree.build(chunks, batch.positions, length)
        starts, counts = prefix_tree.visible_spans(tree, np.array([0, length]), interface.NO_WINDOW)
        width = MIN_KEY_BUCKET
        while width < counts.sum():
            width *= 4
        return self._forward(
            inputs=self._runner.inputs(chunks, batch, padded(batch.tokens, length, device)),
            positions=padded(batch.positions, length, device),
            slot_mapping=padded(batch.slot_mapping, length, device),
            logit_rows=padded(batch.logit_rows, num_logits, device),
            table=torch.from_numpy(prefix_tree.key_table(tree, starts, counts, width)).to(device),
        )
