"""Blocks of kernel values: one product, then one fused pass over it while it is in cache."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.utils import _safe_indexing
from sklearn.utils.extmath import row_norms

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.compute import _thin as thin
from marginlearn.compute._compiling import compiled

# Above this share of non-zero entries, a dense product beats a sparse one.
_DENSE_ENOUGH = 0.03


@dataclass(frozen=True)
class Items:
    """Whatever a kernel compares, with the way to take their inner products."""

    data: Any
    norms: Floats  # squared; zero where they are unknown
    multiply: Callable[[Any, Any], Floats]
    has_coordinates: bool = False
    panels: Floats | None = None  # of thin rows

    @classmethod
    def vectors(cls, X: Any, centre: Floats | None) -> Self:
        """Rows less ``centre``, as a dense array. Without one they are held sparse."""
        if centre is None:
            X = sparse.csr_array(X)
            return cls(X, row_norms(X, squared=True), _multiply_sparse, True)
        centred = (X.toarray() if sparse.issparse(X) else X) - centre
        return cls(centred, np.einsum("ij,ij->i", centred, centred), _multiply_dense, True)

    @classmethod
    def stored(cls, products: Floats, positions: Ints, norms: Floats | None = None) -> Self:
        """Rows or columns of a matrix of inner products that has been computed already."""
        norms = np.zeros(len(positions)) if norms is None else norms
        return cls(positions, norms, partial(_look_up, products))

    @classmethod
    def objects(cls, data: Any, function: Callable[[Any, Any], Any]) -> Self:
        return cls(data, np.zeros(count_rows(data)), partial(_call, function))

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, rows: Ints | slice) -> Self:
        data = take_rows(self.data, rows)
        return type(self)(data, self.norms[rows], self.multiply, self.has_coordinates)

    def as_columns(self) -> Self:
        """Laid out to be the right side of many blocks, in their present precision."""
        is_dense = self.has_coordinates and isinstance(self.data, np.ndarray)
        if (
            is_dense
            and len(self) >= thin.FEWEST_ROWS
            and thin.shares(self.data).mean() <= thin.THIN
        ):
            return replace(self, panels=thin.lay_out(self.data))
        return self

    @cached_property
    def entries(self) -> thin.Entries:
        return thin.entries(self.data)

    def astype(self, dtype: DTypeLike) -> Self:
        data = self.data.astype(dtype, copy=False) if self.has_coordinates else self.data
        return replace(self, data=data, norms=self.norms.astype(dtype, copy=False))


def count_rows(data: Any) -> int:
    return data.shape[0] if hasattr(data, "shape") else len(data)


def take_rows(data: Any, rows: Ints | slice) -> Any:
    return data[rows] if isinstance(data, np.ndarray) else _safe_indexing(data, rows)


def is_dense_enough(X: Any) -> bool:
    return not sparse.issparse(X) or X.nnz >= _DENSE_ENOUGH * X.shape[0] * X.shape[1]


@dataclass(frozen=True)
class Kernel:
    """A function of inner products. "linear" leaves them as they are."""

    name: str = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def block(self, left: Items, right: Items) -> Floats:
        """Return the values for all pairs, in the precision of the items."""
        if right.panels is None:
            values = np.ascontiguousarray(left.multiply(left.data, right.data), left.norms.dtype)
        else:
            values = thin.multiply(left.entries, right.panels, len(right))
        if self.name == "rbf":
            gaussian = gaussian32 if values.dtype == np.float32 else gaussian64
            gaussian(values, left.norms, right.norms, values.dtype.type(self.gamma))
        elif self.name != "linear":
            values *= self.gamma
            values += self.coef0
            if self.name == "poly":
                _power(values, self.degree)
            else:
                np.tanh(values, out=values)
        return values

    def sensitivity(self, norm: float) -> float:
        """How far a value may move for a unit relative error, among items up to this norm²."""
        inner = self.gamma * norm + abs(self.coef0)
        if self.name == "poly":
            with np.errstate(over="ignore"):
                return float((1 + self.degree) * np.float64(inner) ** self.degree)
        return {"rbf": 1 + 2 * self.gamma * norm, "sigmoid": 1 + inner}.get(self.name, norm)

    def suits_float32(self, norm: float) -> bool:
        """Whether nothing on the way to a value would overflow or vanish."""
        return all(1e-15 < size < 1e15 for size in (norm, self.gamma, self.sensitivity(norm)))


def resolve_gamma(gamma: float | str, X: Any) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    if not np.isfinite(variance):
        raise InputError("The data's variance overflows; scale it, as StandardScaler does.")
    return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0


def choose_centre(kernel: str, X: Any) -> Floats | None:
    """None keeps rows sparse. Where a shift changes nothing, centring saves digits."""
    if not is_dense_enough(X):
        return None
    if kernel not in ("rbf", "linear"):
        return np.zeros(X.shape[1])
    centre = np.asarray(X.mean(axis=0)).ravel()
    # A column that is mostly zero has little to gain, and thin rows would lose their zeros.
    shares = thin.shares(X)
    return centre * (shares > 0.5) if shares.mean() <= thin.THIN else centre


def as_items(kernel: Any, X: Any, centre: Floats | None) -> Items:
    if callable(kernel):
        return Items.objects(X, kernel)
    if kernel == "precomputed":
        return Items.stored(X, np.arange(len(X)))
    return Items.vectors(X, centre)


def squared_distances(left: Items, right: Items) -> Floats:
    """Exact to the rounding of the items' norms, so centre them first."""
    values = left.multiply(-2 * left.data, right.data)
    values += left.norms[:, None]
    values += right.norms
    return np.maximum(values, 0, out=values)


