"""Rough seconds on two cores, estimated from the data alone so that a fit repeats."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.mahalanobis._cosine_losses import MOST_ROWS
from marginlearn.model._spaces import dense
from marginlearn.retrieval._adapter import MOST_QUERIES

# For a covariance or an adapter. More rows would cost several copies of them, and change nothing.
ENOUGH_ROWS = 100_000


@dataclass(frozen=True)
class Shape:
    n: int  # examples
    d: int
    n_classes: int
    equal_share: float  # of the pairs of rows
    error: float = 0.0  # of a vote of neighbours, once it is known
    n_items: int = 0
    n_tags: int = 0

    @classmethod
    def of(cls, vectors: Floats, n_examples: int, n_classes: int) -> Self:
        sample = dense(vectors[:: 1 + vectors.shape[0] // 1000])
        counts = np.array([*Counter(row.tobytes() for row in sample).values()])
        equal_share = float(counts @ (counts - 1)) / len(sample) ** 2
        return cls(n_examples, sample.shape[1], n_classes, equal_share, n_items=vectors.shape[0])

    def at_most(self, n: int) -> Self:
        return replace(self, n=min(n, self.n))


def nothing(shape: Shape) -> float:
    return 0.0


def scoring(shape: Shape) -> float:
    """Estimate a ranking and a vote for one fold's queries."""
    n_queries = min(shape.n / 4, 4000) if shape.n_classes or shape.n_tags else 0
    return n_queries * (4e-11 * shape.n * (shape.d + 30) + 5e-5)


def covariance(shape: Shape) -> float:
    return 1e-10 * shape.d**2 * (min(shape.n, ENOUGH_ROWS) + 4 * shape.d)


def lmnn(shape: Shape) -> float:
    n, d = shape.n, shape.d
    # No scan can skip a pair of equal rows. More features take more steps, and dearer ones.
    scans = n * n * (3e-11 * (d + 16) + 1.5e-7 * shape.equal_share)
    step = 6e-11 * n * d * d + 3e-10 * d * min(n * n, max(128 * n, 2**19))
    return 0.05 + 3e-4 * shape.n_classes + scans + step * min(300, 15 + d / 2)


def adapter(shape: Shape) -> float:
    n = min(shape.n, MOST_ROWS) * (1 if shape.n_classes or shape.n_tags else 2)
    d = min(shape.d, n)
    loss = n * (min(n, 1024) * (4e-11 * d + 4e-9) if shape.n_classes else 5e-9 * d)
    loss += 5e-9 * d * min(10 * n, MOST_ROWS) * bool(shape.n_tags)
    return 15 * (4e-11 * n * d * d + 1e-7 * d * d + loss) + 2e-10 * shape.d**2 * d


def query_adapter(shape: Shape) -> float:
    n, d = min(shape.n, MOST_QUERIES), shape.d
    step = n * (6e-11 * d * d + min(shape.n_items, 5 * n, 1300) * (6e-11 * d + 6e-9)) + 1e-7 * d * d
    return 0.1 + 15 * step + 1.5 * n * shape.n_items * (2e-11 * d + 3e-9)


def recursive_features(shape: Shape) -> float:
    n, outputs = min(shape.n, 1500), min(shape.n_classes, 32)
    return 0.01 + 2e-8 * n * n * (1 + min(outputs, 4) * min(shape.d, 25) / 50) + 1e-3 * shape.d


def constrained(shape: Shape) -> float:
    return 0.02 + 2e-8 * shape.d**2 * (min(shape.n, 100_000) + 10 * shape.d)


def near_prior(shape: Shape) -> float:
    """Estimate a fit that takes some ten steps, each a pass over the pairs and an inverse."""
    return 0.02 + 1e-9 * shape.d**2 * (min(shape.n, 100_000) + 3 * shape.d)


def unknown(shape: Shape) -> float:
    return 5 * lmnn(shape)


def network(shape: Shape) -> float:
    return 30.0
