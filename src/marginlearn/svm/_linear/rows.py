"""The training rows in one layout, dense or sparse, so that each kernel is compiled only once.

Every row ends in a constant feature, which is not stored. Its weight gives the intercept.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._intrinsics import prefetch
from marginlearn.svm._linear.compiling import in_order, inlined, loop, subroutine

# Solvers are chosen by rough times, in nanoseconds. These are for one product with a row.
_DENSE_ENTRY_TIME, _SPARSE_ENTRY_TIME, _ROW_TIME = 0.25, 0.8, 6.0
_DENSE_PAIR_TIME, _SPARSE_PAIR_TIME = 0.045, 0.5  # for each entry of a row's outer product
_SPARSE_BELOW, _DENSE_ABOVE = 0.3, 0.4  # shares of non-zero entries
_FEWEST_SPARSE_COLUMNS = 64
_SAMPLED_ROWS = 64
_NO_COLUMNS = np.zeros(0, np.uint32)


class Rows(NamedTuple):
    """The training rows, dense or sparse, in flat arrays.

    Row i is ``values[starts[i]:starts[i + 1]]``. Sparse rows list their columns.
    """

    values: Floats
    columns: Any  # unsigned, which spares each look-up a test for a negative index
    starts: Ints
    size: int  # the number of features, with the constant one
    constant: float
    is_dense: bool
    row_time: float  # of an inner product with a typical row
    outer_time: float  # of adding its outer product to a matrix


def lay_out(X: Any, constant: float) -> tuple[Rows, Ints]:
    """Return ``X`` in the quicker layout, and the column of ``X`` that each feature stands for."""
    n_rows, width = X.shape
    if sparse.issparse(X):
        if X.nnz <= _DENSE_ABOVE * n_rows * width:
            return _renumbered(X, constant)
        X = X.toarray()
    elif width >= _FEWEST_SPARSE_COLUMNS:
        sample = X[:: max(1, n_rows // _SAMPLED_ROWS)]
        if np.count_nonzero(sample != 0) < _SPARSE_BELOW * sample.size:
            return _sparse_rows(*_compressed(X), width, constant), np.arange(width)
    starts, row_time = np.arange(n_rows + 1) * width, _ROW_TIME + _DENSE_ENTRY_TIME * width
    times = row_time, (width + 3) * (2 + width * _DENSE_PAIR_TIME)
    rows = Rows(_plain(X).ravel(), _NO_COLUMNS, starts, width + 1, constant, True, *times)
    return rows, np.arange(width)


def _renumbered(X: Any, constant: float) -> tuple[Rows, Ints]:
    """Number the columns as they first occur, which drops the empty ones.

    It also gathers the common columns in the cache, and puts a row's rare ones side by side.
    """
    columns, starts = np.array(X.indices[: X.nnz], np.uint32), X.indptr.astype(np.int64)
    places, last_rows, sources = np.zeros((3, X.shape[1]), np.int64)
    width = _renumber(columns, starts, places, last_rows, sources)
    if width < 0:
        X = X.copy()
        X.sum_duplicates()
        return _renumbered(X, constant)
    return _sparse_rows(X.data[: X.nnz], columns, starts, width, constant), sources[:width]


@loop
def _renumber(columns: Any, starts: Ints, places: Ints, last_rows: Ints, sources: Ints) -> int:
    """Return the number of columns in use, or −1 if a row lists one twice."""
    width = 0
    for i in range(1, len(starts)):
        for entry in range(np.uint64(starts[i - 1]), np.uint64(starts[i])):
            column = columns[entry]
            if last_rows[column] == i:
                return -1
            if last_rows[column] == 0:
                places[column], sources[width] = width, column
                width += 1
            columns[entry], last_rows[column] = places[column], i
    return width


def take_rows(X: Rows, rows: Ints) -> Rows:
    """Return a copy of these rows."""
    lengths, starts = X.starts[rows + 1] - X.starts[rows], np.zeros(len(rows) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    if X.is_dense:
        return X._replace(values=as_matrix(X)[rows].ravel(), starts=starts)
    entries = np.arange(starts[-1]) + (X.starts[rows] - starts[:-1]).repeat(lengths)
    return X._replace(values=X.values[entries], columns=X.columns[entries], starts=starts)


def as_matrix(X: Rows) -> Any:
    """Return the rows as an array or a CSR matrix, without the constant feature."""
    shape = len(X.starts) - 1, X.size - 1
    if X.is_dense:
        return X.values.reshape(shape)
    return sparse.csr_array((X.values, X.columns, X.starts), shape=shape)


def _sparse_rows(values: Floats, columns: Any, starts: Ints, width: int, constant: float) -> Rows:
    lengths = np.diff(starts) + 3.0
    row_time = _ROW_TIME + _SPARSE_ENTRY_TIME * float(lengths.sum()) / len(lengths)
    outer_time = _SPARSE_PAIR_TIME * float(lengths.dot(lengths)) / len(lengths)
    return Rows(_plain(values), columns, starts, width + 1, constant, False, row_time, outer_time)


def _plain(values: Floats) -> Floats:
    """Return the values as a writable float64 array in C order.

    Numba would compile every kernel again for an array that is strided or read-only.
    """
    is_plain = values.dtype == np.float64 and values.flags.carray
    return values if is_plain else np.array(values, np.float64, order="C")


def _compressed(X: Floats) -> tuple[Floats, Any, Ints]:
    X = _plain(X)
    count = np.count_nonzero(X != 0)
    values, columns = np.empty(count + 1), np.empty(count + 1, np.uint32)
    starts = np.zeros(len(X) + 1, np.int64)
    _compress(X, values, columns, starts)
    return values[:count], columns[:count], starts


@loop
def _compress(X: Floats, values: Floats, columns: Any, starts: Ints) -> None:
    count = 0
    for i in range(X.shape[0]):
        for j in range(X.shape[1]):
            values[count], columns[count] = X[i, j], j
            count += X[i, j] != 0
        starts[i + 1] = count


@inlined
def dot(X: Rows, i: int, w: Floats) -> float:
    """Return ``xᵢᵀw``."""
    start, stop, total = np.uint64(X.starts[i]), np.uint64(X.starts[i + 1]), 0.0
    if X.is_dense:
        for j in range(stop - start):
            total += X.values[start + j] * w[j]
    else:
        total = _sparse_dot(X.values, X.columns, start, stop, w)
    return total + X.constant * w[np.uint64(X.size - 1)]


@in_order
def _sparse_dot(values: Floats, columns: Any, start: Any, stop: Any, w: Floats) -> float:
    """Compute a sparse row's inner product with ``w``, two entries at a time.

    Vectorised, this loop would end in two more, and short rows would mispredict them all.
    """
    even, odd, one = 0.0, 0.0, np.uint64(1)
    while start + one < stop:
        even += values[start] * w[columns[start]]
        odd += values[start + one] * w[columns[start + one]]
        start += one + one
    return even + odd + (values[start] * w[columns[start]] if start < stop else 0.0)


@inlined
def fetch_row(X: Rows, i: int) -> None:
    """Start to bring the head of a row into the cache."""
    start = X.starts[i]
    for offset in range(0, 32, 8):
        prefetch(X.values, start + offset)
    if not X.is_dense:
        prefetch(X.columns, start)
        prefetch(X.columns, start + 16)


@inlined
def add_row(X: Rows, i: int, factor: float, w: Floats) -> None:
    """Add ``factor · xᵢ`` to ``w``."""
    start, stop = np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])
    if X.is_dense:
        for j in range(stop - start):
            w[j] += factor * X.values[start + j]
    else:
        for entry in range(start, stop):
            w[X.columns[entry]] += factor * X.values[entry]
    w[np.uint64(X.size - 1)] += factor * X.constant


@subroutine
def multiply(X: Rows, w: Floats, out: Floats) -> None:
    """Write ``Xw`` to ``out``."""
    for i in range(len(out)):
        out[i] = dot(X, i, w)


@loop
def add_rows(X: Rows, factors: Floats, w: Floats) -> None:
    """Add ``Xᵀ factors`` to ``w``, reading only the rows whose factor is not 0."""
    for i in range(len(factors)):
        if factors[i] != 0:
            add_row(X, i, factors[i], w)


@loop
def write_squared_norms(X: Rows, out: Floats) -> None:
    for i in range(len(out)):
        total = X.constant * X.constant
        for entry in range(np.uint64(X.starts[i]), np.uint64(X.starts[i + 1])):
            total += X.values[entry] * X.values[entry]
        out[i] = total


@loop
def store_weights(w: Floats, sources: Ints, out: Floats, row: int) -> None:
    """Write ``w`` to ``out[sources, row]``, which holds zeros, and pass over its own zeros."""
    for j in range(len(sources)):
        if w[j] != 0:
            out[sources[j], row] = w[j]


@subroutine
def inner(a: Floats, b: Floats) -> float:
    total = 0.0
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


@subroutine
def mix(keep: float, a: Floats, factor: float, b: Floats) -> None:
    """Replace ``a`` with ``keep · a + factor · b``."""
    for j in range(len(a)):
        a[j] = keep * a[j] + factor * b[j]
