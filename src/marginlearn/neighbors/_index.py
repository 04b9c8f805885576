"""Vectors under ids, searched exactly or approximately, which can be added and removed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Floats, Labels
from marginlearn._base.checks import plain_rows
from marginlearn._base.errors import InputError, listed, require_extra
from marginlearn._base.inputs import (
    check_present,
    checked_numbers,
    column_names,
    column_order,
    composed,
    exact_array,
)
from marginlearn._base.settings import check_flag, check_integer, check_n_jobs
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import Workers, start_workers
from marginlearn.neighbors._partition import Partition

# Each removed row that is still stored makes a search ask for one more neighbour.
_MOST_REMOVED = 64
# Among fewer rows, exact search takes no longer.
_FEWEST_APPROXIMATED = 5000
# Up to this many values, copying a segment at each edit costs less than merging at each search.
_SMALL_SEGMENT = 2**17
# A search that visits no more values than this is not worth starting workers for.
_SMALL_SEARCH = 2**20


@dataclass
class _Segment:
    """Rows that share one layout, which is made when they are first searched."""

    points: Floats
    ids: pd.Index
    partition: Partition | None = None

    def __post_init__(self) -> None:
        self.removed: set[int] = set()
        self.recall = 1.0
        self._engine: Any = None
        self._is_removed: Bools | None = None

    @property
    def is_small(self) -> bool:
        return self.points.size <= _SMALL_SEGMENT

    @cached_property
    def names(self) -> Labels:
        """The ids as an array, since taking a few from pandas costs more than a small search."""
        return self.ids.to_numpy()

    @cached_property
    def keys(self) -> pd.Index:
        return _keys(self.ids)

    @cached_property
    def object_keys(self) -> pd.Index:
        return self.keys.astype(object)

    def nearest(self, queries: Floats, k: int, approximate: bool, workers: Workers) -> Neighbors:
        """Find the k nearest that are left, and perhaps some removed ones, at a distance of NaN."""
        if approximate and len(self.points) >= _FEWEST_APPROXIMATED:
            from marginlearn.neighbors._approximate import ApproximateSearch

            self._engine = self._engine or ApproximateSearch(self.points, workers, self.partition)
            self._engine.tune(queries, k, workers)
            self.recall = self._engine.recall
        self._engine = self._engine or NeighborSearch(self.points, workers)
        n_spare = len(self.removed)
        if n_spare > k and len(queries) == 1:  # One query seldom meets many of the removed.
            found = self._marked(queries, 2 * k, workers)
            if np.count_nonzero(np.isnan(found.distances)) <= k:
                return found
        return self._marked(queries, k + n_spare, workers)

    def _marked(self, queries: Floats, depth: int, workers: Workers) -> Neighbors:
        found = self._engine.nearest(queries, min(depth, len(self.points)), workers)
        if self.removed:
            if self._is_removed is None:
                self._is_removed = np.zeros(len(self.points), bool)
                self._is_removed[list(self.removed)] = True
            found.distances[self._is_removed[found.rows]] = np.nan
        return found

    def remove(self, keys: pd.Index) -> None:
        self.removed |= set(self.rows_of(keys).tolist()) - {-1}
        self._is_removed = None

    def rows_of(self, keys: pd.Index) -> Labels:
        """Return each key's row, or -1 for a key that is not here."""
        if _promote_exactly([self.keys, keys]):
            rows = self.keys.get_indexer(keys)
        else:
            rows = self.object_keys.get_indexer(keys.astype(object))
        return np.where(np.isin(rows, list(self.removed)), -1, rows)

    @classmethod
    def joined(cls, *segments: "_Segment") -> "_Segment":
        points = [np.delete(each.points, list(each.removed), axis=0) for each in segments]
        ids = [each.ids.delete(list(each.removed)) for each in segments]
        return cls(np.concatenate(points), _joined(ids))

    def __len__(self) -> int:
        return len(self.points) - len(self.removed)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Segment, (self.points, self.ids), {"removed": self.removed}


