"""Blocks of kernel values: one product, then one fused pass over it while it is in cache."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn.compute._compiling import compiled
from marginlearn.compute._products import Items


@dataclass(frozen=True)
class Kernel:
    """A function of inner products. "linear" leaves them as they are."""

    name: str = "linear"
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def block(self, left: Items, right: Items) -> Floats:
        """Return the values for all pairs, in the precision of the items."""
        values = left.times(right)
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
