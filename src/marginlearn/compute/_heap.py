"""Each query's k nearest rows so far, as a max-heap by distance and then row.

A search screens rows in whatever way is quick, and offers the few that pass. Only `offer` measures
them, so the distances are the same to the last bit whichever search found them. They are *reduced*
distances: times the metric's scale and, for the Euclidean one, squared.

``_nrt=False`` spares a kernel that allocates nothing from counting references to its arrays, which
would take longer than its work.
"""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._intrinsics import sum_squared_gaps
from marginlearn.compute._threads import row_blocks

# Sums of the same terms in another order differ by far less than this share.
_ROUNDING = 1e-9
_BLOCK_VALUES = 2**17
_NO_ROW = np.iinfo(np.intp).max


class Metric(NamedTuple):
    """A Minkowski distance, and the norm that screens for it without taking powers."""

    p: float
    scale: float  # a power of two that keeps squares from overflowing or vanishing
    norm: float  # 1, 2 or infinity
    stretch: float  # the most by which that norm exceeds the distance, as a factor


def minkowski_metric(p: float, scale: float, n_features: int) -> Metric:
    norm = 1.0 if p < 2 else np.inf if p > 4 else 2.0
    return Metric(float(p), scale, norm, max(1.0, n_features ** (1 / norm - 1 / p)))


@compiled(_nrt=False, fastmath=False, forceinline=True)
def squared_distance(a: Floats, i: int, b: Floats, j: int, scale: float) -> float:
    """Sum the squares in eight lanes, an order that both SIMD and NumPy can follow."""
    width = a.shape[1]
    total = sum_squared_gaps(a, i * width, b, j * width, width // 8, scale)
    for at in range(width & ~7, width):
        total += ((a[i, at] - b[j, at]) * scale) ** 2
    return total


@np.errstate(over="ignore")
def squared_distances(A: Floats, B: Floats, scale: float) -> Floats:
    """Do in NumPy, for all pairs of rows and to the last bit, what `squared_distance` does."""
    totals, whole = np.empty((len(A), len(B))), A.shape[1] & ~7
    for rows in row_blocks(len(B), 1 + _BLOCK_VALUES // A.size):
        squares = ((A.T[:, :, None] - B[rows].T[:, None].copy()) * scale) ** 2
        lanes = np.zeros((8, *squares.shape[1:]))
        for start in range(0, whole, 8):
            lanes += squares[start : start + 8]
        while len(lanes) > 1:
            lanes = np.add(*np.split(lanes, 2))
        totals[:, rows] = sum(squares[whole:], start=lanes[0])
    return totals


@compiled(_nrt=False)
def _other_distance(a: Floats, i: int, b: Floats, j: int, scale: float, p: float) -> float:
    """Compute a Minkowski distance other than the Euclidean one.

    It is rounded as `marginlearn.distances.minkowski` rounds it, so that the same rows tie.
    """
    widest, total = 0.0, 0.0
    for axis in range(a.shape[1]):
        gap = abs(a[i, axis] - b[j, axis]) * scale
        widest, total = max(widest, gap), total + gap
    if p == 1:
        return total
    if p == np.inf or widest == 0 or widest == np.inf:
        return widest
    total = 0.0
    for axis in range(a.shape[1]):
        total += (abs(a[i, axis] - b[j, axis]) * scale / widest) ** p
    return widest * total ** (1 / p)


@compiled(_nrt=False)
def screen_limit(worst: float, metric: Metric) -> float:
    """Return the most that a row no farther than ``worst`` can be screened at."""
    limit = worst * metric.stretch
    if metric.norm == 2 and metric.p != 2:
        limit *= limit
    return limit * (1 + _ROUNDING) + 1e-300


@compiled(_nrt=False)
def _sift(distances: Floats, rows: Ints, query: int, size: int, distance: float, row: int) -> None:
    """Put an entry in place of the top one."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and _precedes(
            distances[query, child],
            rows[query, child],
            distances[query, child + 1],
            rows[query, child + 1],
        ):
            child += 1
        if not _precedes(distance, row, distances[query, child], rows[query, child]):
            break
        distances[query, place], rows[query, place] = distances[query, child], rows[query, child]
        place = child
    distances[query, place], rows[query, place] = distance, row


@compiled(_nrt=False)
def _precedes(distance: float, row: int, other_distance: float, other_row: int) -> bool:
    return (distance < other_distance) | ((distance == other_distance) & (row < other_row))


@compiled(_nrt=False)
def clear(distances: Floats, rows: Ints) -> None:
    for query in range(len(rows)):
        for place in range(rows.shape[1]):
            distances[query, place], rows[query, place] = np.inf, _NO_ROW


@compiled(_nrt=False)
def offer(
    queries: Floats,
    query: int,
    points: Floats,
    row: int,
    metric: Metric,
    distances: Floats,
    rows: Ints,
) -> bool:
    """Measure a row, and return whether it took the place of the query's farthest."""
    if metric.p == 2:
        distance = squared_distance(queries, query, points, row, metric.scale)
    else:
        distance = _other_distance(queries, query, points, row, metric.scale, metric.p)
    return keep(distances, rows, query, distance, row)


@compiled(_nrt=False, inline="always")
def keep(distances: Floats, rows: Ints, query: int, distance: float, row: int) -> bool:
    """Put a measured row in place of the query's farthest, and return whether it is nearer."""
    if not _precedes(distance, row, distances[query, 0], rows[query, 0]):
        return False
    _sift(distances, rows, query, rows.shape[1], distance, row)
    return True


@compiled(_nrt=False)
def sort(distances: Floats, rows: Ints) -> None:
    """Turn each heap into a list, nearest first."""
    for query in range(len(rows)):
        for last in range(rows.shape[1] - 1, 0, -1):
            distance, row = distances[query, last], rows[query, last]
            distances[query, last], rows[query, last] = distances[query, 0], rows[query, 0]
            _sift(distances, rows, query, last, distance, row)


@compiled(_nrt=False)
def expand(distances: Floats, metric: Metric) -> None:
    """Turn reduced distances into true ones."""
    for query in range(len(distances)):
        for place in range(distances.shape[1]):
            reduced = distances[query, place]
            distances[query, place] = (
                np.sqrt(reduced) if metric.p == 2 else reduced
            ) / metric.scale
