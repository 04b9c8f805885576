"""The head "knn": a vote of the nearest rows, or the mean of their numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.settings import check_integer
from marginlearn.model.methods import costs
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.heads.protocol import Head, Search
from marginlearn.model.methods.heads.regressor import Regressor
from marginlearn.model.methods.method import Method
from marginlearn.neighbors import NeighborsClassifier, NeighborsRegressor
from marginlearn.neighbors._votes import vote_winners

# So many neighbours are looked through for one of another class. Stored calibrations depend on it.
_RIVALS = 12
# A share of three votes says little, so this many give each class its score.
SCORED_NEIGHBORS = 32


class NeighborsHead(Head):
    method = Method(NeighborsClassifier, cost=costs.nothing)

    def fit(self, estimator: Any, X: Floats, y: Ints) -> Any:
        return estimator  # The gallery is all that it knows.

    def predictor(self, estimator: Any, X: Floats, y: Ints) -> Callable[[Any], Prediction]:
        knn = clone(estimator)._fit(X, y, keep=True)
        return lambda queries: _vote(estimator.n_neighbors, y, partial(knn.kneighbors, queries))

    def from_neighbors(self, estimator: Any, y: Ints) -> Callable[[Search], Prediction] | None:
        return partial(_vote, estimator.n_neighbors, y) if estimator.metric == "euclidean" else None

    def values_per_row(self, n_classes: int) -> int:
        return 8 * SCORED_NEIGHBORS


class NeighborsMeanHead(Regressor):
    method = Method(NeighborsRegressor, {"n_neighbors": 5}, cost=costs.nothing)

    def fit(self, estimator: Any, X: Floats, y: Floats) -> Any:
        return estimator

    def predictor(self, estimator: Any, X: Floats, y: Floats) -> Callable[[Any], Floats]:
        return clone(estimator)._fit(X, y, keep=True).predict

    def from_neighbors(self, estimator: Any, y: Floats) -> Callable[[Search], Floats] | None:
        if estimator.metric != "euclidean":
            return None
        return lambda search: y[search(estimator.n_neighbors)[1]].mean(axis=1)


def _vote(k: int, y: Ints, search: Search) -> Prediction:
    check_integer("n_neighbors", k, 1)
    distances, rows = search(max(k, SCORED_NEIGHBORS))
    voters, seen = y[rows], max(k, _RIVALS)
    answers, shares = vote_winners(voters[:, :k])
    margins = _margins(distances[:, :seen], voters[:, :seen], answers)
    return Prediction.of(*_soft_vote(voters), answers, shares, margins)


def predict_by_nearest(distances: Floats, voters: Ints) -> Prediction:
    """Answer with the class of the one nearest row, given the rows in order of distance."""
    margins = _margins(distances[:, :_RIVALS], voters[:, :_RIVALS], voters[:, 0])
    return Prediction.of(*_soft_vote(voters), voters[:, 0], (1 + margins) / 2)


def _soft_vote(voters: Ints) -> tuple[Ints, Floats]:
    """Return classes and the logs of their votes, which fall with rank. Repeats get -inf."""
    # Two more columns, without votes, make sure that every row has a runner-up.
    weights = np.append(1 / (3 + np.arange(voters.shape[1])), [0, 0])
    voters = np.column_stack([voters, np.tile([0, 1], (len(voters), 1))])
    order = voters.argsort(kind="stable")
    classes, sums = np.take_along_axis(voters, order, 1), weights[order].cumsum(1)
    is_last = np.diff(classes, append=-1) != 0
    votes = np.diff(np.maximum.accumulate(sums * is_last, axis=1), prepend=0)
    return classes, np.where(is_last, np.log(votes + 0.02), -np.inf)


def _margins(distances: Floats, voters: Ints, answers: Ints) -> Floats:
    """Compare the answer's nearest row with any other class's, from -1 to 1."""
    is_answer, distances = voters == answers[:, None], distances.clip(0, 1e300)
    own = np.where(is_answer, distances, np.inf).min(axis=1)
    # Where no other class is in sight, the farthest neighbour takes its place.
    rival = np.where(is_answer, distances[:, -1:], distances).min(axis=1)
    return np.divide(
        rival - own, rival + own, out=1.0 * is_answer.all(axis=1), where=rival + own > 0
    )
