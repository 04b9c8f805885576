"""The exact search that the nearest-neighbour classifier and regressor share."""

import copy
from collections.abc import Callable
from typing import Any, Literal, Self, overload

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_consistent_length
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import checked_items, checked_queries, checked_targets, validated
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_integer, check_n_jobs
from marginlearn.compute._products import take_rows
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import start_workers
from marginlearn.distances._axioms import all_pairs
from marginlearn.distances._sequences import checked_sequences
from marginlearn.distances._vectors import directions, mahalanobis_map, map_rows
from marginlearn.neighbors._metrics import compare_with_all, resolve_metric

# These are Minkowski distances, the last two after a map, so the index serves them.
_INDEXED = ("euclidean", "minkowski", "cosine", "mahalanobis")


class NeighborsEstimator(BaseEstimator):
    """Stores training rows and finds the nearest. A subclass keeps and combines their targets."""

    def __init__(
        self,
        n_neighbors: int = 3,
        *,
        metric: str | Callable[[Any, Any], Any] = "euclidean",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.n_jobs = n_jobs

    def _fit(self, X: Any, y: ArrayLike, keep: bool) -> Self:
        """Store the rows and their targets, and build the index.

        With ``keep``, the caller promises never to change ``X``, so no copy is made.
        """
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_n_jobs(self.n_jobs)
        name, function = resolve_metric(self.metric)
        y = checked_targets(self, y)
        items = self._checked(X, reset=True)
        check_consistent_length(items, y)
        if name == "mahalanobis":
            self._map = mahalanobis_map(items, **{"matrix": None} | function.keywords)
        elif name not in _INDEXED or function.keywords:
            first = take_rows(items, slice(1))
            all_pairs(function, first, first if name in _INDEXED else items)  # It may refuse them.
        self._keep_targets(y)
        if isinstance(items, np.ndarray):
            self._points = np.array(items, order="C", copy=None if keep else True)
        else:
            self._points = copy.copy(items)
        self._build_index()
        return self

    def _keep_targets(self, y: Labels) -> None:
        raise NotImplementedError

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
        check_is_fitted(self)
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        check_integer("n_neighbors", k, 1)
        if X is None:
            n_rows = len(self._points)
            found = self._nearest(self._points, min(k, n_rows - 1), np.arange(n_rows))
        else:
            found = self._nearest(self._checked(X, reset=False), min(k, len(self._points)), None)
        return (found.distances, found.rows) if return_distance else found.rows

    def _checked(self, X: Any, reset: bool) -> Any:
        name = resolve_metric(self.metric)[0]
        if name not in (None, "edit"):
            return validated(self, X, reset=True) if reset else checked_queries(self, X)
        items = checked_items(self, X, reset)
        items = checked_sequences(items, "X") if name == "edit" else items
        if not len(items):
            raise InputError("X is empty; give at least one item.")
        return items

    def _nearest(self, queries: Any, k: int, selves: Ints | None) -> Neighbors:
        name, function = resolve_metric(self.metric)
        # A user's function may not be safe to call from several threads.
        with start_workers(self.n_jobs if name else 1) as workers:
            if self._index is None:
                return compare_with_all(function, queries, self._points, k, workers, selves)
            found = self._index.nearest(self._embedded(queries), k, workers, selves)
        return Neighbors(found.distances**2 / 2, found.rows) if name == "cosine" else found

    def _embedded(self, rows: Floats) -> Floats:
        name = resolve_metric(self.metric)[0]
        if name == "mahalanobis":
            return map_rows(rows, self._points[0], self._map)
        return directions(rows) if name == "cosine" else rows

    def _build_index(self) -> None:
        self._index: NeighborSearch | None = None
        name, function = resolve_metric(self.metric)
        if name in _INDEXED:
            with start_workers(self.n_jobs) as workers:
                points, p = self._embedded(self._points), function.keywords.get("p", 2)
                self._index = NeighborSearch(points, workers, np.arange(len(points)), p).prepare()

    # The index is rebuilt rather than stored, so its layout is free to change between releases.
    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_index"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_points" in state:
            self._build_index()

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_index")
