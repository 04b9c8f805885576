"""Projection onto the positive semi-definite matrices, and its derivative."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats


@dataclass(frozen=True)
class Spectrum:
    """The eigendecomposition of a symmetric matrix. A diagonal one needs no vectors."""

    values: Floats
    vectors: Floats | None

    @classmethod
    def of(cls, matrix: Floats) -> Self:
        return cls(matrix, None) if matrix.ndim == 1 else cls(*np.linalg.eigh(matrix))

    @cached_property
    def positive_part(self) -> Floats:
        kept = np.maximum(self.values, 0)
        return kept if self.vectors is None else self.vectors * kept @ self.vectors.T

    @property
    def negative_factor(self) -> Floats:
        """The factor ``L`` such that the matrix is its positive part less ``LᵀL``."""
        roots = np.sqrt(np.maximum(-self.values, 0))
        return roots if self.vectors is None else (self.vectors * roots).T

    def derivative(self, change: Floats) -> Floats:
        """Return how the positive part moves when the matrix moves by ``change``."""
        if self.vectors is None:
            return self._slopes * change
        turned = self.vectors.T @ change @ self.vectors
        return self.vectors @ (self._slopes * turned) @ self.vectors.T

    @property
    def derivative_diagonal(self) -> Floats:
        """The approximate slope of each entry of the positive part in the matrix's same entry."""
        if self.vectors is None:
            return self._slopes
        return self.vectors**2 @ self._slopes @ self.vectors.T**2

    @cached_property
    def _slopes(self) -> Floats:
        """The divided differences of ``max(x, 0)`` between the eigenvalues."""
        if self.vectors is None:
            return (self.values > 0).astype(float)
        kept, sizes = np.maximum(self.values, 0), np.abs(self.values) + 1e-300
        return np.add.outer(kept, kept) / np.add.outer(sizes, sizes)


def outer(vector: Floats, ndim: int) -> Floats:
    """Return ``vector vectorᵀ``, or only its diagonal."""
    return vector * vector if ndim == 1 else np.outer(vector, vector)
