"""Target neighbours: the rows of its own class that each row should have nearest."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints, Labels, members_of
from marginlearn._base.checks import check_some_pair
from marginlearn._base.errors import (
    InputError,
    SmallClassWarning,
    counted,
    listed,
    quoted,
)
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import Workers


def choose_targets(points: Floats, classes: Ints, k: int, workers: Workers) -> Ints:
    """Each row's k nearest in its class, as (n, k) rows. A small class is padded with -1."""
    targets = np.full((len(points), k), -1, np.intp)

    def choose_in_class(members: Ints) -> None:
        if available := min(k, len(members) - 1):
            own, identity = points[members], np.arange(len(members))
            search = NeighborSearch(own, workers, groups=identity)
            found = search.nearest(own, available, workers, groups=identity)
            targets[members, :available] = members[found.rows]

    workers.map(choose_in_class, members_of(classes))
    return targets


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
    targets, n_rows = np.asarray(target_neighbors), len(classes)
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
