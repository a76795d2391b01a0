"""Faster ways to the same results on a CPU."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType

import torch
from torch import Tensor

from lm_eval_ext.logs import log
from lm_eval_ext.models.engine.pool import Pool
from lm_eval_ext.models.engine.tree import Tree


def has_avx() -> bool:
    return torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_matrix_units(pool: Pool) -> bool:
    """Intel's AMX, which torch's own attention uses for bfloat16 and the kernel does not."""
    return pool.layers[0].dtype == torch.bfloat16 and getattr(torch.cpu, "_is_amx_tile_supported", bool)()


def reuse_freed_memory() -> None:
    """Free one large block, so that each layer's memory is not paged in anew.

    glibc keeps free memory of up to twice the largest block, under 32 MiB, that it has had back.
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def kernels() -> ModuleType | None:
    """`launch`, where it can run. It borrows torch's OpenMP threads."""
    if not (has_avx() and sys.platform == "linux" and hasattr(ctypes.CDLL(None), "GOMP_parallel")):
        return None
    try:
        from lm_eval_ext.models.engine.cpu import launch
    except ImportError as error:  # As after an upgrade of NumPy beyond what numba allows.
        log.warning(f"The engine goes on without its CPU kernels, because numba does not load: {error}")
        return None
    return launch


def attention_kernel(pool: Pool) -> Callable[[Tree, int, Tensor], Tensor] | None:
    launch = kernels() if pool.device.type == "cpu" else None
    return partial(launch.attend, pool) if launch and all(map(launch.fits, pool.layers)) else None
