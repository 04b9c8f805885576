"""Take the noise out of points before they are clustered.

Two things hide clusters from Ward's method and k-means: directions that hold only noise, and each
point's own offset from its neighbours. Principal axes drop the first, and averaging over the graph
of nearest neighbours the second.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import Workers

_STEPS = 12
_OWN_SHARE = 0.35  # of a point's place that is not averaged, so that none is lost among others
_LARGEST_EIGENPROBLEM = 2000
_FLOOR = 0.5  # of the usual distance to the last neighbour


def signal_axes(points: Floats, fewest: int) -> Floats | None:
    """Return the principal axes that stand out from noise, or None if all are to be kept.

    The points are centred. The rule is Gavish and Donoho's threshold for noise of unknown size.
    """
    if min(points.shape) > _LARGEST_EIGENPROBLEM:
        points = points[:: 1 + len(points) // _LARGEST_EIGENPROBLEM]
    if fewest >= min(points.shape):
        return None
    is_wide, aspect = points.shape[1] > len(points), min(points.shape) / max(points.shape)
    values, vectors = np.linalg.eigh(points @ points.T if is_wide else points.T @ points)
    noise = np.polyval([0.56, -0.95, 1.82, 1.43], aspect) ** 2 * np.median(values)
    count = max(fewest, int(np.count_nonzero(values > noise)))
    kept = np.flatnonzero(values > 1e-20 * values[-1])[-count:]
    return points.T @ vectors[:, kept] / np.sqrt(values[kept]) if is_wide else vectors[:, kept]


@dataclass(frozen=True)
class Smoothing:
    """Points that were averaged with their neighbours, and the means to place others among them."""

    points: Floats
    averages: Floats
    search: NeighborSearch
    n_neighbors: int  # A point counts as its own first.
    floor: float  # All that are nearer weigh the same.

    @classmethod
    def fit(cls, points: Floats, n_neighbors: int, workers: Workers) -> Self:
        search = NeighborSearch(points, workers)
        if n_neighbors < 2:
            return cls(points, points, search, 1, 0.0)
        found = search.nearest(points, n_neighbors, workers)
        floor = _FLOOR * float(np.median(found.distances[:, -1]))
        weights = _closeness(found, found.distances[:, 1], floor) * _n_shared(found.rows) ** 2
        step, averages = _averaging(weights, found.rows, len(points)), points
        for _ in range(_STEPS):
            averages = step @ averages
        return cls(points, averages, search, n_neighbors, floor)

    @property
    def smoothed(self) -> Floats:
        return _mixed(self.points, self.averages)

    def place(self, others: Floats, workers: Workers) -> Floats:
        """Smooth points that were not among those fitted."""
        if self.n_neighbors < 2:
            return others
        found = self.search.nearest(others, self.n_neighbors, workers)
        weights = _closeness(found, found.distances[:, 0], self.floor)
        return _mixed(others, _averaging(weights, found.rows, len(self.points)) @ self.averages)


def _closeness(found: Neighbors, nearest: Floats, floor: float) -> Floats:
    """Weigh neighbours against the nearest, so that a small cluster keeps apart from the next."""
    reach = np.maximum(nearest, floor or 1e-150)[:, None]
    return (reach / np.maximum(found.distances, reach)) ** 4


def _n_shared(rows: Ints) -> Floats:
    """Count the neighbours that each point shares with each of its own. Few cross a border."""
    shared, offsets = np.empty(rows.shape), len(rows) * np.arange(len(rows))[:, None]
    own = (np.sort(rows) + offsets).ravel()
    for rank, neighbors in enumerate(rows.T):
        theirs = rows[neighbors] + offsets
        places = np.searchsorted(own, theirs).clip(max=len(own) - 1)
        shared[:, rank] = np.count_nonzero(own[places] == theirs, axis=1)
    return shared


def _averaging(weights: Floats, rows: Ints, n_points: int) -> csr_array:
    shares, starts = weights / weights.sum(axis=1, keepdims=True), np.arange(len(rows) + 1)
    return csr_array((shares.ravel(), rows.ravel(), starts * rows.shape[1]), (len(rows), n_points))


def _mixed(points: Floats, averages: Floats) -> Floats:
    return averages + _OWN_SHARE * (points - averages)
