"""Rough seconds on two cores, judged from the data alone so that `auto` repeats."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.mahalanobis._cosine_losses import MOST_ROWS
from marginlearn.model._heads import SEARCHED_ROWS
from marginlearn.model._task import ENOUGH_ROWS, Task

# More rows would take longer to choose on, and hardly change which method wins.
CHOSEN_ON_ROWS = 34_000


@dataclass(frozen=True)
class Shape:
    n: int
    d: int
    n_classes: int
    equal_share: float  # of the pairs of rows

    @classmethod
    def of(cls, vectors: Floats, task: Task) -> Self:
        """``n`` counts the labels or the judgements."""
        sample = vectors[:: 1 + len(vectors) // 1000]
        counts = np.array([*Counter(row.tobytes() for row in sample).values()])
        n_classes = 0 if task.labels is None else int(task.codes.max()) + 1
        equal_share = float(counts @ (counts - 1)) / len(sample) ** 2
        return cls(task.size, vectors.shape[1], n_classes, equal_share)

    def scaled(self, share: float) -> Self:
        return replace(self, n=round(self.n * share))

    @property
    def n_duels(self) -> float:
        return self.n_classes * (self.n_classes - 1) / 2


def nothing(shape: Shape) -> float:
    return 0.0


def scoring(shape: Shape) -> float:
    """Of one space: a ranking and a vote."""
    asked, stored = min(shape.n / 4, 4000), min(shape.n, CHOSEN_ON_ROWS)
    return 4e-11 * asked * stored * (shape.d + 30) if shape.n_classes else 0


def covariance(shape: Shape) -> float:
    return 2e-10 * shape.d**2 * (min(shape.n, ENOUGH_ROWS) + 4 * shape.d)


def lmnn(shape: Shape) -> float:
    n, d = shape.n, shape.d
    # No scan can skip a pair of equal rows. More features take more steps, and dearer ones.
    scans = n * n * (3e-11 * (d + 16) + 1.5e-7 * shape.equal_share)
    step = 6e-11 * n * d * d + 3e-10 * d * min(n * n, max(128 * n, 2**19))
    return scans + step * min(300, 15 + d / 2)


def adapter(shape: Shape) -> float:
    n = min(shape.n, MOST_ROWS) * (1 if shape.n_classes else 2)
    d = min(shape.d, n)
    step = (
        4e-11 * n * d * d
        + 1e-7 * d * d
        + n * (min(n, 1024) * (4e-11 * d + 4e-9) if shape.n_classes else 5e-9 * d)
    )
    return 15 * step + 2e-10 * shape.d**2 * d


def constrained(shape: Shape) -> float:
    return 0.02 + 2e-8 * shape.d**2 * (min(shape.n, 100_000) + 10 * shape.d)


def unknown(shape: Shape) -> float:
    return 5 * lmnn(shape)


def network(shape: Shape) -> float:
    return 30.0


def clusters(shape: Shape) -> float:
    return 5e-3 * shape.n_classes + 5e-8 * shape.n * shape.d


def logistic(shape: Shape) -> float:
    return 0.01 + shape.n * (shape.n_classes + 10) * (5e-9 * shape.d + 5e-7)


def logistic_search(shape: Shape) -> float:
    return 2 * logistic(shape)


def svm(shape: Shape) -> float:
    return 2e-11 * shape.n**2 * (shape.d + 50) + 2.5e-4 * shape.n_duels


def svm_search(shape: Shape) -> float:
    n = min(shape.n, SEARCHED_ROWS)
    return n * n * (2e-11 * shape.d + 8e-8) + 3e-3 * shape.n_duels


def linear_svm(shape: Shape) -> float:
    return shape.n_classes * (2e-3 + 2e-10 * shape.n * shape.d * (min(shape.d, 1000) + 100))


def linear_svm_search(shape: Shape) -> float:
    return 4 * linear_svm(shape)
