"""Blocks of kernel values: one product, then one fused pass over it while it is in cache."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn.compute._compiling import compiled
from marginlearn.compute._products import Items
from marginlearn.compute._simd import (
    as_written,
    broadcast,
    exp_negative,
    full,
    lanes,
    load_some,
    maximum,
    store_some,
    where_at_least,
)

_NAMES = ["linear", "poly", "rbf", "sigmoid"]
LINEAR, POLY, RBF, SIGMOID = range(len(_NAMES))


class Formula(NamedTuple):
    """A kernel as compiled code reads it."""

    kind: int
    gamma: float
    degree: int
    coef0: float


@dataclass(frozen=True)
class Kernel:
    """A function of inner products. "linear" leaves them as they are."""

    name: str = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @cached_property
    def formula(self) -> Formula:
        kind = _NAMES.index(self.name)
        return Formula(kind, float(self.gamma), int(self.degree), float(self.coef0))

    def block(self, left: Items, right: Items) -> Floats:
        """Return the values for all pairs, in the precision of the items."""
        values = left.times(right)
        if self.name != "linear":
            apply_kernel(self.formula, values.reshape(-1), left.norms, right.norms)
        return values

    def sensitivity(self, norm: Any) -> Any:
        """Bound a value's change for a unit relative error, among items up to this norm²."""
        if self.name == "rbf":
            return 1 + 2 * self.gamma * norm
        if self.name == "linear":
            return norm
        inner = self.gamma * norm + abs(self.coef0)
        if self.name == "sigmoid":
            return 1 + inner
        with np.errstate(over="ignore"):
            return (1 + self.degree) * np.power(inner, self.degree)

    def suits_float32(self, norm: float) -> bool:
        """Return whether nothing on the way to a value would overflow or vanish."""
        return all(1e-15 < size < 1e15 for size in (norm, self.gamma, self.sensitivity(norm)))


def resolve_gamma(gamma: float | str, X: Any) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        variance = _variance(X)
    if not np.isfinite(variance):
        raise InputError("The data's variance overflows; scale it, as StandardScaler does.")
    return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0


def _variance(X: Any) -> float:
    """Compute the variance of all entries.

    It makes no copy of them where their mean is small enough to cost no digits.
    """
    size, values = X.shape[0] * X.shape[1], X.data if sparse.issparse(X) else X.ravel("K")
    mean, square = values.sum(dtype=float) / size, np.einsum("i,i", values, values) / size
    if values.dtype == np.float64 and mean * mean < 0.999 * square < np.inf:
        return square - mean * mean
    deviations = values - mean
    return (np.einsum("i,i", deviations, deviations) + (size - len(values)) * mean * mean) / size


@compiled(_nrt=False)
def apply_kernel(formula: Formula, values: Floats, left_norms: Floats, right_norms: Floats) -> None:
    """Turn inner products into kernel values in place. ``values`` is the flattened block."""
    as_written()
    kind, width, step = formula.kind, len(right_norms), lanes(values)
    gamma, coef0 = full(values, formula.gamma), full(values, formula.coef0)
    for row in range(len(left_norms) * (kind != LINEAR)):
        start, norm = row * width, broadcast(left_norms, row)
        for j in range(0, width, 2 * step):
            k = j + step if j + step < width else j
            x, y = load_some(values, start + j, width - j), load_some(values, start + k, width - k)
            if kind == RBF:
                x = x + x - (norm + load_some(right_norms, j, width - j))
                y = y + y - (norm + load_some(right_norms, k, width - k))
                a, b = exp_negative(gamma * x, gamma * y)
            elif kind == POLY:
                x, y = gamma * x + coef0, gamma * y + coef0
                a = b = full(values, 1)
                for _ in range(formula.degree):
                    a, b = a * x, b * y
            else:
                x, y = gamma * x + coef0, gamma * y + coef0
                a, b = exp_negative(-2 * maximum(x, 0 - x), -2 * maximum(y, 0 - y))
                a = where_at_least(x, 0, 1 - a, a - 1) / (1 + a)
                b = where_at_least(y, 0, 1 - b, b - 1) / (1 + b)
            store_some(values, start + j, width - j, a)
            store_some(values, start + k, width - k, b)
