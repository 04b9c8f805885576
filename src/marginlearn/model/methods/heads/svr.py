"""The heads "svm" and "linear-svm" for numbers: support vector regression."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from marginlearn.model._spaces import total_variance
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.regressor import Regressor
from marginlearn.model.methods.method import Method
from marginlearn.svm import SVR, LinearSVR


def _kernel_cost(shape: Shape) -> float:
    return 2e-3 + 2e-11 * shape.n**2 * (shape.d + 1500)  # Most rows become support vectors.


def _linear_cost(shape: Shape) -> float:
    return 5e-3 + 1e-9 * shape.n * shape.d * (min(shape.d, 1000) + 100)


class SvrHead(Regressor):
    method = Method(SVR, cost=_kernel_cost)
    reads_sparse = True
    searched: ClassVar = {"C": (3, 3, 4), "gamma_factor": (1, 2, 8), "epsilon": (0.1, 3, 2)}
    searched_rows = 3000

    def build(self, settings: Mapping[str, Any], X: Any) -> Any:
        # By the spread about the mean row: columns far apart would mislead gamma="scale".
        gamma = settings.get("gamma_factor", 1) / total_variance(X)
        return self.method.build({"gamma": gamma, **settings})


class LinearSvrHead(Regressor):
    method = Method(LinearSVR, {"epsilon": 0.1, "tol": 0.01}, cost=_linear_cost)
    reads_sparse = True
    searched: ClassVar = {"C_factor": (1, 10, 3), "epsilon": (0.1, 3, 2)}

    def build(self, settings: Mapping[str, Any], X: Any) -> Any:
        # A constant feature as long as a row, so that the intercept is hardly penalised.
        variance = total_variance(X)
        length = float(np.sqrt(variance + np.square(X.mean(axis=0)).sum()))
        usual = {"C": settings.get("C_factor", 1) / variance, "intercept_scaling": length}
        return self.method.build({**usual, **settings})
