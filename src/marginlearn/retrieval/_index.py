"""Exact search by embeddings and words together. An item is as near as its nearest passage::

    distance² = (‖query − passage‖² + 2 · word_weight · variance · (1 − match)) · (1 − discount)

The match is BM25's, and the discount is for exact matches. The passages' total variance puts words
on the scale of any encoder. Products in float32 only screen: the distances are float64.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute import _heap as heap
from marginlearn.compute._compiling import compiled
from marginlearn.compute._heap import keep, squared_distance, squared_distances
from marginlearn.compute._threads import even_blocks, row_blocks, start_workers
from marginlearn.retrieval._bm25 import Bm25
from marginlearn.retrieval._exact import exact_discounts
from marginlearn.retrieval._terms import TermCounts

WORD_WEIGHT = 1.3
_BLOCK_PRODUCTS, _TILE_ROWS, _TASK_QUERIES = 2**24, 4096, 8
_SAMPLED_PASSAGES = 5000
_SMALL_JOB_VISITS = 2**24
_ROUNDING = 1e-4  # of a product in float32, as a share of the squared norms


@dataclass(frozen=True)
class Queries:
    vectors: Floats
    terms: Any  # a CSR matrix of weights
    discounts: Any  # a CSR matrix, with a column for each passage
    word_weight: float

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Any) -> Self:
        parts = self.vectors[rows], self.terms[rows], self.discounts[rows]
        return type(self)(*parts, self.word_weight)


class Hits(NamedTuple):
    """Each query's nearest items, in order."""

    distances: Floats
    items: Ints
    passages: Ints


class _Sparse(NamedTuple):
    starts: Ints
    places: Ints
    values: Floats


