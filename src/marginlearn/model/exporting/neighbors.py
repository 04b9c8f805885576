"""Exact search among stored points, and the votes of the nearest."""

from typing import Any, NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import quoted
from marginlearn.distances._vectors import directions
from marginlearn.model.exporting.functions import tally, unit_rows
from marginlearn.model.exporting.graph import Value, hstack, where
from marginlearn.model.exporting.prediction import Prediction
from marginlearn.model.exporting.refusals import head_refusal
from marginlearn.model.methods.heads.knn import _RIVALS, SCORED_NEIGHBORS

_SPARE = 16  # candidates beyond those that are wanted
_ROUNDING = 1e-14  # relative, of a long sum in float64


class Neighbors(NamedTuple):
    distances: Value
    rows: Value
    k: int  # as many as were wanted, or as there are


def nearest(queries: Value, points: Floats, k: int, distance: Any = "euclidean") -> Neighbors:
    """Find each query's nearest points, in the order of distance and then of row."""
    if distance == "cosine":
        is_zero = abs(queries).reduce("Max").equals(0).astype(float)
        found = nearest(hstack([unit_rows(queries), is_zero]), directions(points), k)
        return found._replace(distances=found.distances * found.distances / 2)
    if distance not in ("euclidean", "minkowski"):
        name = quoted(getattr(distance, "__name__", distance))
        raise head_refusal(f"The head 'knn' with the distance {name}", "'euclidean' or 'cosine'")
    stored, centre = queries.graph.constant(points), points.mean(axis=0)
    k, n_candidates = min(k, len(points)), min(k + _SPARE, len(points))
    # Products only screen. They would put a row at some distance from its own copy.
    norms = np.square(points - centre).sum(axis=1)
    screen = (queries - centre).op("Gemm", stored, norms, alpha=-2.0, transB=1)
    # Rounded, so that among many points at one distance the first are kept, whatever the noise.
    best = screen.reduce("Min")
    screen = (screen - best).at_least(10 * _ROUNDING * abs(best)).astype(np.float32)
    candidates = screen.smallest(n_candidates)[1].smallest(n_candidates)[0]
    differences = candidates.look_up(stored) - queries.with_axis()
    distances, places = differences.reduce("SumSquare", 2).sqrt().smallest(k)
    # The runtime's embedding of a stored row may differ from the stored one in its last digits.
    least = _ROUNDING * np.linalg.norm(points, axis=1).max()
    return Neighbors(where(distances > least, distances, 0), candidates.take_along(places), k)


def vote(queries: Value, estimator: Any, X: Floats, y: Ints) -> Prediction:
    """Predict as the head "knn" does."""
    found = nearest(queries, X, max(estimator.n_neighbors, SCORED_NEIGHBORS), estimator.metric)
    k, n_classes = min(estimator.n_neighbors, found.k), int(y.max()) + 1
    voters = found.rows.look_up(y)
    first = voters.columns(0, k)
    votes = tally(first, _like(first, np.ones(k)), n_classes).take_along(first)
    answers, shares = first.take_along(votes.argmax()), votes.reduce("Max") / k
    margins = _margins(found.distances, voters, answers, min(max(k, _RIVALS), found.k))
    scores = _soft_vote(voters, found.k, n_classes)
    return Prediction.of(np.arange(n_classes), scores, answers, shares, margins)


def vote_of_one(queries: Value, X: Floats, y: Ints) -> Prediction:
    """Predict as `predict_by_nearest` does."""
    found, n_classes = nearest(queries, X, SCORED_NEIGHBORS), int(y.max()) + 1
    answers = (voters := found.rows.look_up(y)).columns(0, 1)
    margins = _margins(found.distances, voters, answers, min(_RIVALS, found.k))
    scores = _soft_vote(voters, found.k, n_classes)
    return Prediction.of(np.arange(n_classes), scores, answers, (1 + margins) / 2)


def _soft_vote(voters: Value, k: int, n_classes: int) -> Value:
    votes = tally(voters, _like(voters, 1 / (3 + np.arange(k))), n_classes)
    # The first two classes are always listed, so that every row has a runner-up.
    is_listed = votes > np.where(np.arange(n_classes) < 2, -1.0, 0.0)
    return where(is_listed, (votes + 0.02).log(), -np.inf)


def _margins(distances: Value, voters: Value, answers: Value, seen: int) -> Value:
    distances, is_answer = distances.columns(0, seen), voters.columns(0, seen).equals(answers)
    own = where(is_answer, distances, np.inf).reduce("Min")
    rival = where(is_answer, distances.columns(seen - 1, seen), distances).reduce("Min")
    both, is_unanimous = rival + own, is_answer.astype(float).reduce("Min")
    return where(both > 0, (rival - own) / both.at_least(1e-300), is_unanimous)


def _like(voters: Value, weights: Floats) -> Value:
    """Repeat a row of weights for each row of voters."""
    return voters.graph.constant(weights).op("Expand", voters.op("Shape"))
