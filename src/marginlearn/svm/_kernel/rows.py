"""The kernel matrix of a small problem, whose rows are computed when they are first needed."""

from typing import Any, NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._kernels import LINEAR, RBF, Formula, apply_kernel
from marginlearn.compute._panels import multiply_row, pack, read_only
from marginlearn.compute._simd import (
    aligned,
    as_written,
    full,
    lanes,
    load,
    load_float64,
    padded,
    store,
)

# A source has a point in each row; or the inner products of all pairs; or the very matrix of the
# one problem, with its rows padded to whole vectors.
POINTS, PRODUCTS, WHOLE = range(3)
# The rows of `Matrix.vectors`.
RESIDUAL, DIAGONAL, NORMS, MASKS = range(4)
_N_VECTORS = MASKS + 4

AS_GIVEN = Formula(LINEAR, 1.0, 1, 0.0)


class Source(NamedTuple):
    kind: int
    formula: Formula
    array: Floats
    norms: Floats  # squared, of each row's item


class Matrix(NamedTuple):
    """The kernel matrix of a small problem, with its rows computed on demand.

    It has room for problems up to some size. Each takes the start of every array.
    """

    source: Source
    positions: Ints  # where each of the problem's rows is in the source
    panels: Floats  # their points, laid out
    values: Floats  # flat: the rows so far, each padded to whole vectors
    offsets: Ints  # where each row starts, or -1; and last, where the next one will
    vectors: Floats  # flat: a number for each row, under each of the names above
    moves: Floats  # (2, size): the β that the residual knows of; then changes that are not zero
    moved: Ints  # the offsets of those

    @classmethod
    def with_room(cls, source: Source, size: int, n_rows: int) -> Self:
        """Allocate a matrix for problems up to ``size``, which can hold ``n_rows`` kernel rows."""
        kind, formula, array, norms = source
        stride = padded(size, array.dtype)
        n_panels, n_vectors = stride * array.shape[1] * (kind == POINTS), stride * _N_VECTORS
        floats = aligned(n_vectors + n_panels + n_rows * stride * (kind != WHOLE), array.dtype)
        vectors, panels = floats[:n_vectors], floats[n_vectors : n_vectors + n_panels]
        values = array.reshape(-1) if kind == WHOLE else floats[n_vectors + n_panels :]
        source, places = (
            Source(kind, formula, read_only(array), norms),
            np.empty((3, size + 1), np.int64),
        )
        moves = np.empty((2, size))
        return cls(source, places[0], panels, values, places[1], vectors, moves, places[2])


@compiled(_nrt=False)
def prepare(matrix: Matrix, size: int) -> None:
    """Turn to the problem whose ``positions`` have been set."""
    as_written()
    (kind, formula, array, norms), vectors = matrix.source, matrix.vectors
    stride = size + -size % lanes(vectors)
    for k in range(stride):
        row = min(k, size - 1)
        position = matrix.positions[row]
        product = norms[position] if kind == POINTS else array[position, position]
        vectors[NORMS * stride + k] = norms[position]
        vectors[DIAGONAL * stride + k] = 1 if formula.kind == RBF else product
        matrix.offsets[row] = row * stride if kind == WHOLE else -1
    matrix.offsets[size] = 0
    if formula.kind != RBF:
        diagonal = vectors[DIAGONAL * stride : (DIAGONAL + 1) * stride]
        apply_kernel(formula, diagonal, diagonal[:1], diagonal)
    if kind == POINTS:
        pack(matrix.panels, array, matrix.positions[:size])


@compiled(_nrt=False)
def compute_row(matrix: Matrix, size: int, i: int) -> int:
    """Return the new row's offset."""
    as_written()
    (kind, formula, array, _), positions = matrix.source, matrix.positions
    stride, offset = size + -size % lanes(array), matrix.offsets[size]
    matrix.offsets[i], matrix.offsets[size] = offset, offset + stride
    row = matrix.values[offset : offset + stride]
    if kind == POINTS:
        multiply_row(row, array, positions[i], matrix.panels)
    else:
        store(row, stride - lanes(row), full(row, 0))
        products = array[positions[i]]
        for k in range(np.uint64(size)):
            row[k] = products[np.uint64(positions[k])]
    norms = matrix.vectors[NORMS * stride : (NORMS + 1) * stride]
    apply_kernel(formula, row, norms[i : i + 1], norms)
    return offset


@compiled(_nrt=False)
def subtract_rows(residual: Floats, values: Floats, offsets: Ints, changes: Floats) -> None:
    """Subtract ``changes @ rows`` from the residual, in float64.

    The rows start at ``offsets`` in ``values``.
    """
    as_written()
    size, last = len(residual), len(offsets) - 1
    whole = size - size % lanes(residual)
    # Four rows at a time, so that the residual is read and written a quarter as often.
    for m in range(0, last + 1, 4):
        a, b = offsets[m], offsets[min(m + 1, last)]
        c, d = offsets[min(m + 2, last)], offsets[min(m + 3, last)]
        wa, wb = changes[m], changes[m + 1] if m + 1 <= last else 0.0
        wc, wd = changes[m + 2] if m + 2 <= last else 0.0, changes[m + 3] if m + 3 <= last else 0.0
        for k in range(0, whole, lanes(residual)):
            some: Any = load(residual, k) - wa * load_float64(values, a + k)
            some = some - wb * load_float64(values, b + k) - wc * load_float64(values, c + k)
            store(residual, k, some - wd * load_float64(values, d + k))
        for k in range(whole, size):
            one = residual[k] - wa * values[a + k] - wb * values[b + k]
            residual[k] = one - wc * values[c + k] - wd * values[d + k]
