"""Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov, 2004)::

    maximise Σᵢ Σ_{j: yⱼ = yᵢ} pᵢⱼ,   with pᵢⱼ ∝ exp(−D(i, j)) and pᵢᵢ = 0

The probabilities are made a few rows at a time, and turned into forces on the embedded points
while they are in cache.
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import check_some_pair
from marginlearn._base.settings import check_integer, check_n_jobs, check_number
from marginlearn.compute._compiling import compiled
from marginlearn.compute._kernels import Kernel, apply_kernel
from marginlearn.compute._progress import progress
from marginlearn.compute._scatter import discriminant_axes, reciprocal, standardize
from marginlearn.compute._threads import Workers, row_blocks, start_workers
from marginlearn.mahalanobis._differences import apply_map, compose
from marginlearn.mahalanobis._lbfgs import minimise
from marginlearn.mahalanobis._linear import LinearMetric, checked_examples

_TILE_SIZE = 2**17
_N_TASKS = 16
# float32 serves from this many rows on, while squared norms leave it three decimals.
_FLOAT32_ROWS = 2000
_FLOAT32_NORM = 1e4
# The mean squared norm to start from: a row then has a few likely neighbours, not one or all.
_START = 8.0


class NCA(LinearMetric):
    """The map under which a random near neighbour most often has a row's own class.

    Time grows with the square of the number of rows, and memory only with their number.

    Parameters
    ----------
    n_components : int, optional
        Output dimensions. The diagonal form keeps that many of the strongest features.
    form : {"full", "diagonal"}, default="full"
    max_iter : int, default=200
    tol : float, default=1e-3
        Stop when the last quarter of the steps gained less than this share of the objective.
        Going on for longer mostly overfits.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float
        How many training rows a random neighbour is expected to classify rightly.
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        form: str = "full",
        max_iter: int = 200,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.form = form
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the map from rows ``X`` and their classes ``y``."""
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)
        check_n_jobs(self.n_jobs)
        rows, _, classes = checked_examples(self, X, y)
        check_some_pair(classes)
        n_components, order = self._output_size(rows.shape[1]), np.argsort(classes, kind="stable")
        (points, deviations), classes = standardize(rows[order]), classes[order]
        with start_workers(self.n_jobs) as workers, progress("NCA", show=self.verbose) as advance:

            def loss_and_gradient(L: Floats) -> tuple[float, Floats]:
                hits, forces = expected_hits(apply_map(L, points), classes, workers)
                gradient = (
                    np.einsum("ij,ij->j", forces, points) if L.ndim == 1 else forces.T @ points
                )
                return -hits, -gradient

            start = _start(points, classes, n_components, self.form == "diagonal")
            solution = minimise(loss_and_gradient, start, self.max_iter, self.tol, advance)
            self._store_solution(
                replace(solution, L=compose(solution.L, reciprocal(deviations))), rows
            )
            embedded = points @ (self.components_ * deviations).T
            self.objective_ = expected_hits(embedded, classes, workers, exact=True)[0]
        return self


def _start(points: Floats, classes: Ints, n_components: int, diagonal: bool) -> Floats:
    """Return the starting map: Euclidean distance on the standardised columns.

    With fewer components, it keeps their most discriminative directions.
    """
    L: Floats
    n_features = points.shape[1]
    if diagonal or n_components == n_features:
        L = np.ones(n_features) if diagonal else np.eye(n_features)
    else:
        L = discriminant_axes(points, classes, n_components)
    return L * np.sqrt(_START * len(points)) / np.linalg.norm(apply_map(L, points))


def expected_hits(
    embedded: Floats, classes: Ints, workers: Workers, exact: bool = False
) -> tuple[float, Floats]:
    """Return the objective, and its gradient for each embedded point.

    ``classes`` must be sorted.
    """
    n_rows, norms = len(embedded), np.einsum("ij,ij->i", embedded, embedded)
    is_rough = not exact and n_rows >= _FLOAT32_ROWS and norms.mean() < _FLOAT32_NORM
    dtype: Any = np.float32 if is_rough else np.float64
    gaussian = Kernel("rbf").formula
    # One product then gives −D/2 less a constant for each row, and another the weights' sums.
    left = np.column_stack([embedded, np.ones(n_rows)]).astype(dtype)
    right = np.vstack([embedded.T, -norms / 2]).astype(dtype, order="C")
    edges, no_norms = np.searchsorted(classes, [classes, classes + 1]), np.zeros(n_rows, dtype)
    tiles = row_blocks(n_rows, max(32, _TILE_SIZE // n_rows, min(256, left.shape[1])))

    def add_up(some: slice) -> tuple[float, Floats]:
        hits, sums = 0.0, np.zeros(right.shape, dtype)
        for tile in tiles[some]:
            workers.check()
            weights = left[tile] @ right
            np.fill_diagonal(weights[:, tile], -np.inf)
            apply_kernel(gaussian, weights.reshape(-1), 2 * weights.max(axis=1), no_norms)
            hits += _weigh(weights, edges[0, tile], edges[1, tile])
            sums += left[tile].T @ weights
            sums[:, tile] += (weights @ left).T
        return hits, sums

    parts = workers.map(add_up, row_blocks(len(tiles), max(4, -(-len(tiles) // _N_TASKS))))
    sums = sum((part for _, part in parts), np.zeros(right.shape)).T
    return sum(hits for hits, _ in parts), 2 * (sums[:, :-1] - sums[:, -1:] * embedded)


@compiled(fastmath={"reassoc"})
def _weigh(values: Any, starts: Ints, stops: Ints) -> float:
    """Return the objective, and turn each ``exp(−D)`` into minus its slope in that D."""
    hits, cast = 0.0, values.dtype.type
    for i in range(len(values)):
        before, own, after = (
            values[i, : starts[i]],
            values[i, starts[i] : stops[i]],
            values[i, stops[i] :],
        )
        right, wrong = _total(own), _total(before) + _total(after)
        hits += right / (right + wrong)
        # A row that is settled either way would fill the products with slow subnormal numbers.
        share = 1 / (right + wrong) ** 2 if min(right, wrong) > 1e-12 else 0.0
        _scale(own, cast(wrong * share))
        _scale(before, cast(-right * share))
        _scale(after, cast(-right * share))
    return hits


@compiled(fastmath={"reassoc"})
def _total(values: Any) -> float:
    total = values.dtype.type(0)
    for j in range(len(values)):
        total += values[j]
    return float(np.float64(total))


@compiled
def _scale(values: Any, factor: Any) -> None:
    for j in range(len(values)):
        values[j] *= factor
