"""The heads "logistic" and "blend". scikit-learn fits the regression; only arrays are kept."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import check_positive
from marginlearn.model._spaces import Spaces, total_variance
from marginlearn.neighbors import NeighborsClassifier

# Relative to the vectors' total variance, as is the width of a vote.
_USUAL_COST = 50
_VOTE_WIDTH = 0.1
_VOTERS = 30


class Logistic(BaseEstimator):
    """Multinomial logistic regression. Without ``C``, one that suits the vectors' scale."""

    def __init__(self, C: float | None = None) -> None:
        self.C = C

    def fit(self, X: Floats, y: Ints) -> Self:
        if self.C is not None:
            check_positive("C", self.C)
        mean, variance = X.mean(axis=0, dtype=np.float64), total_variance(X)
        # At about unit variance a column, the solver's tolerance means the same on any data.
        unit = np.sqrt(variance / X.shape[1])
        C = (_USUAL_COST / variance if self.C is None else self.C) * unit**2
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Validation sees what it gets.
            warnings.filterwarnings("ignore", "The number of unique classes")
            # As each row's weight, C needs no argument, whose name changes with scikit-learn 1.10.
            regression = LogisticRegression(max_iter=300, tol=3e-4)
            fitted = regression.fit((X - mean) / unit, y, np.full(len(y), C))
        self.classes_, self.coef_ = fitted.classes_, fitted.coef_ / unit
        self.intercept_ = fitted.intercept_ - self.coef_ @ mean
        return self

    def predict_proba(self, X: Floats) -> Floats:
        scores = X @ self.coef_.T + self.intercept_
        return softmax(np.hstack([0 * scores, scores]) if len(self.coef_) == 1 else scores, axis=1)


class Blend(Logistic):
    """The stored part of `Blended`."""

    def fit(self, X: Spaces, y: Ints) -> Self:  # type: ignore[override]
        return super().fit(X.vectors, y)

    def attach(self, X: Spaces, y: Ints) -> "Blended":
        spaces = X[:1] if X.embeddings is X.vectors else X
        voters = [NeighborsClassifier(_VOTERS)._fit(each, y, keep=True) for each in spaces]
        return Blended(self, voters, [_VOTE_WIDTH * total_variance(each) for each in spaces], y)


@dataclass(frozen=True)
class Blended:
    """The mean of logistic regression and a soft vote of neighbours before and after the metric.

    The three err on different rows, and with so few settings nothing needs searching.
    """

    logistic: Blend
    voters: list[NeighborsClassifier]
    widths: list[float]
    codes: Ints

    @property
    def classes_(self) -> Ints:
        return self.logistic.classes_

    def predict_proba(self, X: Spaces) -> Floats:
        shares = self.logistic.predict_proba(X.vectors)
        for voter, width, points in zip(self.voters, self.widths, X, strict=False):
            distances, rows = voter.kneighbors(points)
            places = np.arange(len(rows))[:, None], np.searchsorted(self.classes_, self.codes[rows])
            np.add.at(shares, places, softmax(-(distances**2) / width, axis=1))
        return shares / (1 + len(self.voters))
