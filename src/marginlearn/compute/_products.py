"""Inner products of what a kernel compares: dense, mostly zero or sparse rows, or any objects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import _safe_indexing

from marginlearn._base.arrays import Floats, Ints, as_array
from marginlearn._base.errors import InputError
from marginlearn.compute import _inverted as inverted
from marginlearn.compute import _mostly_zero as mostly_zero
from marginlearn.compute import _panels as panels
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import full, lanes, load_some, total
from marginlearn.compute._threads import Workers, even_blocks

# Above this share of non-zero entries, a dense product beats a sparse one.
_DENSE_ENOUGH = 0.03


@dataclass(frozen=True)
class Items:
    """The objects that a kernel compares, with the way to take their inner products."""

    data: Any
    norms: Floats  # squared; zero where they are unknown
    multiply: Callable[[Any, Any], Floats]
    has_coordinates: bool = False
    products: Floats | None = None  # of stored items, whose data are their rows in it
    # Set by `as_columns`: gives other items' products with these.
    multiplied_by: "Callable[[Items], Floats] | None" = None

    @classmethod
    def vectors(cls, X: Any, centre: Floats | None) -> Self:
        """Wrap rows less ``centre``, as a dense array. Without one they are held sparse."""
        if centre is None:
            held = inverted.as_rows(X)
            return cls(held, inverted.squared_norms(held), inverted.multiply, True)
        rows = np.ascontiguousarray(X if isinstance(X, np.ndarray) else X.toarray(), np.float64)
        centred = rows - centre if np.count_nonzero(centre) else rows
        _write_norms(norms := np.empty(len(rows)), panels.read_only(centred))
        return cls(centred, norms, _multiply_dense, True)

    @classmethod
    def stored(cls, products: Floats, positions: Ints, norms: Floats | None = None) -> Self:
        """Wrap rows or columns of a matrix of inner products that has been computed already."""
        norms = np.zeros(len(positions)) if norms is None else norms
        products = panels.read_only(products)
        return cls(positions, norms, partial(look_up, products), products=products)

    @classmethod
    def objects(cls, data: Any, function: Callable[[Any, Any], Any]) -> Self:
        return cls(data, np.zeros(count_rows(data)), partial(_call, function))

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, rows: Ints | slice) -> Self:
        data = take_rows(self.data, rows)
        return type(self)(
            data, self.norms[rows], self.multiply, self.has_coordinates, self.products
        )

    @property
    def is_dense(self) -> bool:
        return self.has_coordinates and isinstance(self.data, np.ndarray)

    @cached_property
    def is_mostly_zero(self) -> bool:
        return (
            self.is_dense
            and len(self) >= mostly_zero.FEWEST_ROWS
            and mostly_zero.is_mostly_zero(self.data)
        )

    @property
    def product_cost(self) -> int:
        """The cost of one inner product, in dense multiplications, roughly."""
        return self.data.shape[1] // (3 if self.is_mostly_zero else 1) if self.is_dense else 150

    def compact(self) -> Self:
        """Drop the columns that no sparse row uses. They then multiply only with each other."""
        is_sparse = self.has_coordinates and not self.is_dense
        return replace(self, data=inverted.compact(self.data)) if is_sparse else self

    def as_columns(self) -> Self:
        """Lay the items out as the right side of many blocks, in their present precision."""
        if not self.has_coordinates:
            return self
        return type(self)(self.data, self.norms, self.multiply, True, None, _lay_out(self))

    def times(self, right: "Items") -> Floats:
        """Return the inner products of all pairs, in the precision of these items."""
        if right.multiplied_by is not None:
            return right.multiplied_by(self)
        return np.ascontiguousarray(self.multiply(self.data, right.data), self.norms.dtype)

    @cached_property
    def entries(self) -> mostly_zero.Entries:
        return mostly_zero.entries(self.data)

    def astype(self, dtype: DTypeLike) -> Self:
        data = self.data.astype(dtype, copy=False) if self.has_coordinates else self.data
        norms = self.norms.astype(dtype, copy=False)
        return type(self)(data, norms, self.multiply, self.has_coordinates, self.products)


def count_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take_rows(data: Any, rows: Ints | slice) -> Any:
    is_plain = isinstance(data, np.ndarray | inverted.Rows | sparse.csr_array | sparse.csr_matrix)
    return data[rows] if is_plain else _safe_indexing(data, rows)


def is_dense_enough(X: Any) -> bool:
    return not sparse.issparse(X) or X.nnz >= _DENSE_ENOUGH * X.shape[0] * X.shape[1]


def choose_centre(kernel: str, X: Any) -> Floats | None:
    """Choose the point to subtract from the rows, or None to keep them sparse.

    Where a shift changes nothing, centring saves digits.
    """
    if not is_dense_enough(X):
        return None
    if kernel not in ("rbf", "linear"):
        return np.zeros(X.shape[1])
    sample = X[:: 1 + X.shape[0] // 128]
    sample = sample if isinstance(sample, np.ndarray) else sample.toarray()
    with np.errstate(over="ignore", invalid="ignore"):
        centre = sample.sum(axis=0) / len(sample)
        # Rows that lie around the origin already are spared a copy. A few rows are solved in
        # float64, which has digits to spare, and a linear kernel's intercepts would need mending.
        share = 0.999 if kernel == "linear" and X.shape[0] <= 500 else 0.2
        if centre @ centre < share * np.einsum("ij,ij", sample, sample) / len(sample):
            return np.zeros(X.shape[1])
    if np.count_nonzero(sample) > mostly_zero.MAX_DENSITY * sample.size:
        return centre
    # A column that is often zero has little to gain, and mostly zero rows would lose their zeros.
    return centre * (np.count_nonzero(sample, axis=0) > 0.9 * len(sample))


def as_items(kernel: Any, X: Any, centre: Floats | None) -> Items:
    if callable(kernel):
        return Items.objects(X, kernel)
    if kernel == "precomputed":
        return Items.stored(X, np.arange(len(X)))
    return Items.vectors(X, centre)


def stored_products(left: Items, right: Items, dtype: DTypeLike, workers: Workers) -> Items:
    """Compute all products of ``left`` with ``right``, and return ``left`` as stored items."""
    products, rows = np.empty((len(left), len(right)), dtype), left.astype(dtype)
    columns = right.astype(dtype).as_columns()

    def fill(block: slice) -> None:
        products[block] = rows[block].times(columns)

    workers.map(fill, even_blocks(len(left), 96))
    return Items.stored(products, np.arange(len(left)), left.norms)


def squared_distances(left: Items, right: Items) -> Floats:
    """Compute the squared distances of all pairs.

    They are exact to the rounding of the items' norms, so centre the items first.
    """
    values = left.multiply(-2 * left.data, right.data)
    values += left.norms[:, None]
    values += right.norms
    return np.maximum(values, 0, out=values)


def _lay_out(right: Items) -> Callable[[Items], Floats]:
    size = len(right)
    if not right.is_dense:
        index = inverted.invert(right.data)
        return lambda left: inverted.look_up(left.data, index)
    if right.is_mostly_zero:
        wide = mostly_zero.lay_out(right.data)
        return lambda left: mostly_zero.multiply(left.entries, wide, size)
    dense = panels.lay_out(right.data)
    return lambda left: panels.multiply(left.data, dense, size)


def _multiply_dense(left: Floats, right: Floats) -> Floats:
    return left @ right.T


def _call(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Floats:
    found = as_array(function(left, right))
    values = np.array(found.toarray() if sparse.issparse(found) else found, np.float64)
    shape = count_rows(left), count_rows(right)
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(
            f"Given {shape[0]} and {shape[1]} rows, the kernel must return finite values of shape "
            f"{shape}; it returned shape {values.shape}."
        )
    return values


@compiled(_nrt=False)
def _write_norms(norms: Floats, rows: Floats) -> None:
    depth = rows.shape[1]
    for row in range(len(rows)):
        squares = full(rows, 0)
        for axis in range(0, depth, lanes(rows)):
            some = load_some(rows, row * depth + axis, depth - axis)
            squares += some * some
        norms[row] = total(squares)


@compiled
def look_up(products: Floats, rows: Ints, columns: Ints) -> Floats:
    values = np.empty((len(rows), len(columns)), products.dtype)
    for i in range(len(rows)):
        for j in range(len(columns)):
            values[i, j] = products[rows[i], np.uint64(columns[j])]
    return values
