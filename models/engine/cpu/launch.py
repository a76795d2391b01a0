"""Compiles the kernels for a layer's type and shape, and calls them on tensors."""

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

from lm_eval_ext.models.engine.cpu import lanes, rows, tree_attention
from lm_eval_ext.models.engine.cpu.lanes import HAS_PAIRS, LANES
from lm_eval_ext.models.engine.pool import Layer, Pool
from lm_eval_ext.models.engine.tree import EDGE, Tree

STORED = {torch.float32: np.float32, torch.bfloat16: np.uint16, torch.float16: np.int16}
# Queries in a tile. Each key is fetched once for them all.
QUERIES = 192

# Threads of numba's own would compete with torch's, which spin between two of its operations.
_in_parallel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint)(
    ("GOMP_parallel", ctypes.CDLL(None))
)


def fits(layer: Layer) -> bool:
    return layer.dtype in STORED and layer.key_width % LANES == layer.value_width % LANES == 0


@cache
def _compiled(build: Callable[..., Any], signature: str, dtype: torch.dtype, *shape: int) -> Any:
    work = build(STORED[dtype], *shape)
    # numba names symbols and cache files after the function, and notices changes to that function's file alone.
    digest = xxhash.xxh32_hexdigest(f"{dtype}{shape}{inspect.getsource(lanes)}{EDGE}".encode())
    work.__qualname__ = f"{build.__name__}_{digest}"
    with suppress(Exception):  # The cache cannot be written, or is damaged. Any other error comes again below.
        return cfunc(signature, error_model="numpy", cache=True)(work)
    return cfunc(signature, error_model="numpy")(work)


def rms_norm(weight: Tensor, epsilon: float, inputs: Tensor) -> Tensor:
    inputs, weight = inputs.to(weight.dtype).contiguous(), weight.contiguous()
    output, sizes = torch.empty_like(inputs), inputs.view(-1, weight.shape[0]).shape
    compiled = _compiled(rows.rms_norm, "void(intp, intp, intp, intp, intp, float64)", weight.dtype)
    compiled.ctypes(inputs.data_ptr(), output.data_ptr(), weight.data_ptr(), *sizes, epsilon)
    return output


def rotate(states: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """`states`, `[1, rows, heads, width]`, may be overwritten."""
    states, (_, count, heads, width) = states.contiguous(), states.shape
    cos, sin = (it.to(states.dtype).contiguous().view(count, width) for it in (cos, sin))
    compiled = _compiled(rows.rotation, "void(intp, intp, intp, intp, intp, intp)", states.dtype)
    compiled.ctypes(states.data_ptr(), cos.data_ptr(), sin.data_ptr(), count, heads, width // 2)
    return states


def attend(pool: Pool, tree: Tree, at: int, query: Tensor) -> Tensor:
    layer, (count, heads, _), threads = pool.layers[at], query.shape, torch.get_num_threads()
    paired = HAS_PAIRS and layer.dtype == torch.bfloat16 and layer.key_width % (2 * LANES) == 0
    compiled = _compiled(tree_attention.build, "void(voidptr)", layer.dtype, paired, layer.key_width, layer.value_width)
    dtype = layer.dtype if paired else torch.float32
    query, variant, group = query.to(dtype).contiguous(), layer.variant, heads // layer.heads
    output, turn = query.new_empty(count, heads, layer.value_width), np.zeros(1, np.int64)
    # Small enough that each thread has several turns.
    tile = max(min(QUERIES // group, -(-count * layer.heads // (3 * threads))), LANES // group, 1)
    tensors = (it.data_ptr() for it in (query, pool.keys[at], pool.values[at], output))
    arrays = (it.ctypes.data for it in (turn, tree.positions, tree.edges, tree.slots))
    sizes = (count, len(tree.edges), layer.heads, group, tile, variant.window, variant.scale, variant.softcap or 0)
    call = np.array((*tensors, *arrays, *sizes), tree_attention.CALL)
    _in_parallel(compiled.address, call.ctypes.data, threads, 0)
    if not turn[0]:  # Compiled code cannot raise.
        raise MemoryError
    return output.to(layer.dtype)
