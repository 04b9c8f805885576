"""Products of sparse rows, through an inverted index of the right side.

The work is one multiplication for each column that two rows share. SciPy's sparse product would
invert the right side on every call, and its slices take longer than a small product does.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled


@dataclass(frozen=True)
class Rows:
    """Some rows of a CSR matrix. Taking a few of them copies no entries."""

    starts: Ints
    stops: Ints
    columns: Ints
    values: Floats

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints | slice) -> Self:
        return type(self)(self.starts[rows], self.stops[rows], self.columns, self.values)

    def astype(self, dtype: DTypeLike, copy: bool) -> Self:
        return replace(self, values=self.values.astype(dtype, copy=copy))


class Index(NamedTuple):
    """An inverted index: a sparse matrix's entries, sorted by column.

    Column c's entries are those from ``starts[c]`` to ``starts[c + 1]``.
    """

    starts: Ints
    rows: Ints
    values: Floats
    n_rows: int


def canonical(X: Any) -> Any:
    """Return ``X``, or if it is a CSR matrix that lists an entry twice, a copy that does not."""
    if sparse.issparse(X) and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def as_rows(X: Any) -> Rows:
    X = canonical(X if sparse.issparse(X) and X.format == "csr" else sparse.csr_array(X))
    ends = X.indptr.astype(np.int64)
    return Rows(ends[:-1], ends[1:], X.indices.astype(np.int64), X.data.astype(np.float64))


def squared_norms(rows: Rows) -> Floats:
    norms = np.zeros(len(rows))
    _add_squares(norms, rows.starts, rows.stops, rows.values)
    return norms


def compact(rows: Rows) -> Rows:
    """Renumber the columns without the empty ones, if there are more columns than entries."""
    if rows.columns.max(initial=0) <= len(rows.columns):
        return rows
    return replace(rows, columns=np.unique(rows.columns, return_inverse=True)[1])


def invert(rows: Rows) -> Index:
    width, size = _extent(rows.starts, rows.stops, rows.columns)
    starts, values = np.zeros(width + 2, np.int64), np.empty(size, rows.values.dtype)
    index = Index(starts, np.empty(size, np.int32), values, len(rows))
    _sort_by_column(index, rows.starts, rows.stops, rows.columns, rows.values)
    return index


def look_up(left: Rows, index: Index) -> Floats:
    products = np.zeros((len(left), index.n_rows), index.values.dtype)
    _add_products(products, left.starts, left.stops, left.columns, left.values, index)
    return products


def multiply(left: Rows, right: Rows) -> Floats:
    return look_up(left, invert(right))


@compiled(_nrt=False)
def _add_squares(norms: Floats, starts: Ints, stops: Ints, values: Floats) -> None:
    for row in range(len(norms)):
        for entry in range(starts[row], stops[row]):
            norms[row] += values[entry] * values[entry]


@compiled(_nrt=False)
def _extent(starts: Ints, stops: Ints, columns: Ints) -> tuple[int, int]:
    """Count the columns up to the last that is used, and the entries."""
    width, size = 0, 0
    for row in range(len(starts)):
        size += stops[row] - starts[row]
        for entry in range(starts[row], stops[row]):
            width = max(width, columns[entry] + 1)
    return width, size


@compiled(_nrt=False)
def _sort_by_column(index: Index, starts: Ints, stops: Ints, columns: Ints, values: Floats) -> None:
    """Fill the index by a counting sort.

    As a column fills, its place moves on to the next one's start.
    """
    places = index.starts
    for row in range(len(starts)):
        for entry in range(starts[row], stops[row]):
            places[columns[entry] + 2] += 1
    for column in range(1, len(places)):
        places[column] += places[column - 1]
    for row in range(len(starts)):
        for entry in range(starts[row], stops[row]):
            place = places[columns[entry] + 1]
            index.rows[place], index.values[place] = row, values[entry]
            places[columns[entry] + 1] = place + 1


@compiled(_nrt=False, fastmath={"contract"})
def _add_products(
    products: Floats, starts: Ints, stops: Ints, columns: Ints, values: Floats, index: Index
) -> None:
    places, rows, others, _ = index
    for row in range(len(products)):
        sums = products[row]
        for entry in range(starts[row], stops[row]):
            column, value = columns[entry], values[entry]
            if column < len(places) - 2:
                for place in range(np.uint64(places[column]), np.uint64(places[column + 1])):
                    sums[np.uint32(rows[place])] += value * others[place]
