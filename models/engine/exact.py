"""The layout for CPU and CUDA: exact lengths, and each shared prefix read once for the replies behind it."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from lm_eval_ext.models.engine import cpu, tree
from lm_eval_ext.models.engine.job import Run
from lm_eval_ext.models.engine.packing import Decoder, Forwards, forwarding, pack, padded
from lm_eval_ext.models.engine.pool import Attend, Pool, Step
from lm_eval_ext.models.engine.tiles import Tiles

# Not cuDNN's, which builds a plan for each new shape, and so at nearly every step.
CUDA_KERNELS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
# From this many rows a run, attention is bound by arithmetic rather than by fetching keys.
LONG_RUN = 64


class ExactLayout:
    def __init__(self, decoder: Decoder, pool: Pool) -> None:
        self._decoder, self._pool, self._kernel = decoder, pool, cpu.attention_kernel(pool)
        if pool.device.type == "cpu":
            cpu.reuse_freed_memory()
        layers = getattr(decoder.model.get_decoder(), "layers", []) if hasattr(decoder.model, "get_decoder") else []
        mlp = getattr(layers[-1], "mlp", None) if len(layers) else None
        # A mixture of experts is left alone: it may return more than hidden states.
        self._last_mlp = mlp if hasattr(mlp, "down_proj") else None

    def __call__(self, runs: list[Run]) -> Tensor:
        row, device = pack(runs), self._pool.device
        # oneDNN builds a kernel for each number of rows, which takes longer than a few rows more.
        length, reads = (count if count < 16 else -(-count // 8) * 8 for count in (len(row.tokens), len(row.reads)))
        inputs = self._decoder.inputs(runs, row, padded(row.tokens, length, device))
        grown = tree.grow(runs, row.positions, length)
        kernel = None if length > LONG_RUN * len(runs) and cpu.has_matrix_units(self._pool) else self._kernel
        attend: Attend = partial(kernel, grown) if kernel else Tiles(self._pool, runs, grown)
        step = Step(self._pool, padded(row.writes, length, device), attend)
        positions, wanted = padded(row.positions, length, device), padded(row.reads, max(reads, 1), device)
        forwards: Forwards = {}
        if self._last_mlp is not None and 2 * reads <= length:
            forwards[self._last_mlp] = partial(_only_rows, self._last_mlp.forward, wanted)
        with forwarding(forwards), sdpa_kernel(CUDA_KERNELS) if device.type == "cuda" else nullcontext():
            return self._decoder(inputs, positions, wanted, step)


def _only_rows(forward: Callable[[Tensor], Tensor], rows: Tensor, hidden: Tensor) -> Tensor:
    """Nothing reads the last layer's output at other rows."""
    output = forward(hidden[:, rows])
    return output.new_zeros(hidden.shape).index_copy_(1, rows, output)
