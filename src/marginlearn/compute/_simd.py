"""A SIMD vector for compiled kernels: 64 bytes of float32 or float64, on any processor.

Numba vectorises only the plainest loops. With this type a kernel keeps its sums in registers, finds
an arg-max without branching, and is written once for both precisions. ``+ - * /`` work on two
vectors, or on a vector and a number. An offset counts entries from the start of a C-ordered array,
and nothing checks it.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np

from marginlearn.compute._compiling import before_compiling, deferred_module, intrinsic

ir, types, cgutils = map(deferred_module, ["llvmlite.ir", "numba.types", "numba.core.cgutils"])

VECTOR_BYTES = 64

_MAY_FUSE = ["contract"]


@cache
def _vector_type() -> Any:
    """Define Numba's type of a vector, which takes the type of its entries."""
    from numba import types
    from numba.extending import models, register_model

    class Vector(types.Type):
        def __init__(self, dtype: Any) -> None:
            self.dtype, self.lanes = dtype, 8 * VECTOR_BYTES // dtype.bitwidth
            super().__init__(f"Vector({dtype})")

        def __reduce__(self) -> tuple[Any, ...]:
            return _vector, (self.dtype,)

    @register_model(Vector)
    class InRegisters(models.PrimitiveModel):
        def __init__(self, manager: Any, vector: Vector) -> None:
            entry = manager.lookup(vector.dtype).get_value_type()
            super().__init__(manager, vector, ir.VectorType(entry, vector.lanes))

    return Vector


def _vector(dtype: Any) -> Any:
    return _vector_type()(dtype)


def padded(count: int, dtype: Any) -> int:
    """Round a number of entries up to whole vectors."""
    return count + -count % (VECTOR_BYTES // np.dtype(dtype).itemsize)


def aligned(size: int, dtype: Any) -> Any:
    """Allocate an empty array whose vectors straddle no cache line.

    Straddling one would halve their speed.
    """
    memory = np.empty(size + VECTOR_BYTES, dtype)
    skipped = -memory.ctypes.data % VECTOR_BYTES // memory.itemsize
    return memory[skipped : skipped + size]


def _pick(builder: Any, a: Any, b: Any, picks: Sequence[int]) -> Any:
    """Select some lanes of ``a`` and then ``b``."""
    return builder.shuffle_vector(
        a, b, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), [*picks])
    )