class HybridIndex:
    """Items of ``sizes`` passages each. Without ``terms``, it ranks by the vectors alone."""

    def __init__(self, vectors: Floats, sizes: Ints, terms: TermCounts | None) -> None:
        self.vectors = np.ascontiguousarray(vectors)
        self.starts = np.append(0, np.cumsum(sizes))
        self.owners = np.repeat(np.arange(len(sizes)), sizes)
        self.has_words = terms is not None
        no_terms = TermCounts(np.empty(0, object), csr_array((len(vectors), 0), dtype=np.uint8))
        self._bm25 = Bm25(terms or no_terms)
        self._rough = self.vectors.astype(np.float32, copy=False)
        self._norms = np.einsum("ij,ij->i", self._rough, self._rough).astype(np.float64)
        sample = self.vectors[:: 1 + len(vectors) // _SAMPLED_PASSAGES]
        self.variance = float(sample.var(axis=0, dtype=np.float64).sum())
        self.variance = self.variance if np.ptp(sample, axis=0).any() else 1.0

    def __len__(self) -> int:
        return len(self.starts) - 1

    def queries(
        self,
        vectors: Floats,
        texts: Sequence[str] | None = None,
        text_of: Callable[[int], str] | None = None,
    ) -> Queries:
        """Prepare queries. Exact matches count if ``text_of`` gives each item's text."""
        discounts = csr_array((len(vectors), len(self.owners)))
        if texts is not None and text_of is not None:
            discounts = exact_discounts(texts, self._bm25, self.owners, text_of)
        terms = self._bm25.weights([""] * len(vectors) if texts is None else texts)
        weight = 0.0 if texts is None else WORD_WEIGHT
        return Queries(np.asarray(vectors, np.float64), terms, discounts, weight)

    def search(self, queries: Queries, k: int, allowed: Bools | None = None) -> Hits:
        """Find the k nearest of the ``allowed`` items, or as many as there are."""
        items = np.arange(len(self)) if allowed is None else np.flatnonzero(allowed)
        shape, n_passages = (len(queries), min(k, len(items))), len(self.owners)
        distances, passages = np.empty(shape), np.empty(shape, np.intp)
        if not distances.size:
            return Hits(distances, passages, passages)
        weight = 2 * queries.word_weight * self.variance
        if _rank.is_spared and len(queries) * self.vectors.size <= _SMALL_JOB_VISITS:
            for row in range(len(queries)):
                squares = self._squares(queries.take([row]), weight)
                order = squares.argsort(kind="stable")
                order = order[np.isin(self.owners[order], items)]
                nearest = np.sort(np.unique(self.owners[order], return_index=True)[1])
                passages[row] = order[nearest[: shape[1]]]
                distances[row] = squares[passages[row]]
            return Hits(np.sqrt(distances), self.owners[passages], passages)
        blocks = even_blocks(len(queries), 1 + _BLOCK_PRODUCTS // n_passages)
        products = np.empty((blocks[0].stop, n_passages), np.float32)
        vectors = np.ascontiguousarray(queries.vectors)
        stored = self.vectors, self._norms, self.starts, items
        sparse = _arrays(self._bm25.postings), _arrays(queries.terms), _arrays(queries.discounts)

        def multiply(rough: Floats, tile: slice) -> None:
            np.matmul(rough, self._rough[tile].T, out=products[: len(rough), tile])

        def rank(first: int, part: slice) -> None:
            given = products[part], first + part.start, vectors
            _rank(*given, *stored, *sparse, weight, distances, passages)

        heap.clear(distances, passages)
        with start_workers(None) as workers, np.errstate(over="ignore"):
            for block in blocks:
                rough = vectors[block].astype(np.float32)
                workers.map(partial(multiply, rough), row_blocks(n_passages, _TILE_ROWS))
                workers.map(partial(rank, block.start), row_blocks(len(rough), _TASK_QUERIES))
        heap.sort(distances, passages)
        return Hits(np.sqrt(distances), self.owners[passages], passages)

    def _squares(self, query: Queries, weight: float) -> Floats:
        """Measure one query's squared distance to every passage in NumPy, as `_rank` would."""
        matches, postings = np.zeros(len(self.owners)), self._bm25.postings
        for term, share in zip(query.terms.indices, query.terms.data, strict=True):
            span = slice(*postings.indptr[term : term + 2])
            matches[postings.indices[span]] += share * postings.data[span].astype(np.float64)
        squares = squared_distances(query.vectors, self.vectors, 1.0)[0]
        return (squares + weight * (1 - matches)) * (1 - query.discounts.toarray()[0])

    def similarities(self, queries: Queries, passages: Ints) -> tuple[Floats, Floats]:
        """Compare each query with each passage, by vectors and by words.

        Less a constant, the first plus ``word_weight`` times the second is what ranks them.
        """
        centre = queries.vectors.mean(axis=0)
        first, second = queries.vectors - centre, self.vectors[passages] - centre
        squares = np.square(first).sum(1)[:, None] + np.square(second).sum(1) - 2 * first @ second.T
        return -squares / (2 * self.variance), self._bm25.matches(queries.terms, passages)


def _arrays(matrix: Any) -> _Sparse:
    starts, places = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32, copy=False)
    return _Sparse(starts, places, matrix.data)


@compiled
def _rank(
    products: Floats,
    first: int,
    queries: Floats,
    vectors: Floats,
    norms: Floats,
    starts: Ints,
    items: Ints,
    postings: _Sparse,
    terms: _Sparse,
    discounts: _Sparse,
    weight: float,
    distances: Floats,
    passages: Ints,
) -> None:
    """Fill the heaps of the queries from ``first`` on, one for each row of ``products``."""
    matches, left = np.empty(len(norms)), np.ones(len(norms))
    for row in range(len(products)):
        query, own = first + row, 0.0
        for value in queries[query]:
            own += value * value
        matches[:] = 0
        for entry in range(terms.starts[query], terms.starts[query + 1]):
            term, share = terms.places[entry], terms.values[entry]
            for posting in range(postings.starts[term], postings.starts[term + 1]):
                matches[np.uint32(postings.places[posting])] += share * postings.values[posting]
        for entry in range(discounts.starts[query], discounts.starts[query + 1]):
            left[discounts.places[entry]] = 1 - discounts.values[entry]
        for item in items:
            best = np.inf
            nearest = -1
            for passage in range(starts[item], starts[item + 1]):
                unmatched = weight * (1 - matches[passage])
                least = (own + norms[passage]) * (1 - _ROUNDING) - 2 * products[row, passage]
                if np.isfinite(least) & ((least + unmatched) * left[passage] > distances[query, 0]):
                    continue
                square = squared_distance(queries, query, vectors, passage, 1.0)
                distance = (square + unmatched) * left[passage]
                if (distance < best) | (nearest < 0):
                    best = distance
                    nearest = passage
            if nearest >= 0:
                keep(distances, passages, query, best, nearest)
        for entry in range(discounts.starts[query], discounts.starts[query + 1]):
            left[discounts.places[entry]] = 1
