"""Rough seconds on two cores, judged from the data alone so that `auto` repeats."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.model._heads import SEARCHED_ROWS


@dataclass(frozen=True)
class Shape:
    n: int
    d: int
    n_classes: int
    equal_share: float  # of the pairs of rows

    @classmethod
    def of(cls, vectors: Floats, codes: Ints) -> Self:
        sample = vectors[:: 1 + len(vectors) // 1000]
        counts = np.unique(sample, axis=0, return_counts=True)[1]
        n, d = vectors.shape
        return cls(n, d, int(codes.max()) + 1, float(counts @ (counts - 1)) / len(sample) ** 2)

    @property
    def n_duels(self) -> float:
        return self.n_classes * (self.n_classes - 1) / 2


def nothing(shape: Shape) -> float:
    return 0.0


def covariance(shape: Shape) -> float:
    return 2e-10 * shape.d**2 * (shape.n + 4 * shape.d)


def lmnn(shape: Shape) -> float:
    n, d = shape.n, shape.d
    # No scan can skip a pair of equal rows. More features take more steps, and dearer ones.
    scans = n * n * (3e-11 * (d + 16) + 1.5e-7 * shape.equal_share)
    step = 6e-11 * n * d * d + 3e-10 * d * min(n * n, max(128 * n, 2**19))
    return scans + step * min(300, 15 + d / 2)


def svm(shape: Shape) -> float:
    return 2e-11 * shape.n**2 * (shape.d + 50) + 5e-4 * shape.n_duels


def svm_search(shape: Shape) -> float:
    n = min(shape.n, SEARCHED_ROWS)
    return n * n * (2e-11 * shape.d + 1.5e-7) + 1e-2 * shape.n_duels


def linear_svm(shape: Shape) -> float:
    return shape.n_classes * (2e-3 + 2e-10 * shape.n * shape.d * (min(shape.d, 1000) + 100))


def linear_svm_search(shape: Shape) -> float:
    return 4 * linear_svm(shape)
