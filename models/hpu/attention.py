"""Gaudi's fused attention, for the pairs of block-sparse attention that have a large tile."""

import torch
from torch import Tensor

from lm_eval_ext.models.engine.attention.block_sparse import Sums, matmul_kernel

# A smaller tile is bound by fetching its keys, and vllm-gaudi uses plain matrix products for it too.
MIN_FUSED_ROWS = 32


def fused_kernel(
    query: Tensor, keys: Tensor, values: Tensor, mask: Tensor, scale: float, softcap: float | None
) -> Sums:
    """The `BlockKernel` of `FusedSDPA` in recompute mode, which has no soft cap and takes bfloat16.

    It calls the operator behind `FusedSDPA` as a training pass would, since only then does it return each query's
    greatest score and the inverse of its sum. Intel allows no float32 softmax in such a pass.
    """
    if softcap or mask.shape[1] < MIN_FUSED_ROWS or query.dtype != torch.bfloat16 or keys.shape != values.shape:
        return matmul_kernel(query, keys, values, mask, scale, softcap)
    bias = mask.to(query.dtype).repeat_interleave(query.shape[2] // mask.shape[1], 1)[:, None]
    by_pair = [it.transpose(0, 1).contiguous() for it in (query, keys, values)]
    results = torch.ops.hpu.sdpa_recomp_fwd(*by_pair, bias, 0.0, scale, False, True, "None", None, "right")
    output, top, inverse_sum = (it.transpose(0, 1) for it in results[:3])
    lse = (top.float() - inverse_sum.float().log())[..., 0]
    return lse, torch.ones_like(lse), output
