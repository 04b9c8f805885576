"""Target neighbours: the rows of its own class that each row should have nearest."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints, Labels, members_of, power_of_two_scale
from marginlearn._base.checks import check_some_pair
from marginlearn._base.errors import (
    InputError,
    SmallClassWarning,
    counted,
    listed,
    quoted,
)
from marginlearn.compute._compiling import compiled
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import Workers
from marginlearn.constraints._checks import checked_values

# Up to this many rows² × features, a plain loop over a class ends before an index is built.
_SMALL_CLASS = 2**24


def choose_targets(points: Floats, classes: Ints, k: int, workers: Workers) -> Ints:
    """Find each row's k nearest in its class, as (n, k) rows. A small class is padded with -1."""
    targets = np.full((len(points), k), -1, np.intp)

    def choose_in_class(members: Ints) -> None:
        if not (available := min(k, len(members) - 1)):
            return
        own = points[members]
        if len(own) * own.size <= _SMALL_CLASS:
            found = np.empty((len(own), available), np.intp)
            _list_nearest(_as_columns(own), found)
        else:
            identity = np.arange(len(own))
            search = NeighborSearch(own, workers, groups=identity)
            found = search.nearest(own, available, workers, groups=identity).rows
        targets[members, :available] = members[found]

    workers.map(choose_in_class, members_of(classes))
    return targets


def _as_columns(rows: Floats) -> Floats:
    """Transpose the features that vary, and pad their number to a multiple of 4.

    They are scaled so that squares stay finite.
    """
    columns = np.ascontiguousarray(rows.T, np.float64)
    ranges = np.ptp(columns, axis=1)
    columns = columns[ranges > 0] * power_of_two_scale(ranges.max())
    return np.vstack([columns, np.zeros((-len(columns) % 4, len(rows)))])


@compiled(fastmath={"contract"})
def _list_nearest(columns: Floats, found: Ints) -> None:
    """List each column's nearest others, by distance and then by position, as a search does."""
    n, k = found.shape
    distances, best = np.empty(n), np.empty(k)
    for row in range(n):
        for other in range(n):
            distances[other] = 0.0
        # Four axes at a time, so that the distances are read and written a quarter as often.
        for axis in range(0, len(columns), 4):
            a, b, c, d = columns[axis], columns[axis + 1], columns[axis + 2], columns[axis + 3]
            own_a, own_b, own_c, own_d = a[row], b[row], c[row], d[row]
            for other in range(n):
                da, db = a[other] - own_a, b[other] - own_b
                dc, dd = c[other] - own_c, d[other] - own_d
                distances[other] += da * da + db * db + dc * dc + dd * dd
        distances[row] = worst = np.inf
        for place in range(k):
            best[place] = np.inf
        for other in range(n):
            if distances[other] < worst:
                place = k - 1
                while place > 0 and best[place - 1] > distances[other]:
                    best[place], found[row, place] = best[place - 1], found[row, place - 1]
                    place -= 1
                best[place], found[row, place] = distances[other], other
                worst = best[k - 1]


def check_class_sizes(labels: Labels, classes: Ints, k: int) -> None:
    """Warn once about the classes that are too small to give each row k targets."""
    check_some_pair(classes)
    sizes = np.bincount(classes)
    small = np.flatnonzero(sizes <= k)
    if len(small) == 1:
        size = sizes[small[0]]
        message = (
            f"Class {quoted(labels[small[0]])} has {counted(size, 'row')}, "
            f"so it gets {counted(size - 1, 'target neighbour')} instead of {k}."
        )
    elif len(small):
        message = (
            f"Classes {listed(labels[small])} have at most {counted(k, 'row')} each, "
            f"so they get fewer than {counted(k, 'target neighbour')}."
        )
    else:
        return
    warnings.warn(message, SmallClassWarning, stacklevel=3)


def check_targets(target_neighbors: ArrayLike, classes: Ints) -> Ints:
    """Check targets that the caller chose, and return a copy."""
    targets, n_rows = checked_values(target_neighbors, "target_neighbors"), len(classes)
    if targets.ndim != 2 or len(targets) != n_rows or targets.dtype.kind not in "iu":
        raise InputError(
            f"target_neighbors must be whole row numbers of shape ({n_rows}, k), "
            f"not {targets.dtype} of shape {targets.shape}."
        )
    targets = np.array(targets, np.intp, order="C")
    given = targets >= 0
    faults = {
        "is not a row of X": (targets < -1) | (targets >= n_rows),
        "is the row itself": targets == np.arange(n_rows)[:, None],
        "is in another class": given & (classes.take(targets, mode="clip") != classes[:, None]),
    }
    for fault, found in faults.items():
        if found.any():
            row, slot = np.argwhere(found)[0]
            raise InputError(
                f"Target neighbour {targets[row, slot]} of row {row} {fault}; "
                "name another row of the same class, or -1 for none."
            )
    if not given.any():
        raise InputError("target_neighbors names no row; give at least one target.")
    return targets
