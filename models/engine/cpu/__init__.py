"""Faster ways to the same results on a CPU."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

from torch import Tensor

from lm_eval_ext.models.engine.pool import Pool
from lm_eval_ext.models.engine.tree import Tree


def attention_kernel(pool: Pool) -> Callable[[Tree, int, Tensor], Tensor] | None:
    """The compiled kernel, where it can run. It borrows torch's OpenMP threads."""
    if pool.device.type != "cpu" or sys.platform != "linux" or not hasattr(ctypes.CDLL(None), "GOMP_parallel"):
        return None
    from lm_eval_ext.models.engine.cpu import launch

    return partial(launch.attend, pool) if all(map(launch.fits, pool.layers)) else None
