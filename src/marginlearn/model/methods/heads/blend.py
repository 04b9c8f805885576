"""The head "blend": the mean of logistic regression and soft votes before and after the metric.

The three err on different rows, and with so few settings nothing needs searching.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import softmax

from marginlearn._base.arrays import Ints
from marginlearn.model._spaces import Spaces, total_variance
from marginlearn.model.methods.heads.logistic import Logistic, cost
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import Method
from marginlearn.neighbors import NeighborsClassifier

_VOTERS = 30
_VOTE_WIDTH = 0.1  # of the total variance


class BlendHead(Head):
    method = Method(Logistic, cost=cost)
    reads = "both"

    def fit(self, estimator: Any, X: Spaces, y: Ints) -> Any:
        return estimator.fit(X.vectors, y)

    def predictor(self, estimator: Any, X: Spaces, y: Ints) -> Callable[[Any], Prediction]:
        spaces, columns = (
            X[: 1 + (X.embeddings is not X.vectors)],
            estimator.classes_.searchsorted(y),
        )
        voters = [NeighborsClassifier(_VOTERS)._fit(each, y, keep=True) for each in spaces]
        widths = [_VOTE_WIDTH * total_variance(each) for each in spaces]

        def predict(queries: Spaces) -> Prediction:
            shares = estimator.predict_proba(queries.vectors)
            for voter, width, points in zip(voters, widths, queries, strict=False):
                distances, rows = voter.kneighbors(points)
                places = np.arange(len(rows))[:, None], columns[rows]
                np.add.at(shares, places, softmax(-(distances**2) / width, axis=1))
            return Prediction.of_shares(estimator.classes_, shares / (1 + len(voters)))

        return predict
