"""The few operations that Numba cannot spell, written as portable LLVM IR."""

from typing import Any

from marginlearn.compute._compiling import before_compiling, deferred_module, intrinsic

ir, types, cgutils = map(deferred_module, ["llvmlite.ir", "numba.types", "numba.core.cgutils"])

LANES = 64

# Calling BLAS by name, not by address, is what lets a kernel that uses it be cached on disk.
_SGEMM = "marginlearn_sgemm"


@before_compiling
def _name_sgemm() -> None:
    from llvmlite.binding import add_symbol
    from numba.extending import get_cython_function_address

    add_symbol(_SGEMM, get_cython_function_address("scipy.linalg.cython_blas", "sgemm"))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


@intrinsic
def gemm(
    typing_context: Any, out: Any, a: Any, b: Any, b_offset: Any, shape: Any, keep: Any
) -> Any:
    """Compute ``out = a @ b + keep * out`` in float32, for ``shape = (rows, depth, columns)``.

    Each matrix is packed by rows at the start of its array, ``b`` from ``b_offset`` on.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def by_reference(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        zero = ir.IntType(64)(0)
        out, a, b = (
            _address(context, builder, signature.args[position], arguments[position], offset)
            for position, offset in enumerate([zero, zero, arguments[3]])
        )
        # SciPy's BLAS takes integers of 32 or 64 bits, by its build. Sizes go by reference, and
        # Numba's processors put the low bytes first, so 64 bits read right as either.
        rows, depth, columns = map(by_reference, cgutils.unpack_tuple(builder, arguments[4]))
        plain = by_reference(ir.IntType(8)(ord("N")))
        one, keep = by_reference(ir.FloatType()(1.0)), by_reference(arguments[5])
        # BLAS stores by columns, so it is asked for the transpose: outᵀ = bᵀ aᵀ.
        call = [plain, plain, columns, rows, depth, one, b, columns, a, depth, keep, out, columns]
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in call])
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, _SGEMM), call)
        return context.get_dummy_value()

    return types.void(out, a, b, types.int64, types.UniTuple(types.int64, 3), types.float32), emit


def _load_lanes(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    lanes = ir.VectorType(context.get_data_type(array_type.dtype), LANES)
    address = _address(context, builder, array_type, array, offset)
    return builder.load(builder.bitcast(address, lanes.as_pointer()), align=4, typ=lanes)


def _broadcast(builder: Any, value: Any, lanes: int = LANES) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, lanes), None)
    first = builder.insert_element(empty, value, ir.IntType(32)(0))
    all_first = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
    return builder.shuffle_vector(first, empty, all_first)


@intrinsic
def sums_at_most(
    typing_context: Any, a: Any, a_offset: Any, b: Any, b_offset: Any, limit: Any
) -> Any:
    """Return a mask whose bit i says ``a.flat[a_offset + i] + b.flat[b_offset + i] <= limit``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        sums = builder.fadd(
            _load_lanes(context, builder, signature.args[0], *arguments[0:2]),
            _load_lanes(context, builder, signature.args[2], *arguments[2:4]),
        )
        passed = builder.fcmp_ordered("<=", sums, _broadcast(builder, arguments[4]))
        return builder.bitcast(passed, ir.IntType(LANES))

    return types.int64(a, types.int64, b, types.int64, types.float32), emit


@intrinsic
def different_from(typing_context: Any, a: Any, offset: Any, value: Any) -> Any:
    """Return a mask whose bit i says ``a.flat[offset + i] != value``, for int32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = _load_lanes(context, builder, signature.args[0], *arguments[0:2])
        differs = builder.icmp_signed("!=", lanes, _broadcast(builder, arguments[2]))
        return builder.bitcast(differs, ir.IntType(LANES))

    return types.int64(a, types.int64, types.int32), emit


@intrinsic
def sum_rows(
    typing_context: Any, out: Any, out_offset: Any, panel: Any, rows: Any, weights: Any, span: Any
) -> Any:
    """Write ``Σ weights[i] · panel[rows[i]]``, for i in ``range(*span)``, at ``out_offset``.

    The sum stays in registers. A row of ``panel`` has ``LANES`` entries.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def address(position: int, offset: Any) -> Any:
            return _address(context, builder, signature.args[position], arguments[position], offset)

        lanes = ir.VectorType(context.get_data_type(panel.dtype), LANES)
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
        start, stop = cgutils.unpack_tuple(builder, arguments[5])
        with cgutils.for_range(builder, stop, start) as loop:
            offset = builder.mul(builder.load(address(3, loop.index)), start.type(LANES))
            row = _load_lanes(context, builder, signature.args[2], arguments[2], offset)
            weight = _broadcast(builder, builder.load(address(4, loop.index)))
            term = builder.fmul(weight, row, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        target = builder.bitcast(address(0, arguments[1]), lanes.as_pointer())
        builder.store(builder.load(total), target, align=4)
        return context.get_dummy_value()

    return types.void(out, types.int64, panel, rows, weights, types.UniTuple(types.int64, 2)), emit


@intrinsic
def sum_squared_gaps(
    typing_context: Any, a: Any, a_offset: Any, b: Any, b_offset: Any, n_blocks: Any, scale: Any
) -> Any:
    """Return ``Σ ((a − b) · scale)²`` over some blocks of eight entries, in float64.

    Nothing is fused or reordered: each of eight lanes sums its own, and halves are then added.
    """
    if (a.layout, b.layout) != ("C", "C"):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def block(position: int, index: Any) -> Any:
            array, kind = arguments[position], signature.args[position]
            offset = builder.add(arguments[position + 1], builder.mul(index, index.type(8)))
            own = ir.VectorType(context.get_data_type(kind.dtype), 8)
            address = _address(context, builder, kind, array, offset)
            loaded = builder.load(builder.bitcast(address, own.as_pointer()), align=4, typ=own)
            return builder.fpext(loaded, lanes)

        lanes = ir.VectorType(ir.DoubleType(), 8)
        total = cgutils.alloca_once_value(builder, ir.Constant(lanes, None))
        scale = _broadcast(builder, arguments[5], 8)
        with cgutils.for_range(builder, arguments[4]) as loop:
            gaps = builder.fmul(builder.fsub(block(0, loop.index), block(2, loop.index)), scale)
            builder.store(builder.fadd(builder.load(total), builder.fmul(gaps, gaps)), total)
        sums = [builder.extract_element(builder.load(total), ir.IntType(32)(n)) for n in range(8)]
        while half := len(sums) // 2:
            sums = [*map(builder.fadd, sums[:half], sums[half:])]
        return sums[0]

    return types.float64(a, types.int64, b, types.int64, types.int64, types.float64), emit


@intrinsic
def count_bits(typing_context: Any, mask: Any) -> Any:
    """Return how many bits of the mask are set."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), emit


@intrinsic
def lowest_bit(typing_context: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


@intrinsic
def prefetch(typing_context: Any, array: Any, offset: Any) -> Any:
    """Start to bring an entry into the cache. It may lie outside the array: nothing is read."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        # To be read, into every level of the cache, as data.
        call = [address, *(cgutils.int32_t(flag) for flag in (0, 3, 1))]
        prototype = ir.FunctionType(ir.VoidType(), [value.type for value in call])
        function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
        builder.call(function, call)
        return context.get_dummy_value()

    return types.void(array, types.int64), emit
