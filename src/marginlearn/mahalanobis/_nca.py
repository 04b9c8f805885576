"""Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov, 2004)::

maximise Σᵢ Σ_{j: yⱼ = yᵢ} pᵢⱼ,   with pᵢⱼ ∝ exp(−D(i, j)) and pᵢᵢ = 0
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Ints
from marginlearn._base.checks import check_some_pair
from marginlearn.compute._compiling import compiled
from marginlearn.compute._scatter import discriminant_axes, standardize
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._linear import checked_examples
from marginlearn.mahalanobis._soft_neighbors import SoftNeighborMetric, Weigh


class NCA(SoftNeighborMetric):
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
        self._check_settings()
        rows, _, classes = checked_examples(self, X, y)
        check_some_pair(classes)
        order = np.argsort(classes, kind="stable")
        (points, deviations), classes = standardize(rows[order]), classes[order]
        weigh = minus_hits(classes)
        with start_workers(self.n_jobs) as workers:
            solution = self._minimise(
                weigh,
                points,
                deviations,
                lambda count: discriminant_axes(points, classes, count),
                workers,
            )
            self._store_solution(solution, rows)
            self.objective_ = -self._exact_sum(weigh, points, deviations, workers)
        return self


def minus_hits(classes: Ints) -> Weigh:
    """Define minus the objective, for `soft_sum`. ``classes`` must be sorted."""
    starts, stops = np.searchsorted(classes, [classes, classes + 1])
    return lambda values, tile: _weigh(values, starts[tile], stops[tile])


@compiled(fastmath={"reassoc"})
def _weigh(values: Any, starts: Ints, stops: Ints) -> float:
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
        _scale(own, cast(-wrong * share))
        _scale(before, cast(right * share))
        _scale(after, cast(right * share))
    return -hits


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
