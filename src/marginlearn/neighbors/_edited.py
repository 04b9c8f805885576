"""Remove and add a few rows of a large array, and search the result, without copying the others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.neighbors._index import Index


@dataclass(frozen=True)
class EditedRows:
    """The rows of ``base`` that are left, and then the ``added``."""

    base: Floats
    removed: Ints  # sorted
    added: Floats

    @classmethod
    def of(cls, rows: "Floats | Self") -> Self:
        return cls(rows, np.empty(0, np.intp), rows[:0]) if isinstance(rows, np.ndarray) else rows

    @property
    def n_left(self) -> int:
        return len(self.base) - len(self.removed)

    @cached_property
    def whole(self) -> Floats:
        runs = zip([0, *self.removed + 1], [*self.removed, len(self.base)], strict=True)
        return np.concatenate([*(self.base[start:stop] for start, stop in runs), self.added])

    def joined(self, rows: Floats) -> Self:
        return type(self)(self.base, self.removed, np.concatenate([self.added, rows]))

    def without(self, rows: Ints) -> Self:
        own = rows[rows < self.n_left]
        own = own + (self.removed - np.arange(len(self.removed))).searchsorted(own, "right")
        added = np.delete(self.added, rows[rows >= self.n_left] - self.n_left, axis=0)
        return type(self)(self.base, np.union1d(self.removed, own), added)


class EditedIndex:
    """Answers as an `Index` over the edited rows would, from that of the unedited ones."""

    def __init__(self, base: Index, removed: Ints, added: Floats) -> None:
        self._base, self._removed, self._n_left = base, removed, len(base) - len(removed)
        self._added = Index._over(added) if len(added) else None

    def __len__(self) -> int:
        return self._n_left + len(self._added or ())

    @property
    def recall_(self) -> float:
        return self._base.recall_

    def search(self, Q: Floats, k: int) -> tuple[Floats, Ints]:
        own = min(k, self._n_left)
        distances, rows = self._nearest_left(Q, own, min(own, len(self._removed)))
        if self._added is None:
            return distances, rows
        others = self._added.search(Q, k)
        distances = np.hstack([distances, others[0]])
        rows = np.hstack([rows, self._n_left + others[1]])
        best = np.arange(len(Q))[:, None], distances.argsort(kind="stable")[:, :k]
        return distances[best], rows[best]

    def _nearest_left(self, Q: Floats, k: int, n_spare: int) -> tuple[Floats, Ints]:
        """Ask for some more than k, and again for the few queries that met more removed rows."""
        distances, rows = self._base.search(Q, k + n_spare)
        is_removed = np.isin(rows, self._removed)
        best = np.arange(len(Q))[:, None], is_removed.argsort(kind="stable")[:, :k]
        distances, rows = distances[best], rows[best] - self._removed.searchsorted(rows[best])
        if (is_short := is_removed[best].any(axis=1)).any():
            more = min(4 * n_spare, len(self._removed))
            distances[is_short], rows[is_short] = self._nearest_left(Q[is_short], k, more)
        return distances, rows
