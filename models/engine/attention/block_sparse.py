"""Block-sparse attention in torch, with fixed shapes. It runs on any device.

Each pair of a tile of rows and a block of keys is attended to by itself, and a row's parts merge as in a log-sum-exp.
Tensors have their key heads first, and the query heads that share a key head count as more rows.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention import block_plan
from lm_eval_ext.models.engine.attention.prefix_tree import PrefixTree
from lm_eval_ext.models.engine.kv_cache import KVCache
from lm_eval_ext.models.engine.model_runner import to_device

# This is added to the scores that a row must not see. It is finite, because a row may see no key of a block. It
# is a power of two, so that its products are exact, and a fused multiply-add leaves no remainder to overflow.
HIDDEN = -(2.0**100)
LN_2 = math.log(2)
# For each query: a reference score, the sum of the keys' weights relative to it, and the weighted sum of their values.
Sums = tuple[Tensor, Tensor, Tensor]
# Takes queries `[heads, pairs, queries, width]`, keys and values `[heads, pairs, keys, width]`, an additive mask
# `[pairs, rows, keys]`, the scale and the soft cap. Returns the `Sums` over each pair's keys.
BlockKernel = Callable[[Tensor, Tensor, Tensor, Tensor, float, float | None], Sums]
# For each of the KV cache's `reaches`, the batches of pairs, as tensors.
Plans = Sequence[Sequence[tuple[Tensor, Tensor]]]


def padded_rows(rows: int) -> int:
    """Returns the number of rows that attention works on. It has few values, since each has its own graphs."""
    padded = block_plan.PAIR_SHAPES[0].rows
    while padded < rows:
        padded *= 4
    return padded


def plan(kv_cache: KVCache, tree: PrefixTree, max_scores: int) -> Plans:
    """Plans a step's attention on the host, once for all the layers of each reach, and sends it to the device."""
    return [
        [
            (to_device(batch.rows, kv_cache.device), to_device(batch.keys, kv_cache.device))
            for batch in block_plan.plan(tree, reach.first_visible(tree.positions), max_scores)
        ]
        for reach in kv_cache.reaches
    ]


def matmul_kernel(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float, softcap: float | None
) -> Sums:
    """The `BlockKernel` of plain matrix products. Scores are in float32, as they are in fused kernels."""
    scores = _float32_product(query, keys.mT)
    if softcap:
        scores, scale = scores.mul_(scale / softcap).tanh_(), softcap
    # The scores are turned into powers of two, which are quicker to raise.
    scores = torch.add(mask[:, :, None], scores.unflatten(2, (mask.shape[1], -1)), alpha=scale / LN_2).flatten(2, 3)
    top = scores.amax(-1, keepdim=True)
    weights = scores.sub_(top).exp2_()
    return top[..., 0] * LN_2, weights.sum(-1), weights.to(values.dtype) @ values


def _float32_product(left: Tensor, right: Tensor) -> Tensor:
    if not (left.is_cpu and left.dtype == torch.bfloat16):
        return left.float() @ right.float()
    # A processor multiplies bfloat16 several times as fast. It sums in float32, so a second product that subtracts the
    # first gives back what rounding took.
    rounded = left @ right
    product, error = rounded.float(), rounded.flatten(0, 1).baddbmm_(left.flatten(0, 1), right.flatten(0, 1), beta=-1)
    return product.add_(error.view_as(product))


def add_pairs(
    kernel: BlockKernel,
    sums: Sums,
    query: Tensor,
    cache: tuple[Tensor, Tensor],
    batch: tuple[Tensor, Tensor, Tensor],
    scale: float,
    softcap: float | None,
) -> Sums:
    """Attends to one batch of pairs, and returns `sums` with their parts merged in."""
    tiles, lines, mask = batch
    heads, rows, group, width = query.shape
    shape = (heads, rows // mask.shape[1], mask.shape[1] * group)
    lines = lines * heads + torch.arange(heads, dtype=lines.dtype, device=lines.device)[:, None, None]
    keys, values = (torch.embedding(stored.view(len(stored) * heads, -1), lines) for stored in cache)
    query = query.view(*shape, width).index_select(1, tiles)
    part_top, part_total, part = kernel(query, keys, values, mask, scale, softcap)

    before, total, output = sums[0].view(shape), sums[1].view(shape), sums[2].view(*shape, -1)
    top = before.scatter_reduce(1, tiles[:, None].expand_as(part_top), part_top, "amax")
    # A compiler may compute `part_top` again without rounding it, and a hidden row's would then exceed `top`.
    rescale, weight = (before - top).exp(), (part_top - top.index_select(1, tiles)).clamp(max=0).exp().to(total.dtype)
    total = (total * rescale).index_add_(1, tiles, part_total * weight)
    output = (output * rescale[..., None]).index_add_(1, tiles, part * weight[..., None])
    return top.view_as(sums[0]), total.view_as(sums[1]), output.view_as(sums[2])


_add_by_matmul = partial(add_pairs, matmul_kernel)


class BlockSparseAttention:
    """Builds a step's masks once, and then computes each layer's attention. `add` is `add_pairs` with a kernel."""

    def __init__(
        self,
        kv_cache: KVCache,
        positions: Tensor,
        plans: Plans,
        add: Callable[..., Sums] = _add_by_matmul,
    ) -> None:
        self._kv_cache, self._add, self._rows = kv_cache, add, padded_rows(len(positions))
        positions = torch.nn.functional.pad(positions, (0, self._rows - len(positions))).int()
        self._batches = {
            reach: [_masked(rows, keys, reach.first_visible(positions), positions) for rows, keys in batches]
            for reach, batches in zip(kv_cache.reaches, plans, strict=True)
        }

    def __call__(self, index: int, query: Tensor) -> Tensor:
        layer, cache = self._kv_cache.layers[index], (self._kv_cache.keys[index], self._kv_cache.values[index])
        rows, variant = len(query), layer.variant
        query = query.unflatten(1, (layer.heads, -1)).transpose(0, 1)
        query = torch.nn.functional.pad(query, (0, 0, 0, 0, 0, self._rows - rows)).contiguous()
        # CUDA adds the parts in no fixed order. In float64 that order does not reach the result, so runs repeat.
        dtype = torch.float64 if query.is_cuda else torch.float32
        sums = (
            query.new_full(query.shape[:3], HIDDEN, dtype=torch.float32),
            query.new_ones(query.shape[:3], dtype=dtype),
            query.new_zeros((*query.shape[:3], layer.value_width), dtype=dtype),
        )
        if variant.sinks is not None:  # A sink is a first part, whose output is zero.
            sums[0].copy_(variant.sinks.view(layer.heads, 1, -1))
        for batch in self._batches[variant.reach]:
            sums = self._add(sums, query, cache, batch, variant.scale, variant.softcap)
        output = sums[2][:, :rows] / sums[1][:, :rows, :, None]
        return output.transpose(0, 1).to(layer.dtype).flatten(1, 2).contiguous()


def _masked(rows: Tensor, keys: Tensor, first_visible: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns a batch's tiles, slots and additive mask."""
    _, position, low, high = keys[:, :, None].unbind()
    row = rows[..., None]
    is_hidden = (row < low) | (row >= high) | (position < first_visible[row]) | (position > positions[row])
    return rows[:, 0] // rows.shape[1], keys[0].contiguous(), is_hidden.float() * HIDDEN
