"""Tell which rows are the same item, in dense or sparse vectors."""

from hashlib import blake2b
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse, vstack

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.model._spaces import dense
from marginlearn.model.auditing.neighbors import nearest

# A network gives one item slightly different vectors in different batches. Relative to the spread.
_ROUNDING = 1e-4
_BLOCK_VALUES = 2**20


def distinct_rows(vectors: Any) -> tuple[Ints, Ints]:
    """Return the first row with each distinct vector, and each row's position among those."""
    if issparse(vectors):
        vectors = csr_array(vectors, copy=True)
        vectors.sum_duplicates()
        vectors.eliminate_zeros()
        spans = (slice(*each) for each in pairwise(vectors.indptr))
        rows = (vectors.indices[span].tobytes() + vectors.data[span].tobytes() for span in spans)
    else:
        rows = ((row + 0.0).tobytes() for row in vectors)  # The sum turns -0 into 0.
    digests = np.array([blake2b(row, digest_size=16).digest() for row in rows], object)
    places = pd.factorize(digests)[0]
    return np.unique(places, return_index=True)[1], places


def copies_in(vectors: Any, queries: Any) -> Ints:
    """Return for each query a row of ``vectors`` that is the same but for rounding, or -1."""
    n_rows, both = vectors.shape[0], stacked(vectors, queries)
    firsts, places = distinct_rows(both)
    rows = firsts[places[n_rows:]]
    is_new = rows >= n_rows
    if is_new.any() and not issparse(vectors) and vectors.dtype == np.float32:
        found = nearest(vectors[firsts[firsts < n_rows]], 1, dense(queries[is_new]))
        is_close = found.distances[:, 0] <= _ROUNDING * np.sqrt(vectors.var(axis=0).sum())
        rows[np.flatnonzero(is_new)[is_close]] = firsts[found.rows[is_close, 0]]
    return np.where(rows < n_rows, rows, -1)


def stacked(first: Any, second: Any) -> Any:
    return vstack([first, second], "csr") if issparse(first) else np.concatenate([first, second])


def pair_distances(vectors: Any, first: Ints, second: Ints) -> Floats:
    """Measure between rows as they are. Hashing could make two sparse ones equal."""
    distances = np.empty(len(first))
    width = vectors.size // max(1, vectors.shape[0])  # A sparse matrix counts its entries.
    for block in row_blocks(len(first), 1 + _BLOCK_VALUES // (1 + width)):
        gaps = vectors[first[block]].astype(np.float64) - vectors[second[block]]
        squares = gaps.multiply(gaps) if issparse(gaps) else gaps * gaps
        distances[block] = np.sqrt(np.ravel(squares.sum(axis=1)))
    return distances
