"""Metric learning for kernel regression (Weinberger and Tesauro, 2007)::

minimise Σᵢ (yᵢ − ŷᵢ)²,   with ŷᵢ = Σⱼ pᵢⱼ yⱼ,  pᵢⱼ ∝ exp(−D(i, j)) and pᵢᵢ = 0
"""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import checked_labelled_rows
from marginlearn._base.errors import TooLittleDataError
from marginlearn._base.inputs import checked_numbers
from marginlearn.compute._compiling import compiled
from marginlearn.compute._scatter import discriminant_axes, standardize
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._linear import check_rows_differ
from marginlearn.mahalanobis._soft_neighbors import SoftNeighborMetric, Weigh

_N_BINS = 10
_EXACT_ENOUGH = 1e-4  # of the variance of the numbers
# A smaller weight changes no prediction, and would fill the products with slow subnormal numbers.
_NEGLIGIBLE = 1e-20


class MLKR(SoftNeighborMetric):
    """The map under which the weighted mean of a row's neighbours best predicts its number.

    Time grows with the square of the number of rows, and memory only with their number.

    Parameters
    ----------
    n_components : int, optional
        Output dimensions. The diagonal form keeps that many of the strongest features.
    form : {"full", "diagonal"}, default="full"
        The diagonal form suits few rows, which the full one overfits.
    max_iter : int, default=200
    tol : float, default=0.1
        Stop when the last quarter of the steps gained less than this share of the objective.
        Going on for longer mostly overfits.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float
        The sum of the squared errors, with each training row predicted by the others.

    Examples
    --------
    >>> from marginlearn import MLKR
    >>> X = np.random.default_rng(0).standard_normal((200, 3))
    >>> weights = MLKR().fit(X, np.sin(2 * X[:, 1])).get_mahalanobis_matrix().diagonal()
    >>> (weights / weights.sum()).round(1)
    array([0., 1., 0.])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        form: str = "full",
        max_iter: int = 200,
        tol: float = 0.1,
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
        """Learn the map from rows ``X`` and a number ``y`` for each."""
        self._check_settings()
        rows, given = checked_labelled_rows(self, X, y, order="C", ensure_min_samples=2)
        numbers = checked_numbers(given, "y", ensure_2d=False)
        check_rows_differ(rows)
        (points, deviations), (targets, (unit,)) = standardize(rows), standardize(numbers[:, None])
        if not unit:
            raise TooLittleDataError(
                f"y is {numbers[0]:g} in every row, so there is nothing to learn; "
                "add rows with other numbers."
            )
        weigh = squared_errors(targets.ravel())
        bins = numbers.argsort(kind="stable").argsort() * min(_N_BINS, len(rows)) // len(rows)
        with start_workers(self.n_jobs) as workers:
            solution = self._minimise(
                weigh,
                points,
                deviations,
                lambda count: discriminant_axes(points, bins, count),
                workers,
                _EXACT_ENOUGH * len(rows),
            )
            self._store_solution(solution, rows)
            total = self._exact_sum(weigh, points, deviations, workers)
        self.objective_ = total * float(unit) * float(unit)
        return self


def squared_errors(targets: Floats) -> Weigh:
    """Define the objective, for `soft_sum`."""
    of_type = {np.dtype(dtype): targets.astype(dtype) for dtype in (np.float32, np.float64)}
    return lambda values, tile: _weigh(values, of_type[values.dtype], tile.start)


@compiled(fastmath={"reassoc"})
def _weigh(values: Any, targets: Any, first: int) -> float:
    loss, cast = 0.0, values.dtype.type
    zero, least = cast(0), cast(_NEGLIGIBLE)
    for i in range(len(values)):
        row, total, weighted = values[i], zero, zero
        row[first + i] = zero
        for j in range(len(row)):
            row[j] = row[j] if row[j] > least else zero
            total += row[j]
            weighted += row[j] * targets[j]
        predicted = weighted / total
        error = predicted - targets[first + i]
        loss += float(np.float64(error)) ** 2
        factor = cast(2 * error / total)
        for j in range(len(row)):
            row[j] *= factor * (targets[j] - predicted)
    return loss
