"""The head "logistic". scikit-learn fits the regression, and only its arrays are kept."""

import warnings
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from scipy.sparse import issparse
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.class_weight import compute_sample_weight

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.settings import check_positive
from marginlearn.model._spaces import total_variance
from marginlearn.model.methods.costs import Shape
from marginlearn.model.methods.heads.protocol import Head, Split
from marginlearn.model.methods.method import Method

# Relative to the vectors' total variance.
_USUAL_COST = 50
_COSTS = (10, 50, 250, 2000)


class Logistic(BaseEstimator):
    """Multinomial logistic regression. Without ``C``, one that suits the vectors' scale."""

    def __init__(self, C: float | None = None, class_weight: str | None = None) -> None:
        self.C = C
        self.class_weight = class_weight

    def fit(self, X: Floats, y: Ints) -> Self:
        from sklearn.linear_model import LogisticRegression  # Only fitting waits for it.

        if self.C is not None:
            check_positive("C", self.C)
        # Centring would fill a sparse matrix, whose scale is that of its nonzero entries.
        is_sparse, variance = issparse(X), total_variance(X)
        mean = np.zeros(X.shape[1]) if is_sparse else X.mean(axis=0, dtype=np.float64)
        # At about unit variance a column, the solver's tolerance means the same on any data.
        unit = np.sqrt(variance / max(1, X.size / X.shape[0]))
        C = (_USUAL_COST / variance if self.C is None else self.C) * unit**2
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Validation sees what it gets.
            warnings.filterwarnings("ignore", "The number of unique classes")
            # As each row's weight, C needs no argument, whose name changes with scikit-learn 1.10.
            regression = LogisticRegression(max_iter=300, tol=3e-4)
            weights = C * compute_sample_weight(self.class_weight, y)
            fitted = regression.fit((X if is_sparse else X - mean) / unit, y, weights)
        self.classes_, self.coef_ = fitted.classes_, fitted.coef_ / unit
        self.intercept_ = fitted.intercept_ - self.coef_ @ mean
        return self

    def predict_proba(self, X: Floats) -> Floats:
        scores = X @ self.coef_.T + self.intercept_
        return softmax(np.hstack([0 * scores, scores]) if len(self.coef_) == 1 else scores, axis=1)


def cost(shape: Shape) -> float:
    return 0.01 + shape.n * (shape.n_classes + 10) * (5e-9 * shape.d + 5e-7)


class LogisticHead(Head):
    method = Method(Logistic, cost=cost)
    reads_sparse = True

    def search_cost(self, shape: Shape) -> float:
        return 2 * cost(shape)

    def search(self, settings: Mapping[str, Any], splits: list[Split]) -> dict[str, Any]:
        """Raise C for as long as that helps."""
        if "C" in settings:
            return {}
        best, most_hits, variance = 0.0, -1.0, total_variance(splits[0].X)
        for C in np.divide(_COSTS, variance).tolist():
            hits = 0.0
            for split in splits:
                fitted = self.method.build({**settings, "C": C}).fit(split.X, split.y)
                answers = fitted.classes_[fitted.predict_proba(split.X_query).argmax(axis=1)]
                hits += split.query_weights(fitted)[answers == split.y_query].sum()
            if hits < most_hits:
                break
            if hits > most_hits:
                best, most_hits = C, hits
        return {"C": best}
