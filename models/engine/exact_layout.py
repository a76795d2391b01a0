"""Runs a step at its true length. This is the layout for CPU and CUDA, which need no fixed shapes."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lm_eval_ext.models.engine import cpu
from lm_eval_ext.models.engine.attention import prefix_tree
from lm_eval_ext.models.engine.attention.tiled import TiledAttention
from lm_eval_ext.models.engine.kv_cache import Attend, CachedAttention, KVCache
from lm_eval_ext.models.engine.model_runner import ForwardOverrides, ModelRunner, override_forwards, pack, padded
from lm_eval_ext.models.engine.sequence import Chunk

# cuDNN's kernel is left out, because it builds a plan for each new shape, and so at nearly every step.
CUDA_KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# From this many rows in a chunk, attention is bound by arithmetic rather than by fetching keys.
LONG_CHUNK = 64


class ExactLayout:
    """Takes a step's chunks and returns its logits. Attention runs in the CPU kernel where possible, else in tiles."""

    def __init__(self, runner: ModelRunner, kv_cache: KVCache) -> None:
        self._runner, self._kv_cache, self._kernel = runner, kv_cache, cpu.attention_kernel(kv_cache)
        if kv_cache.device.type == "cpu":
            cpu.reuse_freed_memory()
        layers = getattr(runner.model.get_decoder(), "layers", []) if hasattr(runner.model, "get_decoder") else []
        mlp = getattr(layers[-1], "mlp", None) if len(layers) else None
        # A mixture of experts runs on all rows, because it may return more than hidden states.
        self._last_mlp = mlp if hasattr(mlp, "down_proj") else None

    def __call__(self, chunks: list[Chunk]) -> Tensor:
        batch, device = pack(chunks), self._kv_cache.device
        # oneDNN builds a kernel for each number of rows, which takes longer than computing a few rows of padding.
        length, num_logits = (
            count if count < 16 else -(-count // 8) * 8 for count in (len(batch.tokens), len(batch.logit_rows))
        )
        inputs = self._runner.inputs(chunks, batch, padded(batch.tokens, length, device))
        tree = prefix_tree.build(chunks, batch.positions, length)
        kernel = None if length > LONG_CHUNK * len(chunks) and cpu.has_amx(self._kv_cache) else self._kernel
        attend: Attend = partial(kernel, tree) if kernel else TiledAttention(self._kv_cache, chunks, tree)
        attention = CachedAttention(self._kv_cache, padded(batch.slot_mapping, length, device), attend)
        positions, logit_rows = (
            padded(batch.positions, length, device),
            padded(batch.logit_rows, max(num_logits, 1), device),
        )
        forwards: ForwardOverrides = {}
        if self._last_mlp is not None and 2 * num_logits <= length:
            forwards[self._last_mlp] = partial(_only_rows, self._last_mlp.forward, logit_rows)
        with override_forwards(forwards), sdpa_kernel(CUDA_KERNELS) if device.type == "cuda" else nullcontext():
            return self._runner(inputs, positions, logit_rows, attention)


def _only_rows(forward: Callable[[Tensor], Tensor], rows: Tensor, hidden: Tensor) -> Tensor:
    """Runs the last layer's MLP on the rows that need logits. Nothing reads its output at the other rows."""
    output = forward(hidden[:, rows])
    return output.new_zeros(hidden.shape).index_copy_(1, rows, output)
