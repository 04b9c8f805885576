"""The nearest neighbours of very many rows, in about linear time.

Exact search of n rows among n takes n² distances. Past some size, k-means splits the rows into
cells, and each query visits the few that are nearest: an inverted file.
"""

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import row_blocks, start_workers

EXACT_ROWS = 20_000
_TREE_FEATURES = 8  # Up to so many, exact search takes a k-d tree.
_CELL_ROWS, _PROBES = 500, 10
_SAMPLED_PER_CELL, _ITERATIONS = 50, 4
_BLOCK_VALUES = 2**23


def nearest(points: Floats, k: int, queries: Floats | None = None) -> Neighbors:
    """Find up to k nearest points of each query, or without queries each point's nearest others."""
    own = np.arange(len(points)) if queries is None else None
    queries = points if queries is None else queries
    k = min(k, len(points) - (own is not None))
    if min(len(points), len(queries)) <= EXACT_ROWS or points.shape[1] <= _TREE_FEATURES:
        return _exact(points, queries, k, own, own)
    centres = _centres(points, k)
    homes = _exact(centres, points, 1).rows[:, 0]
    probed = _exact(centres, queries, min(_PROBES, len(centres))).rows
    found = Neighbors(np.full((len(queries), k), np.inf), np.zeros((len(queries), k), np.intp))
    for rows, visits in zip(members_of(homes), members_of(probed.ravel()), strict=False):
        asking = visits // probed.shape[1]
        groups = (None, None) if own is None else (rows, asking)
        new = _exact(points[rows], queries[asking], k, *groups)
        distances = np.hstack([found.distances[asking], new.distances])
        best = distances.argsort(kind="stable")[:, :k]
        found.distances[asking] = np.take_along_axis(distances, best, 1)
        joined = np.hstack([found.rows[asking], rows[new.rows]])
        found.rows[asking] = np.take_along_axis(joined, best, 1)
    return found


def _centres(points: Floats, k: int) -> Floats:
    """Run k-means on a sample. Every cell gets more than k of the points."""
    n_cells = 1 + len(points) // _CELL_ROWS
    drawn = np.random.default_rng(0).permutation(len(points))[: _SAMPLED_PER_CELL * n_cells]
    sample = points[drawn].astype(np.float64)
    centres = sample[:n_cells]
    for _ in range(_ITERATIONS):
        homes = np.unique(_exact(centres, sample, 1).rows[:, 0], return_inverse=True)[1]
        shares = 1 / np.bincount(homes)[homes]
        centres = csr_array((shares, (homes, np.arange(len(sample))))) @ sample
    sizes = np.bincount(_exact(centres, points, 1).rows[:, 0], minlength=len(centres))
    return centres[sizes > k]


def _exact(
    points: Floats, queries: Floats, k: int, ids: Ints | None = None, query_ids: Ints | None = None
) -> Neighbors:
    """Search in float64, a block at a time. A query never finds the point with its own id."""
    found = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.intp))
    with start_workers(None) as workers:
        search = NeighborSearch(np.asarray(points, np.float64), workers, ids)
        for block in row_blocks(len(queries), 1 + _BLOCK_VALUES // points.shape[1]):
            own = None if query_ids is None else query_ids[block]
            part = search.nearest(np.asarray(queries[block], np.float64), k, workers, own)
            found.distances[block], found.rows[block] = part
    return found
