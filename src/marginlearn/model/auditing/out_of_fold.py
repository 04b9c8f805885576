"""Predict each row from all the others.

The model's own metric and head were fitted on its labels, wrong ones too, and so would vouch for
them. These predictors start again from the encoder's vectors.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import softmax

from marginlearn._base.arrays import Floats, Ints
from marginlearn.evaluation._splits import stratified_folds
from marginlearn.kernels import MetricKernelClassifier, MetricKernelRegressor
from marginlearn.model._spaces import dense, total_variance
from marginlearn.model.auditing.neighbors import nearest
from marginlearn.model.methods.heads.logistic import Logistic
from marginlearn.model.methods.heads.ridge import RidgeHead

_VOTERS = 30
_WIDTH = 0.1  # of a Gaussian kernel, as a share of the total variance
_FOLDS = 5
_EXACT_ROWS = 4000
# A metric is learned from half of the rows and judged on the others, which takes enough of them.
_FEWEST_ROWS, _ROWS_PER_FEATURE = 40, 5
_LEAST_SHARE = 1e-9


def class_scores(vectors: Any, codes: Ints, is_table: bool, seed: int) -> Floats:
    """Return log-probabilities, each up to a constant, in the shape (rows, classes, predictors)."""
    points = dense(vectors)
    machine = MetricKernelClassifier(**_settings(points, is_table, seed)).fit(points, codes)
    votes, least = neighbor_votes(points, codes)
    scores = [
        np.log(machine.leave_one_out_ + _LEAST_SHARE),
        np.log(votes.toarray() + least[:, None]),
        _centroid_scores(points, codes),
    ]
    if issparse(vectors):  # Hashing blurs the rare columns, which a linear model reads as they are.
        shares = np.zeros(votes.shape)
        for train, test in stratified_folds(codes, None, _FOLDS, seed):
            shares[test] = Logistic().fit(vectors[train], codes[train]).predict_proba(vectors[test])
        scores.append(np.log(shares + _LEAST_SHARE))
    return np.stack(scores, axis=-1, dtype=np.float32)


def neighbor_votes(points: Floats, codes: Ints) -> tuple[csr_array, Floats]:
    """Return each class's share of the votes, and the most that a row beyond the voters has."""
    distances, rows = nearest(points, _VOTERS)
    weights = softmax(-(distances**2) / (_WIDTH * total_variance(points)), axis=1)
    places = np.repeat(np.arange(len(rows)), rows.shape[1]), codes[rows].ravel()
    votes = csr_array((weights.ravel(), places), (len(rows), codes.max() + 1))
    return votes, weights[:, -1] + _LEAST_SHARE


def number_predictions(vectors: Any, numbers: Floats, is_table: bool, seed: int) -> Floats:
    """Return each row's number as the other rows predict it."""
    points = dense(vectors)
    machine = MetricKernelRegressor(**_settings(points, is_table, seed)).fit(points, numbers)
    found = [machine.leave_one_out_]
    if issparse(vectors):
        found.append(linear := found[0].copy())
        for train, test in stratified_folds(np.zeros(len(numbers), int), None, _FOLDS, seed):
            ridge = RidgeHead().build({}, vectors).fit(vectors[train], numbers[train])
            linear[test] = ridge.predict(vectors[test])
        found.append(np.mean(found, axis=0))
    return min(found, key=lambda each: np.abs(each - numbers).mean())


def _settings(points: Floats, is_table: bool, seed: int) -> dict[str, Any]:
    """Choose a kernel machine. The diagonal metric is left out, since it sees every row."""
    fewest = max(_FEWEST_ROWS, 0 if is_table else _ROWS_PER_FEATURE * points.shape[1])
    return {
        "metric": "full",
        "expand": is_table,
        "trees": is_table and len(points) >= _FEWEST_ROWS,
        "n_iterations": 2 if len(points) >= fewest else 0,
        "max_exact_rows": _EXACT_ROWS,
        "random_state": seed,
    }


def _centroid_scores(points: Floats, codes: Ints) -> Floats:
    """Score by the distance to each class's mean, from which the row itself is left out."""
    rows, sizes = np.arange(len(codes)), np.bincount(codes)
    points = points - points.mean(axis=0)
    means = csr_array(((1 / sizes[codes]).astype(points.dtype), (codes, rows))) @ points
    squares = np.einsum("ij,ij->i", points, points)[:, None] - 2 * points @ means.T
    squares += np.square(means).sum(axis=1)
    squares[rows, codes] *= (sizes / np.maximum(sizes - 1, 1))[codes] ** 2
    alone = np.flatnonzero(sizes[codes] == 1)
    squares[alone, codes[alone]] = squares[alone].max(axis=1)
    return (squares.min(axis=1, keepdims=True) - squares) / (_WIDTH * total_variance(points))
