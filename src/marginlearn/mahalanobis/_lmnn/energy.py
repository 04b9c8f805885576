"""Classify by LMNN's own loss: which class would make a new row t cheapest to add?

With t's k nearest rows j of class c as its targets::

    (1 − μ) Σ_j D(t, j)  +  μ Σ_j Σ_{l: yₗ ≠ c} [1 + D(t, j) − D(t, l)]₊
                         +  μ Σ_{i: yᵢ ≠ c} Σ_{j⇝i} [1 + D(i, j) − D(i, t)]₊

Both sums of hinges are taken over all rows, less those of class c. That keeps the work for a query
at one sort, however many classes there are.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import checked_queries
from marginlearn._base.errors import InputError
from marginlearn._base.scoring import ClassifierMixin
from marginlearn.compute._compiling import compiled
from marginlearn.compute._products import Items, squared_distances
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.mahalanobis._linear import checked_examples
from marginlearn.mahalanobis._lmnn.estimator import LMNN
from marginlearn.mahalanobis._lmnn.objective import MARGIN
from marginlearn.neighbors._derived import derived_from

_TILE_SIZE = 2**17


class EnergyClassifier(ClassifierMixin, BaseEstimator):
    """A classifier that gives each new row the class under which it adds least to LMNN's loss.

    This is often more accurate than a vote of neighbours. It measures every training row for
    each query, so it is slower.

    Parameters
    ----------
    lmnn : LMNN, optional
        A copy of it is fitted; by default, ``LMNN()``. Its ``n_jobs`` also serves to predict.

    Attributes
    ----------
    lmnn_ : LMNN
    classes_ : ndarray of shape (n_classes,)

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from marginlearn import LMNN, EnergyClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> EnergyClassifier(LMNN(n_passes=2)).fit(X, y).predict(X[::50])
    array([0, 1, 2])
    """

    def __init__(self, lmnn: LMNN | None = None) -> None:
        self.lmnn = lmnn

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the metric from rows ``X`` and their classes ``y``, and keep the rows."""
        if not isinstance(self.lmnn, LMNN | None):
            raise InputError(f"lmnn must be an LMNN, such as LMNN(n_passes=3), not {self.lmnn!r}.")
        rows, labels, classes = checked_examples(self, X, y)
        lmnn = clone(self.lmnn or LMNN()).fit(rows, labels[classes])
        self.classes_, self._origin = labels, rows.mean(axis=0)
        points, targets = (rows - self._origin) @ lmnn.components_.T, lmnn.target_neighbors_
        pulls = np.array([np.square(points - points[slot]).sum(axis=1) for slot in targets.T])
        order = np.argsort(classes, kind="stable")
        self._points, self._ends = points[order], np.bincount(classes).cumsum()
        self._reaches = np.where(targets.T >= 0, MARGIN + pulls, 0).take(order, axis=1)
        self.lmnn_ = lmnn
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Return each row's class of least energy."""
        winners = self._energies(X).argmin(axis=1)
        return self.classes_[winners]

    def decision_function(self, X: ArrayLike) -> Floats:
        """Return minus each class's energy or, for two classes, the first's less the second's.

        A class with fewer than k rows has its targets' terms scaled up to k, or it would win by
        having fewer of them.
        """
        energies = self._energies(X)
        return energies[:, 0] - energies[:, 1] if len(self.classes_) == 2 else -energies

    def _energies(self, X: ArrayLike) -> Floats:
        check_is_fitted(self, "lmnn_")
        rows = checked_queries(self, X)
        lmnn, points, zero = self.lmnn_, self._items(), np.zeros(1)

        def measure(tile: slice) -> Floats:
            queries = Items.vectors((rows[tile] - self._origin) @ lmnn.components_.T, zero)
            D = squared_distances(queries, points)
            return _energies(D, np.sort(D), self._ends, self._reaches, float(lmnn.push_weight))

        with start_workers(lmnn.n_jobs) as workers:
            tiles = row_blocks(len(rows), max(16, _TILE_SIZE // len(points)))
            return np.concatenate(workers.map(measure, tiles))

    @derived_from("_points")
    def _items(self) -> Items:
        return Items.vectors(self._points, np.zeros(1))


@compiled(fastmath={"reassoc"})
def _energies(
    D: Floats, ordered: Floats, ends: Ints, perimeters: Floats, push_weight: float
) -> Floats:
    """Compute each query's energy under each class.

    The columns of ``D`` and of ``perimeters`` are sorted by class, which stop at ``ends``.
    """
    k, energies, invasions = len(perimeters), np.zeros((len(D), len(ends))), np.empty(len(ends))
    for query in range(len(D)):
        sums = ordered[query].cumsum()
        for c in range(len(ends)):
            start = ends[c - 1] if c else 0
            own, invasion = D[query, start : ends[c]], 0.0
            for slot in range(k):
                radii = perimeters[slot, start : ends[c]]
                for i in range(len(own)):
                    invasion += max(radii[i] - own[i], 0.0)
            invasions[c] = invasion
            pulls = _smallest(own, min(k, len(own)))
            for pull in pulls:
                perimeter = MARGIN + pull
                inside = np.searchsorted(ordered[query], perimeter, side="right")
                push = inside * perimeter - sums[inside - 1]
                for i in range(len(own)):
                    push -= max(perimeter - own[i], 0.0)
                energies[query, c] += (
                    ((1 - push_weight) * pull + push_weight * push) * k / len(pulls)
                )
        total = invasions.sum()
        for c in range(len(ends)):
            energies[query, c] += push_weight * (total - invasions[c])
    return energies


@compiled
def _smallest(values: Floats, count: int) -> Floats:
    found = np.full(count, np.inf)
    for value in values:
        if value < found[-1]:
            place = count - 1
            while place and found[place - 1] > value:
                found[place] = found[place - 1]
                place -= 1
            found[place] = value
    return found
