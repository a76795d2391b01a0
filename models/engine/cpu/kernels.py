"""Compiles the numba kernels for a layer's dtype and shape, and calls them on tensors."""

import ctypes
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
import xxhash
from numba import cfunc
from torch import Tensor

from lm_eval_ext.models.engine.attention.prefix_tree import EDGE, PrefixTree
from lm_eval_ext.models.engine.cpu import norm_rope, simd, tree_attention
from lm_eval_ext.models.engine.cpu.simd import HAS_PAIRS, LANES
from lm_eval_ext.models.engine.kv_cache import KVCache, LayerSpec

NUMPY_DTYPES = {torch.float32: np.float32, torch.bfloat16: np.uint16, torch.float16: np.int16}
# Each key is fetched once for all the queries of a tile.
QUERIES_PER_TILE = 192

# The kernel runs on torch's OpenMP threads. They spin between torch's operations, so numba's own threads would compete
# with them.
_in_parallel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)(
    ("GOMP_parallel", ctypes.CDLL(None))
)


def supports(layer: LayerSpec) -> bool:
    return layer.dtype in NUMPY_DTYPES and layer.key_width % LANES == layer.value_width % LANES == 0


@cache
def _compiled(build: Callable[..., Any], signature: str, dtype: torch.dtype, *shape: int) -> Any:
    kernel = build(NUMPY_DTYPES[dtype], *shape)
    # numba names symbols and cache files after the function, and notices changes only to that function's own file. The
    # name therefore includes a hash of everything else that the code depends on.
    digest = xxhash.xxh32_hexdigest(f"{dtype}{shape}{inspect.getsource(simd)}{EDGE}".encode())
    kernel.__qualname__ = f"{build.__name__}_{digest}"
    with suppress(Exception):  # The cache cannot be written, or is damaged. Any other error comes again below.
        return cfunc(signature, error_model="numpy", cache=True)(kernel)
    return cfunc(signature, error_model="numpy")(kernel)


def rms_norm(weight: Tensor, epsilon: float, inputs: Tensor) -> Tensor:
    inputs, weight = inputs.to(weight.dtype).contiguous(), weight.contiguous()
    output, sizes = torch.empty_like(inputs), inputs.view(-1, weight.shape[0]).shape
    compiled = _compiled(norm_rope.build_rms_norm, "void(intp, intp, intp, intp, intp, float64)", weight.dtype)
    compiled.ctypes(inputs.data_ptr(), output.data_ptr(), weight.data_ptr(), *sizes, epsilon)
    return output


def rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Applies the rotary embedding to `states`, `[1, rows, heads, width]`, and may overwrite them."""
    states, (_, count, heads, width) = states.contiguous(), states.shape
    cos, sin = (it.to(states.dtype).contiguous().view(count, width) for it in (cos, sin))
    compiled = _compiled(norm_rope.build_rope, "void(intp, intp, intp, intp, intp, intp)", states.dtype)
    compiled.ctypes(states.data_ptr(), cos.data_ptr(), sin.data_ptr(), count, heads, width // 2)
    return states


def attend(kv_cache: KVCache, tree: PrefixTree, layer_index: int, query: Tensor) -> Tensor:
    """Returns one layer's attention output for `query`, `[rows, heads, width]`."""
    layer, (count, heads, _), threads = kv_cache.layers[layer_index], query.shape, torch.get_num_threads()
    paired = HAS_PAIRS and layer.dtype == torch.bfloat16 and layer.key_width % (2 * LANES) == 0
    compiled = _compiled(tree_attention.build, "void(voidptr)", layer.dtype, paired, layer.key_width, layer.value_width)
    dtype = layer.dtype if paired else torch.float32
    query, variant, group = query.to(dtype).contiguous(), layer.variant, heads // layer.heads
    output, next_task = query.new_empty(count, heads, layer.value_width), np.zeros(1, np.int64)
    # Tiles are small enough that each thread gets several.
    tile = max(min(QUERIES_PER_TILE // group, -(-count * layer.heads // (3 * threads))), LANES // group, 1)
    tensors = (it.data_ptr() for it in (query, kv_cache.keys[layer_index], kv_cache.values[layer_index], output))
    first_visible = variant.reach.first_visible(tree.positions)
    sinks = np.full(heads, -1e30, np.float32) if variant.sinks is None else variant.sinks.float().numpy()
    arrays = (it.ctypes.data for it in (next_task, tree.positions, first_visible, sinks, tree.edges, tree.slots))
    sizes = (count, len(tree.edges), layer.heads, group, tile, variant.scale, variant.softcap or 0)
    call = np.array((*tensors, *arrays, *sizes), tree_attention.ARGUMENTS)
    _in_parallel(compiled.address, call.ctypes.data, threads, 0)
    if not next_task[0]:  # Compiled code cannot raise. If no thread took a task, none could allocate its buffers.
        raise MemoryError
    return output.to(layer.dtype)
