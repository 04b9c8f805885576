"""scikit-learn's ``score`` methods, reading labels and weights as ``fit`` does."""

from typing import Any

from sklearn import base

from marginlearn._base.inputs import checked_labels, checked_numbers


class ClassifierMixin(base.ClassifierMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of rows ``X`` that are predicted as their class ``y``."""
        return super().score(X, checked_labels(y, "y"), _checked_weights(sample_weight))


class RegressorMixin(base.RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return R² of the predictions for rows ``X``, against their numbers ``y``."""
        targets = checked_numbers(y, "y", ensure_2d=False)
        return super().score(X, targets, _checked_weights(sample_weight))


def _checked_weights(given: Any) -> Any:
    return None if given is None else checked_numbers(given, "sample_weight", ensure_2d=False)