class Index:
    """Euclidean search among vectors that each have an id. It is exact unless asked otherwise.

    Neighbours are ordered by distance, and then by when they were added. Adding or removing a
    few vectors does not lay the others out again, unless those are few too.

    Ids come back exactly as they were given, and a text is one id in any Unicode form. Once a
    frame is added, the columns of later frames are matched to its columns by name.

    Parameters
    ----------
    approximate : bool, default=False
        Search with FAISS (the ``ann`` extra), which misses some neighbours and is many times faster
        among millions. The first search tunes it to find at least 95% of them: on its queries if
        it has 500, and otherwise on stored vectors. The distances stay exact.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.

    Attributes
    ----------
    recall_ : float
        After a search, the share of the true neighbours that it found for the sample it was tuned
        on. It is 1 for exact search, which also serves wherever FAISS would be no faster.

    Examples
    --------
    >>> from marginlearn import Index
    >>> index = Index().add([[0, 0], [3, 4], [6, 8]], ["a", "b", "c"]).remove(["a"])
    >>> distances, ids = index.search([[0, 0]], k=2)
    >>> distances.tolist(), ids.tolist()
    ([[5.0, 10.0]], [['b', 'c']])
    """

    approximate = False
    _columns: list[Any] | None = None

    def __init__(self, *, approximate: bool = False, n_jobs: int | None = None) -> None:
        check_flag("approximate", approximate)
        check_n_jobs(n_jobs)
        if approximate:
            require_extra("ann", "Approximate search")
        self.approximate, self.n_jobs = approximate, n_jobs
        self._segments: list[_Segment] = []  # oldest first, each several times the next
        self._n_added = 0

    def add(self, X: ArrayLike, ids: ArrayLike | None = None) -> Self:
        """Store a copy of the rows of ``X``. Without ``ids``, they are counted on from 0."""
        points = self._checked(X, "X", copy=True)
        names = _as_ids(self._n_added + np.arange(len(points)) if ids is None else ids)
        if len(names) != len(points):
            raise InputError(f"X has {len(points)} rows and {len(names)} ids; give one for each.")
        added = _Segment(points, names)
        if (is_taken := added.keys.duplicated() | self._has(added.keys)).any():
            raise InputError(
                f"The ids {listed(names[is_taken].unique())} are repeated or already in the "
                "index; give new ones, or remove those first."
            )
        self._n_added += len(points)
        numbers, columns = [*range(points.shape[1])], column_names(X)
        if not self._segments or self._columns is None:
            self._columns = columns
        elif self._columns == numbers and columns and set(columns) != set(numbers):
            self._columns = columns  # the first names, after a frame that had only 0, 1, 2…
        segments = [*self._segments, added]
        while len(segments) > 1 and (
            segments[-2].is_small or len(segments[-2]) < 4 * len(segments[-1])
        ):
            segments[-2:] = [_Segment.joined(*segments[-2:])]
        self._segments = segments
        return self

    @classmethod
    def _over(
        cls, points: Floats, approximate: bool = False, partition: Partition | None = None
    ) -> Self:
        """Build an index over points that never change, with row numbers for ids and no copy."""
        index = cls(approximate=approximate)
        index._segments = [_Segment(points, pd.RangeIndex(len(points)), partition)]
        index._n_added = len(points)
        return index

    def remove(self, ids: ArrayLike) -> Self:
        """Forget these vectors: all of them or, if an id is unknown, none."""
        keys = _keys(names := _as_ids(ids))
        if not (is_known := self._has(keys)).all():
            raise InputError(f"The index has no ids {listed(names[~is_known])}; check them.")
        for segment in self._segments:
            segment.remove(keys)
        self._segments = [
            _Segment.joined(each)
            if len(each.removed) > (0 if each.is_small else _MOST_REMOVED)
            else each
            for each in self._segments
            if len(each)
        ]
        return self

    def search(self, Q: ArrayLike, k: int = 5) -> tuple[Floats, Labels]:
        """Return ``(distances, ids)`` of each query's ``k`` nearest, or of as many as exist."""
        check_integer("k", k, 1)
        if not self._segments:
            raise InputError("The index is empty; add vectors first.")
        oldest = self._segments[0].points
        if (queries := plain_rows(Q, oldest.shape[1])) is None:
            queries = self._checked(Q, "Q", copy=False)
        if len(queries) * oldest.size <= _SMALL_SEARCH:
            return self._search(queries, k, Workers(1))
        with start_workers(self.n_jobs) as workers:
            return self._search(queries, k, workers)

    def _search(self, queries: Floats, k: int, workers: Workers) -> tuple[Floats, Labels]:
        distances, ids, recall = [], [], 1.0
        for segment in self._segments:
            found = segment.nearest(queries, k, self.approximate, workers)
            distances.append(found.distances)
            ids.append(segment.names[found.rows])
            recall = min(recall, segment.recall)
        self.recall_ = recall
        if len(ids) == 1 and not segment.removed:
            return distances[0], ids[0]
        merged = np.concatenate(distances, axis=1)
        order = merged.argsort(kind="stable")[:, : min(k, len(self))]  # NaN is sorted last.
        if len(order) > 1:
            order += np.arange(0, merged.size, merged.shape[1])[:, None]
        return merged.take(order), _side_by_side(ids).take(order)

    def __len__(self) -> int:
        return sum(map(len, self._segments))

    def _has(self, keys: pd.Index) -> Labels:
        found = [segment.rows_of(keys) >= 0 for segment in self._segments]
        return np.any([np.zeros(len(keys), bool), *found], axis=0)

    def _checked(self, X: ArrayLike, name: str, copy: bool) -> Floats:
        order = column_order(X, name, self._columns if self._segments else None, "the index")
        points = np.ascontiguousarray(checked_numbers(X, name, order="C", copy=copy)[:, order])
        if self._segments and points.shape[1] != (width := self._segments[0].points.shape[1]):
            raise InputError(
                f"{name} has {points.shape[1]} columns, and the index holds vectors of {width}; "
                "embed both with the same map."
            )
        return points


