"""A Cholesky factorisation in tiles, on our own threads.

A threaded LAPACK orders its sums by the number of threads. Here LAPACK factors and inverts each
tile on the diagonal, and the rest is products whose shapes depend on the matrix alone.
"""

from functools import partial

import numpy as np
from scipy.linalg import get_lapack_funcs

from marginlearn._base.arrays import Floats
from marginlearn.compute._threads import Workers, row_blocks

_TILE = 256


def inverse_factor(matrix: Floats) -> Floats:
    """Return L⁻¹ of a small matrix L Lᵀ, which it may overwrite."""
    factor, invert = get_lapack_funcs(["potrf", "trtri"], [matrix])
    L, failure = factor(matrix, lower=True, overwrite_a=True)
    if failure:
        raise np.linalg.LinAlgError("The matrix is not positive definite.")
    return invert(L, lower=True, overwrite_c=True)[0]


class Cholesky:
    """The factor L of a matrix, whose tiles below the diagonal it overwrites.

    It raises ``LinAlgError`` if the matrix is not positive definite.
    """

    def __init__(self, matrix: Floats, workers: Workers) -> None:
        self._L, self._workers = matrix, workers
        self._tiles = row_blocks(len(matrix), _TILE)
        self._inverses: list[Floats] = []  # of the tiles on L's diagonal
        for tile in self._tiles:
            done = matrix[tile, : tile.start]
            self._inverses.append(inverse_factor(matrix[tile, tile] - done @ done.T))
            starts = range(tile.stop, len(matrix), 2 * _TILE)
            workers.map(partial(self._eliminate, tile), starts)

    def solve(self, Y: Floats) -> Floats:
        """Return (L Lᵀ)⁻¹ Y."""
        L, X = self._L, Y.astype(self._L.dtype)
        steps = [*zip(self._tiles, self._inverses, strict=True)]
        for tile, inverse in steps:
            X[tile] = inverse @ (X[tile] - L[tile, : tile.start] @ X[: tile.start])
        for tile, inverse in reversed(steps):
            X[tile] = inverse.T @ X[tile]
            X[: tile.start] -= L[tile, : tile.start].T @ X[tile]
        return X

    def inverse_diagonal(self, start: int = 0) -> Floats:
        """Return the diagonal of (L Lᵀ)⁻¹ from ``start`` on. The cost is cubic in what is left."""
        first = start // _TILE
        parts = self._workers.map(self._squared_columns, range(first, len(self._tiles)))
        return np.concatenate([np.empty(0), *parts])[start - first * _TILE :]

    def _eliminate(self, tile: slice, start: int) -> None:
        L, rows, done = self._L, slice(start, start + 2 * _TILE), slice(tile.start)
        L[rows, tile] = (L[rows, tile] - L[rows, done] @ L[tile, done].T) @ self._inverses[-1].T

    def _squared_columns(self, number: int) -> Floats:
        """Return the squared norms of one tile's columns of L⁻¹."""
        top, inverse = self._tiles[number].start, self._inverses[number]
        X = np.empty((len(self._L) - top, len(inverse)), self._L.dtype)
        X[: len(inverse)] = inverse
        for tile, own in zip(self._tiles[number + 1 :], self._inverses[number + 1 :], strict=True):
            above = X[: tile.start - top]
            X[tile.start - top : tile.stop - top] = -own @ (self._L[tile, top : tile.start] @ above)
        return np.einsum("ij,ij->j", X, X)
