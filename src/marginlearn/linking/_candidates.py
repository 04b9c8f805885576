"""Find each record's nearest records by TF-IDF, through an inverted index.

A query reads its terms' lists of records, the shortest first, and stops after a bounded number of
entries. So its time does not grow with the table, however common some terms are. The records that
score best on those terms are then measured in full.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.linking._overlap import cosines

N_CANDIDATES = 10
_N_MEASURED = 20
# Entries for each query: more where the records are few, and time is no concern.
_LEAST_ENTRIES, _MOST_ENTRIES, _ENTRIES_TIMES_RECORDS = 1200, 5000, 10**8


@dataclass(frozen=True)
class InvertedIndex:
    """The records that have each term."""

    records: Ints
    starts: Ints  # of each term's list
    places: Ints  # the lists, of positions in ``records``
    weights: Floats  # of each term
    scales: Floats  # of each record, so that long ones have no advantage

    @classmethod
    def of(cls, terms: csr_array, records: Ints) -> Self:
        rows = terms[records]
        lists = rows.tocsc()
        weights = np.log((len(records) + 1) / np.maximum(np.diff(lists.indptr), 0.5)) ** 2
        scales = np.maximum(np.diff(rows.indptr), 1) ** -0.5
        return cls(
            records,
            lists.indptr,
            lists.indices,
            weights.astype(np.float32),
            scales.astype(np.float32),
        )

    def nearest(self, terms: csr_array, vectors: csr_array, queries: Ints) -> Ints:
        """Pair each query with its nearest other records. The queries are the first row."""
        rows = terms[queries]
        owners = np.repeat(np.arange(len(queries)), np.diff(rows.indptr))
        lengths = self.starts[rows.indices + 1] - self.starts[rows.indices]
        order = np.argsort((owners << 32) | lengths, kind="stable")
        budget = np.clip(_ENTRIES_TIMES_RECORDS // len(self.records), _LEAST_ENTRIES, _MOST_ENTRIES)
        found = np.full((len(queries), _N_MEASURED + 1), -1, np.int64)
        _scan(
            found,
            np.searchsorted(self.records, queries) % max(1, len(self.records)),
            rows.indptr,
            rows.indices[order],
            (self.starts, self.places, self.weights, self.scales),
            np.zeros(len(self.records), np.float32),
            np.empty(budget + 1, np.int32),
            np.empty(found.shape[1], np.float32),
        )
        found = np.where(found >= 0, self.records[found], -1)
        found[found == queries[:, None]] = -1
        similarities = np.zeros(found.shape, np.float32)
        is_found = found >= 0
        similarities[is_found] = cosines(vectors, queries[is_found.nonzero()[0]], found[is_found])
        best = np.argsort(-similarities - is_found, axis=1, kind="stable")[:, :N_CANDIDATES]
        found = np.take_along_axis(found, best, 1)
        return np.stack([queries[(found >= 0).nonzero()[0]], found[found >= 0]])


@compiled(_nrt=False)
def _scan(
    found: Ints,
    near: Ints,
    query_starts: Ints,
    query_terms: Ints,
    index: tuple[Ints, Ints, Floats, Floats],
    sums: Floats,
    touched: Ints,
    best: Floats,
) -> None:
    """Fill ``found`` with the records that score best on each query's rarest terms."""
    starts, places, weights, scales = index
    for query in range(len(found)):
        room, n_touched = np.int64(len(touched) - 1), 0
        for term in query_terms[query_starts[query] : query_starts[query + 1]]:
            first, end, weight = np.int64(starts[term]), np.int64(starts[term + 1]), weights[term]
            if end - first > room:
                if n_touched > len(best):
                    break
                # Even its rarest terms are common. Each such query takes its own part of the list.
                first += near[query] % (end - first - room + 1)
                end = first + room
            room -= end - first
            for entry in range(np.uint64(first), np.uint64(end)):
                place = np.uint32(places[entry])
                touched[n_touched] = place
                n_touched += sums[place] == 0
                sums[place] += weight
        for rank in range(len(best)):
            best[rank] = 0
        for place in touched[:n_touched]:
            score, sums[place] = sums[place] * scales[place], 0
            if score > best[-1]:
                rank = len(best) - 1
                while rank and score > best[rank - 1]:
                    best[rank], found[query, rank] = best[rank - 1], found[query, rank - 1]
                    rank -= 1
                best[rank], found[query, rank] = score, place