def _broadcast(builder: Any, value: Any, lanes: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    return _pick(builder, first, empty, [0] * lanes)


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Convert the arguments to vectors of the result's type, broadcasting each number."""
    result = signature.return_type
    return [
        value
        if isinstance(kind, _vector_type())
        else _broadcast(builder, context.cast(builder, value, kind, result.dtype), result.lanes)
        for kind, value in zip(signature.args, arguments, strict=True)
    ]


def _define_operator(symbols: list[Any], instruction: str) -> None:
    from numba.extending import lower_builtin, type_callable

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        operands = _as_vectors(context, builder, signature, arguments)
        return getattr(builder, instruction)(*operands, flags=_MAY_FUSE)

    def result_type(a: Any, b: Any) -> Any:
        return next((kind for kind in (a, b) if isinstance(kind, _vector_type())), None)

    for symbol in symbols:
        type_callable(symbol)(lambda context: result_type)
        for kinds in [
            (_vector_type(), _vector_type()),
            (_vector_type(), types.Number),
            (types.Number, _vector_type()),
        ]:
            lower_builtin(symbol, *kinds)(emit)


@before_compiling
def _define_operators() -> None:
    _define_operator([operator.add, operator.iadd], "fadd")
    _define_operator([operator.sub, operator.isub], "fsub")
    _define_operator([operator.mul, operator.imul], "fmul")
    _define_operator([operator.truediv], "fdiv")


def _address(context: Any, builder: Any, signature: Any, arguments: Any, lanes: int) -> Any:
    """Return the address of the vector at the second argument's offset in the first."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    entries = ir.VectorType(context.get_data_type(signature.args[0].dtype), lanes)
    return builder.bitcast(builder.gep(data, [arguments[1]]), entries.as_pointer()), entries


def _load(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address, entries = _address(context, builder, signature, arguments, signature.return_type.lanes)
    loaded = builder.load(address, align=4, typ=entries)
    return builder.fpext(loaded, context.get_value_type(signature.return_type))


@intrinsic
def as_written(typing_context: Any) -> Any:
    """Keep the compiler from unrolling, vectorising or inlining the kernel that calls this.

    Where the vectors are spelled out, those gain nothing, and take half of the time to compile.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for attribute in ["optsize", "noinline"]:
            builder.function.attributes.add(attribute)
        return context.get_dummy_value()

    return types.void(), emit


@intrinsic
def lanes(typing_context: Any, array: Any) -> Any:
    """Return how many of the array's entries a vector holds."""
    count = _vector(array.dtype).lanes
    return types.int64(array), lambda context, *_: context.get_constant(types.int64, count)


@intrinsic
def load(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load the vector that starts at an offset."""
    return _vector(array.dtype)(array, types.int64), _load


@intrinsic
def load_float64(typing_context: Any, array: Any, offset: Any) -> Any:
    """Load eight entries as float64, whatever the array's precision."""
    return _vector(types.float64)(array, types.int64), _load


@intrinsic
def store(typing_context: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector from an offset on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, _ = _address(context, builder, signature, arguments, vector.lanes)
        builder.store(arguments[2], address, align=4)
        return context.get_dummy_value()

    return types.void(array, types.int64, _vector(array.dtype)), emit


def _masked(builder: Any, verb: str, entries: Any, count: Any, operands: list[Any]) -> Any:
    """Call LLVM's masked load or store, on the first ``count`` lanes."""
    numbers = ir.Constant(ir.VectorType(ir.IntType(32), entries.count), [*range(entries.count)])
    limit = _broadcast(builder, builder.trunc(count, ir.IntType(32)), entries.count)
    operands = [*operands, ir.IntType(32)(4), builder.icmp_signed("<", numbers, limit)]
    operands += [ir.Constant(entries, None)] if verb == "load" else []
    name = f"llvm.masked.{verb}.v{entries.count}f{8 * VECTOR_BYTES // entries.count}.p0"
    returned = entries if verb == "load" else ir.VoidType()
    prototype = ir.FunctionType(returned, [each.type for each in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), operands)


@intrinsic
def load_some(typing_context: Any, array: Any, offset: Any, count: Any) -> Any:
    """Load a vector from a row that has only ``count`` entries left. Lanes past them are zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = signature.return_type.lanes
        address, entries = _address(context, builder, signature, arguments, width)
        is_whole = builder.icmp_signed(">=", arguments[2], ir.IntType(64)(width))
        found = cgutils.alloca_once(builder, entries)
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(address, align=4, typ=entries), found)
            with part:
                builder.store(_masked(builder, "load", entries, arguments[2], [address]), found)
        return builder.load(found)

    return _vector(array.dtype)(array, types.int64, types.int64), emit


@intrinsic
def store_some(typing_context: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Store a vector in a row that has only ``count`` entries left."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, entries = _address(context, builder, signature, arguments, vector.lanes)
        is_whole = builder.icmp_signed(">=", arguments[2], ir.IntType(64)(vector.lanes))
        with builder.if_else(is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(arguments[3], address, align=4)
            with part:
                _masked(builder, "store", entries, arguments[2], [arguments[3], address])
        return context.get_dummy_value()

    return types.void(array, types.int64, types.int64, _vector(array.dtype)), emit


@intrinsic
def broadcast(typing_context: Any, array: Any, offset: Any) -> Any:
    """Return the entry at an offset, in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        entry = builder.load(builder.gep(data, [arguments[1]]))
        return _broadcast(builder, entry, signature.return_type.lanes)

    return _vector(array.dtype)(array, types.int64), emit


@intrinsic
def full(typing_context: Any, array: Any, number: Any) -> Any:
    """Return a number in every lane, in the array's precision."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entry = context.cast(builder, arguments[1], number, array.dtype)
        return _broadcast(builder, entry, signature.return_type.lanes)

    return _vector(array.dtype)(array, number), emit


@intrinsic
def lane_numbers(typing_context: Any, array: Any) -> Any:
    """Return 0, 1, 2 and so on, in the array's precision."""
    vector = _vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return ir.Constant(context.get_value_type(vector), [*map(float, range(vector.lanes))])

    return vector(array), emit


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@intrinsic
def maximum(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the larger in each lane, or ``b`` beside a NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _larger(builder, *_as_vectors(context, builder, signature, arguments))

    return a(a, b), emit


@intrinsic
def square_root(typing_context: Any, vector: Any) -> Any:
    """Return the square root of each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name = f"llvm.sqrt.v{vector.lanes}f{vector.dtype.bitwidth}"
        prototype = ir.FunctionType(arguments[0].type, [arguments[0].type])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, name), arguments
        )

    return vector(vector), emit


@intrinsic
def where_at_least(typing_context: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Return ``then if a >= b else otherwise``, in each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, *choices = _as_vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">=", left, right), *choices)

    return a(a, b, then, otherwise), emit


def _reduction(vector: Any, combine: Callable[[Any, Any, Any], Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        [value], half = arguments, vector.lanes // 2
        while half:
            halves = [_pick(builder, value, value, range(at, at + half)) for at in (0, half)]
            value, half = combine(builder, *halves), half // 2
        return builder.extract_element(value, ir.IntType(32)(0))

    return vector.dtype(vector), emit


@intrinsic
def largest(typing_context: Any, vector: Any) -> Any:
    """Return the largest lane."""
    return _reduction(vector, _larger)


@intrinsic
def total(typing_context: Any, vector: Any) -> Any:
    """Return the sum of the lanes."""
    return _reduction(vector, lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def exp_negative(typing_context: Any, vector: Any, other: Any) -> Any:
    """Compute ``exp(min(x, 0))`` in each lane of two vectors, good to a few bits.

    It splits off a power of two, which is put together from its bits, and sums the Taylor series
    of what is left. Adding 1.5 · 2^(mantissa bits) rounds to a whole number and leaves it in the
    lowest bits. Results too small to matter become zero, because subnormal numbers slow later
    products down. Each step waits for the last, so one vector alone would take as long as two.
    """
    mantissa, bias, degree, floor = {32: (23, 127, 6, -50), 64: (52, 1023, 12, -500)}[
        vector.dtype.bitwidth
    ]

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        width = 2 * vector.lanes
        floats = ir.VectorType(context.get_value_type(vector.dtype), width)
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), width)

        def constant(number: float) -> Any:
            return ir.Constant(floats, [float(number)] * width)

        def multiply_add(a: Any, b: Any, c: Any) -> Any:
            return builder.fadd(builder.fmul(a, b, flags=_MAY_FUSE), c, flags=_MAY_FUSE)

        zero, shifter = constant(0), constant(1.5 * 2**mantissa + bias)
        x = _pick(builder, arguments[0], arguments[1], range(width))
        x = builder.select(builder.fcmp_ordered("<", x, zero), x, zero)
        shifted = multiply_add(x, constant(1 / math.log(2)), shifter)
        whole = builder.fsub(shifted, shifter)
        # ln 2 in two parts, of which the first multiplies exactly.
        rest = multiply_add(whole, constant(-0.693359375), x)
        rest = multiply_add(whole, constant(2.1219444005469058e-4), rest)
        bits = builder.shl(
            builder.bitcast(shifted, integers), ir.Constant(integers, [mantissa] * width)
        )
        is_large = builder.fcmp_ordered(">", x, constant(floor))
        scale = builder.select(is_large, builder.bitcast(bits, floats), zero)
        rest = builder.select(is_large, rest, zero)
        series = constant(1 / math.factorial(degree))
        for power in reversed(range(degree)):
            series = multiply_add(series, rest, constant(1 / math.factorial(power)))
        both = builder.fmul(series, scale)
        halves = [
            _pick(builder, both, both, range(start, start + vector.lanes))
            for start in (0, vector.lanes)
        ]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(vector, 2)(vector, other), emit
