"""A SIMD register as a numba type, because numba does not itself keep running sums in registers across a loop.

A register has `LANES` float32 values. Arrays are flat. numba has no 16-bit floats, so `uint16` stands for bfloat16,
`int16` for float16, and `uint32` for a pair of bfloat16 values, which some processors multiply at once.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, config, njit, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES).split(",")
LANES = 16 if "+avx512f" in _FEATURES else 8
# SSE4a identifies AMD. On Intel's processors, multiplying bfloat16 pairs is half as fast as using float32.
HAS_PAIRS = {"+avx512f", "+avx512bf16", "+sse4a"} <= set(_FEATURES)
FLOATS, WORDS, HALVES = (ir.VectorType(it, LANES) for it in (ir.FloatType(), ir.IntType(32), ir.IntType(16)))
inline = njit(forceinline=True, error_model="numpy")


class _Lanes(types.Type):
    pass


lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, FLOATS))


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda left, right: lanes if left == right == lanes else None)
    lower_builtin(function, lanes, lanes)(lambda context, builder, signature, values: emit(builder, *values))


_define(operator.add, lambda builder, left, right: builder.fadd(left, right, flags=["contract"]))
_define(operator.sub, lambda builder, left, right: builder.fsub(left, right, flags=["contract"]))
_define(operator.mul, lambda builder, left, right: builder.fmul(left, right, flags=["contract"]))
_define(operator.truediv, lambda builder, left, right: builder.fdiv(left, right))


def _splat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(FLOATS(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, WORDS(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [it.type for it in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return lanes(types.float32), lambda context, builder, _, values: _splat(builder, *values)


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return lanes(lanes, lanes, lanes, lanes), emit


def _address(context: Any, builder: Any, array: Any, place: Any, kind: Any) -> Any:
    """Returns a pointer to an array's element. `place` holds the array's LLVM value and the index."""
    data = context.make_array(array)(context, builder, place[0]).data
    return builder.bitcast(builder.gep(data, [place[1]]), kind.as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = {types.uint16: ir.IntType(16), types.int16: ir.HalfType()}.get(array.dtype, ir.FloatType())
        found = builder.load(_address(context, builder, array, values[:2], ir.VectorType(kind, LANES)), align=2)
        if array.dtype == types.uint16:
            return builder.bitcast(builder.shl(builder.zext(found, WORDS), WORDS(16)), FLOATS)
        return builder.fpext(found, FLOATS)

    return lanes(array, types.intp), emit


def _rounded(builder: Any, value: Any) -> Any:
    """Returns 32-bit words whose upper halves are the nearest bfloat16 values."""
    return builder.add(builder.bitcast(value, WORDS), WORDS(0x8000))


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """Writes a register into an array, which must not be of float16."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = values[2]
        if array.dtype == types.uint16:
            stored = builder.trunc(builder.lshr(_rounded(builder, stored), WORDS(16)), HALVES)
        builder.store(stored, _address(context, builder, array, values[:2], stored.type), align=2)

    return types.void(array, types.intp, lanes), emit


@intrinsic
def _pair(_: Any, first: Any, second: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        low, high = (_rounded(builder, it) for it in values)
        return builder.bitcast(builder.or_(builder.lshr(low, WORDS(16)), builder.and_(high, WORDS(-0x10000))), FLOATS)

    return lanes(lanes, lanes), emit


@inline
def store_two(array: Any, line: int, pitch: int, column: int, first: Any, second: Any) -> None:
    """Writes two registers to an even line and the next. In an array of bfloat16 pairs, they share one line."""
    if isinstance(array[0], np.uint32):
        store(array, line // 2 * pitch + column, _pair(first, second))
    else:
        store(array, line * pitch + column, first)
        store(array, (line + 1) * pitch + column, second)


@intrinsic
def add_product(_: Any, total: Any, array: Any, at: Any, factor: Any) -> Any:
    """Returns `total + array[at] * factor`. For an array of bfloat16 pairs, both products are added."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        word = _splat(builder, builder.load(_address(context, builder, array, values[1:3], ir.FloatType())))
        if array.dtype == types.uint32:
            pairs = (builder.bitcast(it, WORDS) for it in (values[3], word))
            return _call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", FLOATS, values[0], *pairs)
        return _call(builder, f"llvm.fmuladd.v{LANES}f32", FLOATS, word, values[3], values[0])

    return lanes(lanes, array, types.intp, lanes), emit


@intrinsic
def prefetch(_: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, array, values[:2], cgutils.int8_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, *map(cgutils.int32_t, (0, 3, 1)))

    return types.void(array, types.intp), emit


@intrinsic
def _as_exponent(_: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(values[0], WORDS), WORDS(23)), FLOATS)

    return lanes(lanes), emit


@inline
def exp2(power: Any) -> Any:
    """Returns 2 to the given power, which may be at most 127. Below -126.5 the result is exactly 0."""
    power = if_less(power, splat(-127), splat(-127), power)
    # At this size a float has no fraction, so its last bits are the rounded power plus the exponent's bias.
    whole = power + splat(2**23 + 127)
    part = power - (whole - splat(2**23 + 127))
    series = splat(1.5403530e-4)  # ln(2) ** n / n!, from n = 6 down.
    for term in (1.3333558e-3, 9.6181291e-3, 5.5504109e-2, 0.24022651, 0.69314718, 1.0):
        series = series * part + splat(term)
    return series * _as_exponent(whole)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    return types.voidptr(types.intp), lambda context, builder, _, values: builder.inttoptr(*values, cgutils.voidptr_t)


@inline
def array_at(address: int, dtype: Any) -> Any:
    """Returns the array at a memory address. Its length is not known, and nothing checks the bounds."""
    return carray(_pointer(address), 1 << 48, dtype)


@intrinsic
def fetch_and_increment(_: Any, counter: Any) -> Any:
    """Atomically adds one to the first element of an array that threads share, and returns its old value."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(counter)(context, builder, values[0]).data
        return builder.atomic_rmw("add", data, cgutils.intp_t(1), "monotonic")

    return types.intp(counter), emit
