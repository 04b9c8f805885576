"""The head "linear-svm": a linear support vector machine, with C searched."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from marginlearn._base.arrays import Floats, Ints
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.heads.protocol import Head, Split
from marginlearn.model.methods.method import Method
from marginlearn.svm import LinearSVC

_COSTS = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)


def _cost(shape: Shape) -> float:
    return shape.n_classes * (2e-3 + 2e-10 * shape.n * shape.d * (min(shape.d, 1000) + 100))


class LinearSvmHead(Head):
    method = Method(LinearSVC, cost=_cost)
    reads_sparse = True

    def search_cost(self, shape: Shape) -> float:
        return 4 * _cost(shape)

    def search(self, settings: Mapping[str, Any], splits: list[Split]) -> dict[str, Any]:
        if "C" in settings:
            return {}
        hits = np.zeros(len(_COSTS))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The chosen one is fitted again.
            for split in splits:
                path = self.method.build({**settings, "warm_start": True, "tol": 0.1})
                for number, C in enumerate(_COSTS):
                    answers = path.set_params(C=C).fit(split.X, split.y).predict(split.X_query)
                    hits[number] += split.query_weights(path)[answers == split.y_query].sum()
        return {"C": _COSTS[hits.argmax()]}

    def predictor(self, estimator: Any, X: Floats, y: Ints) -> Callable[[Any], Prediction]:
        classes = estimator.classes_
        return lambda rows: Prediction.of_decisions(classes, estimator.decision_function(rows))
