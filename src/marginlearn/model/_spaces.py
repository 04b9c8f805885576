"""The same items before and after a metric.

Wide sparse vectors reach the linear and kernel machines as they are. Distances are measured, and
metrics learned, between their hashed forms, which keep Euclidean distances to within about 3%.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.utils import murmurhash3_32

from marginlearn._base.arrays import Floats
from marginlearn.compute._threads import row_blocks

HASHED_WIDTH = 512  # Stored metrics depend on it.


class Spaces(NamedTuple):
    vectors: Floats  # as the encoder gave them, perhaps in float32
    embeddings: Floats

    @classmethod
    def of(cls, metric: Any, vectors: Floats) -> "Spaces":
        embeddings = apply(metric, vectors)
        return cls(embeddings if metric is None else vectors, embeddings)

    def read_by(self, head_reads: str) -> Any:
        if head_reads == "embeddings":
            return self.embeddings
        vectors = apply(None, self.vectors)
        return Spaces(vectors, self.embeddings) if head_reads == "both" else vectors


def head_input(metric: Any, vectors: Floats, head_reads: str) -> Any:
    """Return what a head reads of some rows. The metric is applied only if the head needs it."""
    if head_reads == "sparse":
        return vectors
    return Spaces.of(None if head_reads == "vectors" else metric, vectors).read_by(head_reads)


def apply(metric: Any, vectors: Floats) -> Floats:
    """Embed vectors in float64, a block at a time, so that working copies stay small."""
    n_rows, width = vectors.shape[0], HASHED_WIDTH if issparse(vectors) else vectors.shape[1]
    blocks = row_blocks(n_rows, 1 + 2**22 // width)
    if metric is None or len(blocks) <= 1:
        vectors = np.asarray(dense(vectors), np.float64)
        return vectors if metric is None else np.asarray(metric.transform(vectors))
    embedded = np.empty((n_rows, apply(metric, vectors[:1]).shape[1]))
    for block in blocks:
        embedded[block] = apply(metric, vectors[block])
    return embedded


def dense(vectors: Any) -> Floats:
    """Return dense vectors as they are. Of sparse ones, hash each column to a signed bucket."""
    if not issparse(vectors):
        return vectors
    turns, buckets = np.divmod(
        murmurhash3_32(vectors.indices.astype(np.int32), positive=True), HASHED_WIDTH
    )
    entries = np.where(turns % 2, -vectors.data, vectors.data), buckets, vectors.indptr
    return csr_array(entries, (vectors.shape[0], HASHED_WIDTH)).toarray()


def total_variance(X: Any) -> float:
    if issparse(X):
        return float(max(0, X.data @ X.data / X.shape[0] - np.square(X.mean(axis=0)).sum())) or 1.0
    return float(X.var(axis=0, dtype=np.float64).sum()) or 1.0
