"""The kernel matrix of a small problem, whose rows are computed when they are first needed."""

from typing import Any, NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._kernels import LINEAR, RBF, Formula, apply_kernel
from marginlearn.compute._panels import multiply_row, pack, read_only
from marginlearn.compute._simd import aligned, full, lanes, load, load_float64, padded, store

# The rows of `Matrix.vectors`.
RESIDUAL, DIAGONAL, NORMS, MASKS = range(4)
_N_VECTORS = MASKS + 4


class Matrix(NamedTuple):
    """It has room for problems up to some size. Each takes the start of every array."""

    formula: Formula
    source: Floats  # a point in each row, or else the inner products of all pairs
    has_points: bool
    positions: Ints  # each variable's row in the source
    panels: Floats  # the variables' points, laid out
    values: Floats  # flat: the rows so far, each padded to whole vectors
    offsets: Ints  # where each variable's row starts, or -1; and last, where the next one will
    vectors: Floats  # flat: one number for each variable, in each of the rows named above
    moves: Floats  # (2, size): β before the last steps, and then the changes that are not zero
    moved: Ints  # the offsets of those

    @classmethod
    def with_room(cls, formula: Formula, source: Floats, has_points: bool, size: int) -> Self:
        stride = padded(size, source.dtype)
        n_panels, n_vectors = stride * source.shape[1] * has_points, stride * _N_VECTORS
        floats = aligned(n_panels + n_vectors + size * stride, source.dtype)
        panels, rest = floats[:n_panels], floats[n_panels:]
        positions, offsets, moved = np.empty((3, size + 1), np.int64)
        arrays = panels, rest[n_vectors:], offsets, rest[:n_vectors], np.empty((2, size)), moved
        return cls(formula, read_only(source), has_points, positions, *arrays)

    @classmethod
    def of_block(cls, block: Floats) -> Self:
        """A matrix that is known in full, with rows that are padded already."""
        size, stride = block.shape
        offsets, vectors = np.arange(size + 1) * stride, aligned(stride * _N_VECTORS, block.dtype)
        vectors[DIAGONAL * stride :][:stride] = 0
        vectors[DIAGONAL * stride :][:size] = block.diagonal()
        arrays = offsets, vectors, block.reshape(-1), offsets, vectors, np.empty((2, size))
        return cls(Formula(LINEAR, 1.0, 1, 0.0), read_only(block), False, *arrays, offsets.copy())


@compiled(_nrt=False, forceinline=True)
def stride_of(matrix: Matrix, size: int) -> int:
    width = lanes(matrix.values)
    return (size + width - 1) // width * width


@compiled(_nrt=False)
def prepare(matrix: Matrix, size: int, norms: Floats) -> None:
    """Turn to the problem whose ``positions`` have been set. ``norms`` go with the source's rows."""
    stride, vectors = stride_of(matrix, size), matrix.vectors
    for k in range(stride):
        position = matrix.positions[min(k, size - 1)]
        product = norms[position] if matrix.has_points else matrix.source[position, position]
        vectors[NORMS * stride + k] = norms[position]
        vectors[DIAGONAL * stride + k] = 1 if matrix.formula.kind == RBF else product
        matrix.offsets[min(k, size - 1)] = -1
    matrix.offsets[size] = 0
    if matrix.formula.kind != RBF:
        diagonal = vectors[DIAGONAL * stride : (DIAGONAL + 1) * stride]
        apply_kernel(matrix.formula, diagonal, diagonal[:1], diagonal)
    if matrix.has_points:
        pack(matrix.panels, matrix.source, matrix.positions[:size])


@compiled(_nrt=False)
def compute_row(matrix: Matrix, size: int, i: int) -> int:
    stride, offset, position = stride_of(matrix, size), matrix.offsets[size], matrix.positions[i]
    matrix.offsets[i], matrix.offsets[size] = offset, offset + stride
    row = matrix.values[offset : offset + stride]
    if matrix.has_points:
        multiply_row(row, matrix.source, position, matrix.panels)
    else:
        store(row, stride - lanes(row), full(row, 0))
        for k in range(np.uint64(size)):
            row[k] = matrix.source[np.uint64(position), np.uint64(matrix.positions[k])]
    norms = matrix.vectors[NORMS * stride : (NORMS + 1) * stride]
    apply_kernel(matrix.formula, row, norms[i : i + 1], norms)
    return offset


@compiled(_nrt=False)
def subtract_rows(residual: Floats, values: Floats, offsets: Ints, changes: Floats) -> None:
    """``residual -= changes @ rows``, in float64, for rows that start at offsets in ``values``."""
    size, last = len(residual), len(offsets) - 1
    whole = size - size % lanes(residual)
    # Four rows at a time, so that the residual is read and written a quarter as often.
    for m in range(0, last + 1, 4):
        a, b = offsets[m], offsets[min(m + 1, last)]
        c, d = offsets[min(m + 2, last)], offsets[min(m + 3, last)]
        wa, wb = changes[m], changes[m + 1] if m + 1 <= last else 0.0
        wc, wd = changes[m + 2] if m + 2 <= last else 0.0, changes[m + 3] if m + 3 <= last else 0.0
        for k in range(0, whole, lanes(residual)):
            rest: Any = load(residual, k) - wa * load_float64(values, a + k)
            rest = rest - wb * load_float64(values, b + k) - wc * load_float64(values, c + k)
            store(residual, k, rest - wd * load_float64(values, d + k))
        for k in range(whole, size):
            rest = residual[k] - wa * values[a + k] - wb * values[b + k]
            residual[k] = rest - wc * values[c + k] - wd * values[d + k]
