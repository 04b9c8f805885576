"""Exact k-nearest-neighbour classification."""

from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import check_choice, check_integer, check_n_jobs, encode_classes
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import row_blocks, start_workers

# The nearest neighbour's extra vote. It settles ties, and is too small to do anything else.
_RANK_TERM = 1e-9


class NeighborsClassifier(ClassifierMixin, BaseEstimator):
    """A vote among the exact k nearest training rows.

    Neighbours are ordered by distance and then by row. A tied vote goes to the class of the
    nearest tied neighbour.

    Parameters
    ----------
    n_neighbors : int, default=3
        Voters. If there are fewer training rows, all of them vote.
    metric : {"euclidean"}, default="euclidean"
        For a learned distance, put the learner in front, in a pipeline.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, in the order of ``predict_proba``'s columns.

    Examples
    --------
    >>> from marginlearn import NeighborsClassifier
    >>> knn = NeighborsClassifier(2).fit([[0], [1], [3]], ["low", "low", "high"])
    >>> knn.predict([[0.4], [2.5]]).tolist()
    ['low', 'high']
    """

    def __init__(
        self, n_neighbors: int = 3, *, metric: str = "euclidean", n_jobs: int | None = None
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store a copy of the rows ``X`` with their classes ``y``, and index them."""
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_choice("metric", self.metric, ["euclidean"])
        check_n_jobs(self.n_jobs)
        self._points, y = validate_data(self, X, y, dtype=np.float64, order="C", copy=True)
        self.classes_, self._codes = encode_classes(y)
        self._build_index()
        return self

    def predict(self, X: ArrayLike) -> Labels:
        """Return each row's class: the arg-max of ``predict_proba``."""
        voters = self._voters(X)
        # In blocks, because rows times classes can be far larger than the answer.
        blocks = row_blocks(len(voters), 1 + 2**20 // len(self.classes_))
        winners = [self._shares(voters[block]).argmax(axis=1) for block in blocks]
        return self.classes_[np.concatenate(winners)]

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Return each class's share of the vote, of shape (n_rows, n_classes).

        A term below 1e-9 favours the class with the nearer neighbour, so ties break as in
        ``predict``.
        """
        return self._shares(self._voters(X))

    @overload
    def kneighbors(
        self,
        X: ArrayLike | None = ...,
        n_neighbors: int | None = ...,
        return_distance: Literal[True] = ...,
    ) -> tuple[Floats, Ints]: ...

    @overload
    def kneighbors(
        self,
        X: ArrayLike | None = ...,
        n_neighbors: int | None = ...,
        *,
        return_distance: Literal[False],
    ) -> Ints: ...

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Floats, Ints] | Ints:
        """Return ``(distances, rows)`` of the nearest training rows, as many as exist.

        Without ``X``, each training row is searched for among the others.
        """
        found = self._nearest(None if X is None else self._checked(X), n_neighbors)
        return (found.distances, found.rows) if return_distance else found.rows

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

    def _nearest(self, queries: Floats | None, n_neighbors: int | None = None) -> Neighbors:
        check_is_fitted(self)
        k, n_rows = self.n_neighbors if n_neighbors is None else n_neighbors, len(self._points)
        check_integer("n_neighbors", k, 1)
        with start_workers(self.n_jobs) as workers:
            if queries is None:
                return self._index.nearest(
                    self._points, min(k, n_rows - 1), workers, np.arange(n_rows)
                )
            return self._index.nearest(queries, min(k, n_rows), workers)

    def _voters(self, X: ArrayLike) -> Ints:
        rows = self._nearest(self._checked(X)).rows
        return self._codes[rows]

    def _shares(self, voters: Ints) -> Floats:
        n_rows, k = voters.shape
        votes, rows = np.zeros((n_rows, len(self.classes_))), np.arange(n_rows)
        for rank in range(k):
            so_far = votes[rows, voters[:, rank]]
            bonus = np.where(so_far == 0, _RANK_TERM * (1 - rank / k), 0)
            votes[rows, voters[:, rank]] = so_far + 1 + bonus
        return votes / votes.sum(axis=1, keepdims=True)

    def _build_index(self) -> None:
        with start_workers(self.n_jobs) as workers:
            self._index = NeighborSearch(self._points, workers, np.arange(len(self._points)))

    # The index is rebuilt rather than stored, so its layout is free to change between releases.
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "classes_" in state:
            self._build_index()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")
