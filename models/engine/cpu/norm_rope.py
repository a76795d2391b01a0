"""RMSNorm and rotary embedding kernels for numba. Each takes tensors' addresses, and saves passes over memory."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lm_eval_ext.models.engine.cpu.simd import LANES, array_at, load, splat, store


def build_rms_norm(stored: Any) -> Callable[..., None]:
    """Returns the RMSNorm kernel for arrays of the NumPy type `stored`."""

    def kernel(source: int, target: int, scales: int, rows: int, width: int, epsilon: float) -> None:
        inputs, output, weight = array_at(source, stored), array_at(target, stored), array_at(scales, stored)
        parts = np.empty(LANES, np.float32)
        for row in range(0, rows * width, width):
            squares = splat(0)
            for column in range(0, width, LANES):
                squares = squares + load(inputs, row + column) * load(inputs, row + column)
            store(parts, 0, squares)
            factor = splat(1 / np.sqrt(parts.sum() / width + epsilon))
            for column in range(0, width, LANES):
                store(output, row + column, load(inputs, row + column) * factor * load(weight, column))

    return kernel


def build_rope(stored: Any) -> Callable[..., None]:
    """Returns the in-place rotary kernel. It rotates each column of a head's first half with its twin in the second."""

    def kernel(target: int, cosines: int, sines: int, rows: int, heads: int, half: int) -> None:
        states, cos, sin = array_at(target, stored), array_at(cosines, stored), array_at(sines, stored)
        for row in range(rows):
            for head in range(row * heads, (row + 1) * heads):
                for column in range(0, half, LANES):
                    at, angle = 2 * half * head + column, 2 * half * row + column
                    first, second = load(states, at), load(states, at + half)
                    store(states, at, first * load(cos, angle) - second * load(sin, angle))
                    store(states, at + half, second * load(cos, angle + half) + first * load(sin, angle + half))

    return kernel