def _side_by_side(ids: list[Labels]) -> Labels:
    if len({each.dtype for each in ids}) > 1:
        flat = _joined([pd.Index(each.ravel(), dtype=each.dtype) for each in ids]).to_numpy()
        parts = np.split(flat, np.cumsum([each.size for each in ids])[:-1])
        ids = [each.reshape(len(ids[0]), -1) for each in parts]
    return np.concatenate(ids, axis=1)


def _joined(parts: list[pd.Index]) -> pd.Index:
    if _promote_exactly(parts):
        return parts[0].append(parts[1:])
    return pd.Index(np.concatenate([each.astype(object) for each in parts]), dtype=object)


def _promote_exactly(parts: list[pd.Index]) -> bool:
    """Tell whether pandas may join or compare these ids in one type, other than objects.

    Of int64 beside uint64 or floats it would make floats, which round.
    """
    kinds = {each.dtype.kind for each in parts}
    return len(kinds) == 1 and kinds != {"O"}


def _keys(ids: pd.Index) -> pd.Index:
    """Return the ids in the form in which they are compared."""
    if ids.dtype.kind != "O":
        return ids
    return pd.Index(np.fromiter(map(composed, ids.tolist()), object, len(ids)), dtype=object)


def _as_ids(ids: Any) -> pd.Index:
    if isinstance(ids, list | tuple) and any(isinstance(each, tuple) for each in ids):
        values = np.fromiter(ids, object)  # A tuple is one id, and no row of a table.
    else:
        values = np.atleast_1d(exact_array(ids))
    if values.ndim != 1:
        raise InputError(f"ids has shape {values.shape}; give one id for each row.")
    check_present(values, "ids", ids)
    return pd.Index(values, dtype=object if values.dtype.kind in "OUS" else None, copy=True)
