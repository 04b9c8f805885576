"""The full metric alone, as a space to search in."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import encode_classes, seeded
from marginlearn._base.settings import check_integer
from marginlearn.compute._threads import start_workers
from marginlearn.kernels._features import Features
from marginlearn.kernels._full import few_outputs, learn_map

MOST_ROWS = 1500


class RecursiveFeatureMachine(BaseEstimator):
    """Map rows by the metric that `learn_map` finds for their classes, from a sample of them."""

    def __init__(
        self,
        n_components: int | None = None,
        n_iterations: int = 2,
        random_state: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_iterations = n_iterations
        self.random_state = random_state

    def fit(self, X: Floats, y: Any) -> Self:
        check_integer("n_iterations", self.n_iterations, 0)
        rows = seeded(self.random_state).permutation(len(X))[:MOST_ROWS]
        classes, codes = encode_classes(np.asarray(y)[rows])
        Y = np.equal.outer(codes, np.arange(len(classes) == 2, len(classes))).astype(np.float32)
        self._features = Features.fit(X := np.asarray(X, np.float64), True)
        Z, Y = self._features.transform(X[rows], np.float32), few_outputs(Y - Y.mean(axis=0))
        with start_workers(None) as workers:
            L = learn_map(self._features, Z, Y, np.ones(len(Z)), self.n_iterations, workers)
        # The directions come widest first. Those that were dropped are zero.
        width = self.n_components or L.shape[1]
        self.components_ = np.pad(L[:, :width], [(0, 0), (0, max(0, width - L.shape[1]))]).T.copy()
        return self

    def transform(self, X: Floats) -> Floats:
        return self._features.transform(X) @ self.components_.T
