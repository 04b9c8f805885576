"""BM25 as a sparse product, scaled so that a match lies between 0 and 1."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints
from marginlearn.retrieval._terms import TermCounts, terms_of

_K1, _B = 1.2, 0.75


class Bm25:
    """An inverted index. A passage's match is its row of ``postings`` times a query's weights."""

    def __init__(self, terms: TermCounts) -> None:
        self._counts = terms.counts
        self._columns = {term: column for column, term in enumerate(terms.vocabulary.tolist())}
        lengths = terms.counts @ np.ones(len(self._columns), np.float32)
        self._damping = _K1 * (1 - _B + _B * lengths / (lengths.mean() or 1))
        self.postings = self._saturated(terms.counts, self._damping).tocsc()
        n_having = np.append(np.diff(self.postings.indptr), 0)  # The last is for unknown terms.
        self._idf = np.log1p((len(lengths) - n_having + 0.5) / (n_having + 0.5))

    def weights(self, queries: Sequence[str]) -> Any:
        """Return each query's terms, weighted by their inverse document frequency.

        The weights sum to 1 with those of terms that no passage has, which leave less to match.
        """
        analyse, rows = cache(terms_of), []
        for query in queries:
            rows.append(weights := Counter[str]())
            for token in query.split():
                weights.update(analyse(token))
        owners = np.repeat(np.arange(len(rows)), [*map(len, rows)])
        columns = np.array([self._columns.get(term, -1) for row in rows for term in row], np.intp)
        values = self._idf[columns] * [weight for row in rows for weight in row.values()]
        values /= np.bincount(owners, values)[owners]
        entries = values[columns >= 0], (owners[columns >= 0], columns[columns >= 0])
        return csr_array(entries, (len(rows), len(self._columns)))

    def matches(self, weights: Any, passages: Ints) -> Floats:
        """Match each of some queries with each of some passages."""
        saturated = self._saturated(self._counts[passages], self._damping[passages])
        return (weights @ saturated.T).toarray()

    def having_all(self, terms: Iterable[str]) -> Ints:
        """Find the passages that have every one of these terms, which are one or more."""
        found, *others = sorted(map(self._having, terms), key=len)
        for other in others:
            if len(found):
                found = found[other.take(other.searchsorted(found), mode="clip") == found]
        return found

    def _having(self, term: str) -> Ints:
        starts, column = self.postings.indptr, self._columns.get(term)
        span = slice(0) if column is None else slice(starts[column], starts[column + 1])
        return self.postings.indices[span]

    @staticmethod
    def _saturated(counts: Any, damping: Floats) -> Any:
        values = counts.data / (counts.data + np.repeat(damping, np.diff(counts.indptr)))
        return csr_array((values, counts.indices, counts.indptr), counts.shape)
