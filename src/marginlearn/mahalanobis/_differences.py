"""Squared distances within pairs of rows, and their weighted sums, without outer products.

Here, as in every solver, a vector stands for a diagonal matrix.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._compiling import compiled


@dataclass(frozen=True)
class Differences:
    """The differences ``points[i] - points[j]`` for each row (i, j) of ``pairs``."""

    points: Floats
    pairs: Ints

    @classmethod
    def between(cls, X: Floats, pairs: Ints) -> Self:
        """Keep the rows that occur or, if they are fewer, the differences and a row of zeros."""
        occurs = np.zeros(len(X), bool)
        occurs[pairs] = True
        if len(pairs) < np.count_nonzero(occurs):
            points = np.zeros((len(pairs) + 1, X.shape[1]))
            np.subtract(X[pairs[:, 0]], X[pairs[:, 1]], out=points[1:])
            return cls(points, np.outer(np.arange(1, len(points)), [1, 0]))
        # Subtracting a member first leaves a constant column exactly zero.
        points = np.ascontiguousarray(X[occurs] - X[pairs[0, 0]] if len(pairs) else X[occurs])
        points -= points.sum(axis=0) / max(1, len(points))
        return cls(points, np.ascontiguousarray((occurs.cumsum() - 1)[pairs]))

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, chosen: Ints | Bools | slice) -> Self:
        return self.between(self.points, self.pairs[chosen])

    def mapped(self, L: Floats) -> Self:
        return type(self)(apply_map(L, self.points), self.pairs)

    def squared(self, M: Floats | None = None) -> Floats:
        """Return ``(a − b)ᵀ M (a − b)`` for each pair. By default ``M`` is the identity."""
        mapped = self.points if M is None else apply_map(M, self.points)
        return _inner_products(mapped, self.points, self.pairs)

    def cross(self, other: Self, weights: Floats, diagonal: bool) -> Floats:
        """Return ``Σ weight · δ εᵀ``, for these differences δ and the matching ε in ``other``."""
        forces = _forces(self.points, self.pairs, weights)
        return np.einsum("ij,ij->j", forces, other.points) if diagonal else forces.T @ other.points

    def scatter(self, weights: Floats, diagonal: bool) -> Floats:
        """Return ``Σ weight · (a − b)(a − b)ᵀ``: the gradient of ``weights @ squared(M)``."""
        total = self.cross(self, weights, diagonal)
        return (total + total.T) / 2


def apply_map(L: Floats, rows: Floats) -> Floats:
    return rows * L if L.ndim == 1 else rows @ L.T


def compose(second: Floats, first: Floats) -> Floats:
    return second * first if first.ndim == 1 else second @ first


@compiled(fastmath={"reassoc", "contract"})
def _inner_products(left: Floats, right: Floats, pairs: Ints) -> Floats:
    products = np.empty(len(pairs))
    for pair in range(len(pairs)):
        i, j, total = pairs[pair, 0], pairs[pair, 1], 0.0
        for axis in range(left.shape[1]):
            total += (left[i, axis] - left[j, axis]) * (right[i, axis] - right[j, axis])
        products[pair] = total
    return products


@compiled(fastmath={"contract"})
def _forces(points: Floats, pairs: Ints, weights: Floats) -> Floats:
    forces = np.zeros(points.shape)
    for pair in range(len(pairs)):
        i, j, weight = pairs[pair, 0], pairs[pair, 1], weights[pair]
        if weight:
            for axis in range(points.shape[1]):
                forces[i, axis] += weight * (points[i, axis] - points[j, axis])
            for axis in range(points.shape[1]):
                forces[j, axis] -= weight * (points[i, axis] - points[j, axis])
    return forces
