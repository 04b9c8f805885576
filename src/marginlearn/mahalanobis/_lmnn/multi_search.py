"""Search among rows that are each measured by their own class's metric."""

import numpy as np

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn.compute._compiling import compiled
from marginlearn.compute._heap import squared_distance
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import Workers, row_blocks

# Measuring this many values takes about as long as starting one class's search.
_SMALL_CLASS = 2**15
_BLOCK_NEIGHBORS = 2**20


class MultiSearch:
    """An exact search in which each row is measured by its own class's map.

    ``maps`` has shape (n_classes, n_components, n_features).
    """

    def __init__(self, maps: Floats, X: Floats, classes: Ints, workers: Workers) -> None:
        self._maps, self._origin, self._classes = maps, X[0], classes
        self._members = members_of(classes)
        self._rows = np.concatenate(self._members)
        self._ends = np.cumsum([*map(len, self._members)])
        self._points = np.vstack(
            [(X[members] - X[0]) @ L.T for members, L in zip(self._members, maps, strict=True)]
        )
        parts = np.split(self._points, self._ends[:-1])
        self._searches = [NeighborSearch(part, workers) for part in parts]

    def voters(self, queries: Floats, k: int, workers: Workers) -> Ints:
        """Return the classes of each query's k nearest rows, by distance and then by row."""
        queries = queries - self._origin
        if len(queries) * self._points.size <= _SMALL_CLASS * len(self._maps):
            rows = np.array([self._nearest_of_all(query, k) for query in queries])
        else:
            blocks = row_blocks(len(queries), max(256, _BLOCK_NEIGHBORS // (k * len(self._maps))))
            rows = np.vstack([self._nearest_by_class(queries[each], k, workers) for each in blocks])
        return self._classes[rows]

    def _nearest_of_all(self, query: Floats, k: int) -> Ints:
        distances = np.empty(len(self._points))
        _measure(self._maps @ query, self._points, self._ends, distances)
        last = min(k, len(distances)) - 1
        near = np.flatnonzero(distances <= np.partition(distances, last)[last])
        rows = self._rows[near]
        return rows[np.lexsort([rows, distances[near]])[:k]]

    def _nearest_by_class(self, queries: Floats, k: int, workers: Workers) -> Ints:
        def search(code: int) -> tuple[Floats, Ints]:
            members, embedded = self._members[code], queries @ self._maps[code].T
            found = self._searches[code].nearest(embedded, min(k, len(members)), workers)
            return found.distances, members[found.rows]

        distances, rows = map(np.hstack, zip(*map(search, range(len(self._maps))), strict=True))
        return np.take_along_axis(rows, np.lexsort([rows, distances])[:, :k], 1)


@compiled
def _measure(embedded: Floats, points: Floats, ends: Ints, distances: Floats) -> None:
    """Write one query's distance to every row.

    ``embedded`` holds the query under each class's map. The classes' rows stop at ``ends``.
    """
    for code in range(len(ends)):
        for row in range(ends[code - 1] if code else 0, ends[code]):
            distances[row] = np.sqrt(squared_distance(embedded, code, points, row, 1.0))
