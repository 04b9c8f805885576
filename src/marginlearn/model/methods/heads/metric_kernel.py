"""The head "metric-kernel", for classes and for numbers. It learns a distance of its own."""

import copy
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.kernels import MetricKernelClassifier, MetricKernelRegressor
from marginlearn.kernels._estimators import MOST_TREE_CLASSES
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import Method
from marginlearn.neighbors import Index

_EXACT_ROWS, _LOCAL_ROWS = 8000, 4000


def _cost(shape: Shape) -> float:
    n, width = shape.n, min(12 * shape.d, max(800, 2 * shape.d))
    size, count = (n, 1) if n <= _EXACT_ROWS else (_LOCAL_ROWS, 2 * n / _LOCAL_ROWS)
    solves = count * size**2 * (1e-11 * size + 1.5e-11 * (width + shape.n_classes) + 3e-9)
    trees = 1.2e-5 * n * min(1 + 0.3 * shape.d, 40) * (1 + (shape.n_classes > 2))
    outputs = trees if shape.n_classes <= MOST_TREE_CLASSES else 1e-6 * n * shape.n_classes
    return min(1, n / 400) ** 2 * (0.4 + 1.5e-3 * width) + solves + outputs


class MetricKernelHead(Head):
    method = Method(MetricKernelClassifier, {"trees": True}, cost=_cost)
    learns_metric = has_leave_one_out = is_usual = True
    supersedes, search_metric = ("svm", "linear-svm"), "rfm"
    behind_metric = MappingProxyType(
        {"metric": "full", "expand": False, "n_iterations": 0, "trees": False}
    )

    def fit(self, estimator: Any, X: Floats, y: Any) -> Any:
        return self.fit_leaving_one_out(estimator, X, y)[0]

    def fit_leaving_one_out(self, estimator: Any, X: Floats, y: Any) -> tuple[Any, Any]:
        found = self._prediction(estimator.fit(X, y), estimator.leave_one_out_)
        del estimator.leave_one_out_, estimator._rows  # The gallery has the rows.
        return estimator, found

    def predictor(self, estimator: Any, X: Floats, y: Any) -> Callable[[Any], Any]:
        whole = copy.copy(estimator)
        whole._rows = X
        answer = getattr(whole, "predict_proba", whole.predict)
        return lambda rows: self._prediction(whole, answer(rows))

    def weightiest_rows(self, estimator: Any, X: Any, y: Any, queries: Any, k: int) -> Ints:
        """Return the rows with the largest kernel values: the nearest in the learned space."""
        return Index().add(estimator.transform(X)).search(estimator.transform(queries), k)[1]

    def _prediction(self, estimator: Any, values: Floats) -> Any:
        return Prediction.of_shares(estimator.classes_, values)


class MetricKernelNumberHead(MetricKernelHead):
    method = Method(
        MetricKernelRegressor, {"trees": True}, cost=lambda s: _cost(Shape(s.n, s.d, 1, 0))
    )

    def _prediction(self, estimator: Any, values: Floats) -> Any:
        return np.asarray(values)
