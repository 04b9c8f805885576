"""The candidate pairs, as a graph on the records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.linking._candidates import InvertedIndex
from marginlearn.linking._jobs import Jobs

_BLOCK_RECORDS = 2**11


@dataclass(frozen=True)
class Graph:
    """Pairs of records, in order. The right table's records are numbered after the left's."""

    sides: list[slice]  # the records of each table
    ends: Ints  # two rows: the lower record of each pair, and the higher

    @classmethod
    def of(cls, sides: list[slice], ends: Ints) -> Self:
        """Take pairs in any order, and each once."""
        return cls(sides, distinct(ends)[0])

    @classmethod
    def search(cls, sides: list[slice], terms: csr_array, vectors: csr_array, jobs: Jobs) -> Self:
        """Pair each record with its nearest in the other table, or in its own if there is one."""
        found = [np.empty((2, 0), np.int64)]
        for queries, gallery in zip(sides, sides[::-1], strict=True):
            index = InvertedIndex.of(terms, np.arange(gallery.start, gallery.stop))
            records = np.arange(queries.start, queries.stop)
            blocks = [records[block] for block in row_blocks(len(records), _BLOCK_RECORDS)]
            found += jobs.map("Finding candidates", _nearest, blocks, index, terms, vectors)
        return cls.of(sides, np.hstack(found))

    def __len__(self) -> int:
        return self.ends.shape[1]

    @property
    def n_records(self) -> int:
        return self.sides[-1].stop

    @property
    def is_one_table(self) -> bool:
        return len(self.sides) == 1

    def find(self, ends: Ints) -> Ints:
        """Return the position of each pair, or -1."""
        places = np.searchsorted(self._sorted_keys, keys := _keys(ends))
        return np.where(self._sorted_keys[places] == keys, places, -1)

    def touching(self, records: Ints) -> Bools:
        """Mark the pairs that hold one of these records."""
        is_chosen = np.zeros(self.n_records, bool)
        is_chosen[records] = True
        return is_chosen[self.ends[0]] | is_chosen[self.ends[1]]

    def sums(self, values: Floats) -> Floats:
        """Add up for each record the values of its pairs, or of its ends of them."""
        values = np.broadcast_to(values, self.ends.shape)
        return np.asarray(np.bincount(self.ends.ravel(), values.ravel(), self.n_records), float)

    def highest(self, values: np.ndarray, floor: float) -> np.ndarray:
        """Find for each record the highest value of its pairs, or of its ends of them."""
        highest = np.full(self.n_records, floor, values.dtype)
        np.maximum.at(highest, self.ends.ravel(), np.broadcast_to(values, self.ends.shape).ravel())
        return highest

    @cached_property
    def _sorted_keys(self) -> Ints:
        return np.append(_keys(self.ends), np.iinfo(np.int64).max)


def _keys(ends: Ints) -> Ints:
    return (ends.min(axis=0).astype(np.int64) << 32) | ends.max(axis=0)


def distinct(ends: Ints) -> tuple[Ints, Ints]:
    """Sort pairs, drop their repeats in either order, and tell where each pair went."""
    keys, places = np.unique(_keys(ends), return_inverse=True)
    return np.stack([keys >> 32, keys & 0xFFFFFFFF]), places


def are_among(ends: Ints, others: Ints) -> Bools:
    """Mark the pairs that are among the others, in either order."""
    return pd.Index(_keys(ends)).isin(_keys(others))


def components(ends: Ints, n_nodes: int) -> Ints:
    """Number the connected components."""
    links = coo_array((np.ones(ends.shape[1], bool), ends.astype(np.int32)), (n_nodes, n_nodes))
    return connected_components(links, directed=False)[1].astype(np.int64)


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """Repeat each position so many times, and count through its repeats.

    >>> spread(np.array([2, 0, 1]))
    (array([0, 0, 2]), array([0, 1, 0]))
    """
    owners = np.repeat(np.arange(len(counts)), counts)
    return owners, np.arange(len(owners)) - (counts.cumsum() - counts)[owners]


def _nearest(queries: Ints, index: InvertedIndex, terms: csr_array, vectors: csr_array) -> Ints:
    return index.nearest(terms, vectors, queries)
