"""Compiles the attention kernel for a layer's shape, and runs it on torch's threads."""

import ctypes
import inspect
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import torch
import xxhash
from numba import cfunc
from torch import Tensor

from lm_eval_ext.models.engine.cpu import kernel, lanes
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
def _compiled(dtype: torch.dtype, key_width: int, value_width: int) -> tuple[Any, torch.dtype]:
    """The kernel, and the type of its queries and results."""
    paired = HAS_PAIRS and dtype == torch.bfloat16 and key_width % (2 * LANES) == 0
    work, taken = kernel.build(STORED[dtype], paired, key_width, value_width), dtype if paired else torch.float32
    # numba names symbols and cache files after the function, and notices changes to that function's file alone.
    digest = xxhash.xxh32_hexdigest(f"{inspect.getsource(lanes)}{EDGE}".encode())
    work.__qualname__ = f"attend_{str(dtype).removeprefix('torch.')}_{paired}_{key_width}_{value_width}_{digest}"
    with suppress(Exception):  # The cache cannot be written, or is damaged. Any other error comes again below.
        return cfunc("void(voidptr)", error_model="numpy", cache=True)(work), taken
    return cfunc("void(voidptr)", error_model="numpy")(work), taken


def attend(pool: Pool, tree: Tree, at: int, query: Tensor) -> Tensor:
    layer, (rows, heads, _), threads = pool.layers[at], query.shape, torch.get_num_threads()
    compiled, dtype = _compiled(layer.dtype, layer.key_width, layer.value_width)
    query, variant, group = query.to(dtype).contiguous(), layer.variant, heads // layer.heads
    output, turn = query.new_empty(rows, heads, layer.value_width), np.zeros(1, np.int64)
    # Small enough that each thread has several turns.
    tile = max(min(QUERIES // group, -(-rows * layer.heads // (3 * threads))), LANES // group, 1)
    tensors = (it.data_ptr() for it in (query, pool.keys[at], pool.values[at], output))
    arrays = (it.ctypes.data for it in (turn, tree.positions, tree.edges, tree.slots))
    sizes = (rows, len(tree.edges), layer.heads, group, tile, variant.window, variant.scale, variant.softcap or 0)
    call = np.array((*tensors, *arrays, *sizes), kernel.CALL)
    _in_parallel(compiled.address, call.ctypes.data, threads, 0)
    if not turn[0]:  # Compiled code cannot raise.
        raise MemoryError
    return output.to(layer.dtype)
