"""Runs a step at its true length. This is the layout for a CPU, which needs no fixed shapes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from torch import Tensor

from lm_eval_ext.models.engine import cpu
from lm_eval_ext.models.engine.attention import block_sparse, prefix_tree
from lm_eval_ext.models.engine.kv_cache import Attend, CachedAttention, KVCache
from lm_eval_ext.models.engine.model_runner import ForwardOverrides, ModelRunner, override_forwards, pack, to_device
from lm_eval_ext.models.engine.scheduler import StepLimits
from lm_eval_ext.models.engine.sequence import Chunk
from lm_eval_ext.models.engine.step import PlannedStep


class ExactLayout:
    """Plans steps whose attention runs in the CPU kernel where possible, and is block-sparse elsewhere."""

    def __init__(self, runner: ModelRunner, kv_cache: KVCache) -> None:
        self._runner, self._kv_cache, self._kernel = runner, kv_cache, cpu.attention_kernel(kv_cache)
        layers = getattr(runner.model.get_decoder(), "layers", []) if hasattr(runner.model, "get_decoder") else []
        mlp = getattr(layers[-1], "mlp", None) if len(layers) else None
        # A mixture of experts runs on all rows, because it may return more than hidden states.
        self._last_mlp = mlp if hasattr(mlp, "down_proj") else None

    def plan(self, chunks: list[Chunk], limits: StepLimits) -> PlannedStep:
        kv_cache, batch = self._kv_cache, pack(chunks, _padded_length)
        tree = prefix_tree.build(chunks, batch.positions)
        images = self._runner.images(chunks, batch, kv_cache.device)
        positions, slot_mapping, logit_rows = (
            to_device(it, kv_cache.device) for it in (batch.positions, batch.slot_mapping, batch.logit_rows)
        )
        attend: Attend
        if self._kernel:
            attend = partial(self._kernel, tree)
        else:
            plans = block_sparse.plan(kv_cache, tree, limits.max_call_scores)
            attend = block_sparse.BlockSparseAttention(kv_cache, positions, plans)

        def forward(tokens: np.ndarray) -> Tensor:
            inputs = self._runner.inputs(to_device(tokens, kv_cache.device), images)
            forwards: ForwardOverrides = {}
            if self._last_mlp is not None and 2 * len(logit_rows) <= len(tokens):
                forwards[self._last_mlp] = partial(_only_rows, self._last_mlp.forward, logit_rows)
            attention = CachedAttention(kv_cache, positions, slot_mapping, attend)
            with override_forwards(forwards):
                return self._runner(inputs, positions, logit_rows, attention)

        return PlannedStep(chunks, batch.tokens, forward)


def _padded_length(count: int) -> int:
    """oneDNN builds a kernel for each number of rows, which takes longer than computing a few rows of padding."""
    return max(count, 1) if count < 16 else -(-count // 8) * 8


def _only_rows(forward: Callable[[Tensor], Tensor], rows: Tensor, hidden: Tensor) -> Tensor:
    """Runs the last layer's MLP on the rows that need logits. Nothing reads its output at the other rows."""
    output = forward(hidden[:, rows])
    return output.new_zeros(hidden.shape).index_copy_(1, rows, output)
