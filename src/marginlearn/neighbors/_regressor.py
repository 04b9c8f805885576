"""Exact k-nearest-neighbour regression."""

from typing import Any, Self

from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.inputs import checked_numbers
from marginlearn._base.scoring import RegressorMixin
from marginlearn.neighbors._estimator import NeighborsEstimator


class NeighborsRegressor(RegressorMixin, NeighborsEstimator):
    """The mean of the numbers of the exact k nearest training rows.

    Neighbours are ordered by distance and then by row.

    Parameters
    ----------
    n_neighbors : int, default=3
        Rows to average. If there are fewer training rows, all of them count.
    metric, n_jobs
        As in `NeighborsClassifier`.

    Examples
    --------
    >>> from marginlearn import NeighborsRegressor
    >>> NeighborsRegressor(2).fit([[0], [1], [3]], [10, 20, 60]).predict([[0.4], [2.5]]).tolist()
    [15.0, 40.0]
    """

    def fit(self, X: Any, y: ArrayLike) -> Self:
        """Store a copy of the rows ``X``, or whatever the metric compares, and their numbers."""
        return self._fit(X, y, keep=False)

    def predict(self, X: Any) -> Floats:
        """Return the mean of each row's neighbours' numbers."""
        rows = self.kneighbors(X, return_distance=False)
        return self._numbers[rows].mean(axis=1)

    def _keep_targets(self, y: Labels) -> None:
        self._numbers: Floats = checked_numbers(y, "y", ensure_2d=False, copy=True)
