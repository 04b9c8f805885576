"""What NCA and MLKR share: a sum over rows of a function of their soft neighbours.

Row i picks row j with a probability ``pᵢⱼ ∝ exp(−D(i, j))``, and never itself. These are made a
few rows at a time, and turned into forces on the embedded points while they are in cache.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.settings import check_integer, check_n_jobs, check_number
from marginlearn.compute._kernels import Kernel, apply_kernel
from marginlearn.compute._progress import progress
from marginlearn.compute._scatter import reciprocal
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.mahalanobis._differences import apply_map, compose
from marginlearn.mahalanobis._lbfgs import Solution, minimise
from marginlearn.mahalanobis._linear import LinearMetric

Weigh: TypeAlias = Callable[[Any, slice], float]
"""Takes ``exp(−D)`` for a tile of rows, scaled so that each row's largest is 1, and returns their
part of the sum. It replaces each value by minus the slope of that part in its ``D``."""

_TILE_SIZE = 2**17
_N_TASKS = 16
# float32 serves from this many rows on, while squared norms leave it three decimals.
_FLOAT32_ROWS = 2000
_FLOAT32_NORM = 1e4
# The mean squared norm to start from: a row then has a few likely neighbours, not one or all.
_START = 8.0


class SoftNeighborMetric(LinearMetric):
    max_iter: int
    tol: float
    n_jobs: int | None
    verbose: bool

    def _check_settings(self) -> None:
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)
        check_n_jobs(self.n_jobs)

    def _minimise(
        self,
        weigh: Weigh,
        points: Floats,
        deviations: Floats,
        axes: Callable[[int], Floats],
        workers: Workers,
        offset: float = 0.0,
    ) -> Solution:
        """Minimise the sum, from Euclidean distance on the standardised ``points``.

        With fewer components, it starts along that many of ``axes``. The map that it returns is of
        the caller's columns, which had these ``deviations``. ``offset`` is added to a sum that
        may fall to zero, so that ``tol`` stays a share of something.
        """
        L: Floats
        n_features = points.shape[1]
        if (n_components := self._output_size(n_features)) == n_features or self.form != "full":
            L = np.eye(n_features) if self.form == "full" else np.ones(n_features)
        else:
            L = axes(n_components)
        start = L * np.sqrt(_START * len(points)) / np.linalg.norm(apply_map(L, points))

        def loss_and_gradient(L: Floats) -> tuple[float, Floats]:
            loss, forces = soft_sum(apply_map(L, points), weigh, workers)
            gradient = np.einsum("ij,ij->j", forces, points) if L.ndim == 1 else forces.T @ points
            return loss + offset, gradient

        with progress(type(self).__name__, show=self.verbose) as advance:
            solution = minimise(loss_and_gradient, start, self.max_iter, self.tol, advance)
        return replace(solution, L=compose(solution.L, reciprocal(deviations)))

    def _exact_sum(
        self, weigh: Weigh, points: Floats, deviations: Floats, workers: Workers
    ) -> float:
        """Return the sum under the fitted map, in float64."""
        return soft_sum(points @ (self.components_ * deviations).T, weigh, workers, True)[0]


def soft_sum(
    embedded: Floats, weigh: Weigh, workers: Workers, exact: bool = False
) -> tuple[float, Floats]:
    """Return the sum that ``weigh`` defines, and its gradient for each embedded point."""
    n_rows, norms = len(embedded), np.einsum("ij,ij->i", embedded, embedded)
    is_rough = not exact and n_rows >= _FLOAT32_ROWS and norms.mean() < _FLOAT32_NORM
    dtype: Any = np.float32 if is_rough else np.float64
    gaussian = Kernel("rbf").formula
    # One product then gives −D/2 less a constant for each row, and another the weights' sums.
    left = np.column_stack([embedded, np.ones(n_rows)]).astype(dtype)
    right = np.vstack([embedded.T, -norms / 2]).astype(dtype, order="C")
    no_norms = np.zeros(n_rows, dtype)
    tiles = row_blocks(n_rows, max(32, _TILE_SIZE // n_rows, min(256, left.shape[1])))

    def add_up(some: slice) -> tuple[float, Floats]:
        total, sums = 0.0, np.zeros(right.shape, dtype)
        for tile in tiles[some]:
            workers.check()
            weights = left[tile] @ right
            np.fill_diagonal(weights[:, tile], -np.inf)
            apply_kernel(gaussian, weights.reshape(-1), 2 * weights.max(axis=1), no_norms)
            total += weigh(weights, tile)
            sums += left[tile].T @ weights
            sums[:, tile] += (weights @ left).T
        return total, sums

    parts = workers.map(add_up, row_blocks(len(tiles), max(4, -(-len(tiles) // _N_TASKS))))
    sums = sum((part for _, part in parts), np.zeros(right.shape)).T
    return sum(total for total, _ in parts), 2 * (sums[:, :-1] - sums[:, -1:] * embedded)
