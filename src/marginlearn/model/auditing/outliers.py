"""Score outliers by a local outlier factor with a wider neighbourhood of reference.

A row's distance to its neighbours is set against the same distance of its neighbours' neighbours.
Against its neighbours alone, the rows of a small outlying cluster would vouch for each other.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError
from marginlearn.model._spaces import dense
from marginlearn.model.auditing.copies import copies_in, distinct_rows
from marginlearn.model.auditing.neighbors import nearest

_NEIGHBORS, _REFERENCES = 10, 30
# The rest of the reference is the median, so that a row in a sparse region counts for a little.
_LOCAL_SHARE = 0.85


@dataclass(frozen=True)
class Outliers:
    scores: Floats  # about 1 for an ordinary row
    nearest: Ints  # the nearest stored row that differs


def find_outliers(stored: Any, queries: Any = None) -> Outliers:
    """Score queries against the stored rows, or else those among themselves.

    Exact copies count as one row, so they neither hide each other nor make a distance zero.
    """
    firsts, places = distinct_rows(stored)
    if len(firsts) < 2:
        raise TooLittleDataError(
            "The model holds only one distinct item, so it cannot tell what is usual; add more."
        )
    points = dense(stored if len(firsts) == len(places) else stored[firsts])
    distances, others = nearest(points, _REFERENCES)
    own = _mean_distance(distances)
    around, median = own[others].mean(axis=1), np.median(own)

    def scored(own: Floats, others: Ints) -> tuple[Floats, Ints]:
        usual = around[others].mean(axis=1) ** _LOCAL_SHARE * median ** (1 - _LOCAL_SHARE)
        return own / usual, firsts[others[:, 0]]

    scores, closest = scored(own, others)
    scores, closest = scores[places], closest[places]
    if queries is None:
        return Outliers(scores, closest)
    copies = copies_in(stored, queries)
    scores, closest, is_new = scores[copies], closest[copies], copies < 0
    distances, others = nearest(points, others.shape[1], dense(queries[is_new]))
    scores[is_new], closest[is_new] = scored(_mean_distance(distances), others)
    return Outliers(scores, closest)


def _mean_distance(distances: Floats) -> Floats:
    # Hashing can give two sparse rows one point.
    return distances[:, :_NEIGHBORS].mean(axis=1).clip(1e-150)
