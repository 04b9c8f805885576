"""The head "energy": the class that adds least to LMNN's loss."""

from collections.abc import Callable
from typing import Any

from marginlearn._base.arrays import Floats, Ints
from marginlearn.mahalanobis import LMNN, EnergyClassifier
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import Method


class EnergyHead(Head):
    method = Method(EnergyClassifier, inner=LMNN)
    learns_metric = True

    def predictor(self, estimator: Any, X: Floats, y: Ints) -> Callable[[Any], Prediction]:
        classes = estimator.classes_
        return lambda rows: Prediction.of_decisions(classes, estimator.decision_function(rows))

    def is_sound(self, estimator: Any, n_classes: int) -> bool:
        n_rows = len(estimator._points)
        return estimator._ends.shape == (n_classes,) and estimator._reaches.shape[1:] == (n_rows,)
