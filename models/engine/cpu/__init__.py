"""Faster attention and layers for x86 processors. This file finds out which of them can run here."""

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


def reuse_freed_memory() -> None:
    """Allocates and frees one large block, so that each layer's memory is not paged in anew.

    glibc keeps free memory of up to twice the size of the largest block, under 32 MiB, that has been freed.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def load_kernels() -> ModuleType | None:
    """Returns the `kernels` module, or None where it cannot run. It needs AVX, Linux and torch's OpenMP threads."""
    if not (has_avx() and sys.platform == "linux" and hasattr(ctypes.CDLL(None), "GOMP_parallel")):
        return None
    try:
        from lm_eval_ext.models.engine.cpu import kernels
    except ImportError as error:  # This happens when NumPy is newer than numba allows.
        log.warning(f"The engine goes on without its CPU kernels, because numba does not load: {error}")
        return None
    return kernels


def attention_kernel(kv_cache: KVCache) -> Callable[[PrefixTree, int, Tensor], Tensor] | None:
    """Returns the compiled attention for this KV cache, or None if the kernel does not support all its layers."""
    kernels = load_kernels() if kv_cache.device.type == "cpu" else None
    return partial(kernels.attend, kv_cache) if kernels and all(map(kernels.supports, kv_cache.layers)) else None