def _multiply_dense(left: Floats, right: Floats) -> Floats:
    return left @ right.T


def _multiply_sparse(left: Any, right: Any) -> Floats:
    return (left @ right.T).toarray()


def _call(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Floats:
    found = function(left, right)
    values = np.array(found.toarray() if sparse.issparse(found) else found, np.float64)
    shape = count_rows(left), count_rows(right)
    if values.shape != shape or not np.isfinite(values).all():
        raise InputError(
            f"Given {shape[0]} and {shape[1]} rows, the kernel must return finite values of shape "
            f"{shape}; it returned shape {values.shape}."
        )
    return values


@compiled
def _look_up(products: Floats, rows: Ints, columns: Ints) -> Floats:
    values = np.empty((len(rows), len(columns)), products.dtype)
    for i in range(len(rows)):
        for j in range(len(columns)):
            values[i, j] = products[rows[i], np.uint64(columns[j])]
    return values


@compiled
def _power(values: Floats, degree: int) -> None:
    power = np.empty(values.shape[1], values.dtype)
    for i in range(len(values)):
        power[:] = 1
        for _ in range(degree):
            for j in range(len(power)):
                power[j] *= values[i, j]
        for j in range(len(power)):
            values[i, j] = power[j]


# The C library's exp takes one number at a time. These two vectorise: they split off a power of
# two, which is put together from its bits, and sum the Taylor series of what is left. Adding
# 1.5 · 2^(mantissa bits) rounds to a whole number and leaves it in the lowest bits. Results too
# small to matter become zero, because subnormal numbers slow later products down.
_SERIES64 = tuple(1 / math.factorial(power) for power in range(12, -1, -1))
_SERIES32 = tuple(np.float32(term) for term in _SERIES64[-7:])


@compiled(fastmath={"contract"})
def gaussian32(values: Any, left_norms: Any, right_norms: Any, gamma: Any) -> None:
    f32, shifter = np.float32, np.float32(1.5 * 2**23 + 127)
    for i in range(len(values)):
        norm = left_norms[i]
        for j in range(values.shape[1]):
            x = gamma * (values[i, j] + values[i, j] - norm - right_norms[j])
            x = x if x < 0 else f32(0)
            shifted = x * f32(1.4426950408889634) + shifter
            whole = shifted - shifter
            rest = x - whole * f32(0.693359375) + whole * f32(2.12194440e-4)
            total = f32(0)
            for term in _SERIES32:
                total = total * rest + term
            total *= np.int32(f32(shifted).view(np.int32) << 23).view(np.float32)
            values[i, j] = total if x > f32(-50) else f32(0)


@compiled(fastmath={"contract"})
def gaussian64(values: Any, left_norms: Any, right_norms: Any, gamma: Any) -> None:
    shifter = 1.5 * 2**52 + 1023
    for i in range(len(values)):
        norm = left_norms[i]
        for j in range(values.shape[1]):
            x = gamma * (values[i, j] + values[i, j] - norm - right_norms[j])
            x = x if x < 0 else 0.0
            shifted = x * 1.4426950408889634 + shifter
            whole = shifted - shifter
            rest = x - whole * 0.693359375 + whole * 2.1219444005469058e-4
            total = 0.0
            for term in _SERIES64:
                total = total * rest + term
            total *= np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
            values[i, j] = total if x > -500 else 0.0
