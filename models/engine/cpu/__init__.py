"""Faster ways to the same results on a CPU."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch
from torch import Tensor

from lm_eval_ext.logs import log
from lm_eval_ext.models.engine.attention.prefix_tree import PrefixTree
from lm_eval_ext.models.engine.kv_cache import KVCache


def has_avx() -> bool:
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_amx(kv_cache: KVCache) -> bool:
    """Intel's AMX, which torch's own attention uses for bfloat16 and the kernel does not."""
    return kv_cache.layers[0].dtype == torch.bfloat16 and getattr(torch.cpu, "_is_amx_tile_supported", bool)()


def reuse_freed_memory() -> None:
    """Free one large block, so that each layer's memory is not paged in anew.

    glibc keeps free memory of up to twice the largest block, under 32 MiB, that it has had back.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def load_kernels() -> ModuleType | None:
    """`launch`, where it can run. It borrows torch's OpenMP threads."""
    if not (has_avx() and sys.platform == "linux" and hasattr(ctypes.CDLL(None), "GOMP_parallel")):
        return None
    try:
        from lm_eval_ext.models.engine.cpu import kernels
    except ImportError as error:  # As after an upgrade of NumPy beyond what numba allows.
        log.warning(f"The engine goes on without its CPU kernels, because numba does not load: {error}")
        return None
    return kernels


def attention_kernel(kv_cache: KVCache) -> Callable[[PrefixTree, int, Tensor], Tensor] | None:
    kernels = load_kernels() if kv_cache.device.type == "cpu" else None
    return partial(kernels.attend, kv_cache) if kernels and all(map(kernels.supports, kv_cache.layers)) else None
