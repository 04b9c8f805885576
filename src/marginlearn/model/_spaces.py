"""The same items before and after a metric."""

from typing import Any, NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._threads import row_blocks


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
    return Spaces.of(None if head_reads == "vectors" else metric, vectors).read_by(head_reads)


def apply(metric: Any, vectors: Floats) -> Floats:
    """Embed vectors in float64, a block at a time, so that working copies stay small."""
    blocks = row_blocks(len(vectors), 1 + 2**22 // vectors.shape[1])
    if metric is None or len(blocks) <= 1:
        vectors = np.asarray(vectors, np.float64)
        return vectors if metric is None else np.asarray(metric.transform(vectors))
    embedded = np.empty((len(vectors), apply(metric, vectors[:1]).shape[1]))
    for block in blocks:
        embedded[block] = apply(metric, vectors[block])
    return embedded


def total_variance(X: Floats) -> float:
    return float(X.var(axis=0, dtype=np.float64).sum()) or 1.0
