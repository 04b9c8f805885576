"""Predict each row from all the others.

The model's own metric and head were fitted on its labels, wrong ones too, and so would vouch for
them. These predictors start again from the encoder's vectors.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.special import softmax

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn.compute._threads import row_blocks
from marginlearn.evaluation._splits import stratified_folds
from marginlearn.kernels import MetricKernelClassifier, MetricKernelRegressor
from marginlearn.model._spaces import dense, total_variance
from marginlearn.model.auditing.neighbors import nearest
from marginlearn.model.methods.heads.logistic import Logistic
from marginlearn.model.methods.heads.protocol import Split
from marginlearn.model.methods.heads.ridge import RidgeHead
from marginlearn.model.methods.heads.taggers import KernelRidgeTagger, LogisticTagger

_FEWEST_VOTERS, _VOTES = 30, 2**19  # Among few rows all vote, which tells unlikely classes apart.
_WIDTH = 0.1  # of a Gaussian kernel, as a share of the total variance
_FOLDS, _MANY_FOLDS, _FEW_ROWS = 5, 20, 1500
_EXACT_ROWS = 4000
# A metric is learned from half of the rows and judged on the others, which takes enough of them.
_FEWEST_ROWS, _ROWS_PER_FEATURE = 40, 5
_ROWS_PER_CLASS = 20  # With fewer embeddings, the kernel machine adds only noise.
_LEAST_SHARE = 1e-9


def class_scores(vectors: Any, codes: Ints, is_table: bool, seed: int) -> Floats:
    """Return log-probabilities, each up to a constant, in the shape (rows, classes, predictors)."""
    points = dense(vectors)
    directions = _directions(points)
    votes, least = neighbor_votes(points if is_table else directions, codes)
    scores = [np.log(votes.toarray() + least[:, None]), _centroid_scores(directions, codes)]
    del directions
    if is_table or len(codes) >= _ROWS_PER_CLASS * votes.shape[1]:
        machine = MetricKernelClassifier(**_settings(points, is_table, seed)).fit(points, codes)
        scores.append(np.log(machine.leave_one_out_ + _LEAST_SHARE))
    if issparse(vectors):  # Hashing blurs the rare columns, which a linear model reads as they are.
        shares = np.zeros(votes.shape)
        for train, test in stratified_folds(codes, None, _FOLDS, seed):
            shares[test] = Logistic().fit(vectors[train], codes[train]).predict_proba(vectors[test])
        scores.append(np.log(shares + _LEAST_SHARE))
    return np.stack(scores, axis=-1, dtype=np.float32)


def neighbor_votes(points: Floats, codes: Ints) -> tuple[csr_array, Floats]:
    """Return each class's share of the votes, and the most that a row beyond the voters has."""
    distances, rows = nearest(points, max(_FEWEST_VOTERS, _VOTES // len(points)))
    weights = softmax(-(distances**2) / (_WIDTH * total_variance(points)), axis=1)
    places = np.repeat(np.arange(len(rows)), rows.shape[1]), codes[rows].ravel()
    votes = csr_array((weights.ravel(), places), (len(rows), codes.max() + 1))
    return votes, weights[:, -1] + _LEAST_SHARE**2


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


def tag_scores(vectors: Any, marks: Any, seed: int) -> Floats:
    """Return about the log odds of every tag, in the shape (rows, tags)."""
    head = LogisticTagger() if issparse(vectors) else KernelRidgeTagger()
    X, scores = vectors.astype(np.float64, copy=False), np.empty(marks.shape, np.float32)
    settings = head.search({}, [Split(X, marks, None, None)])
    # Few rows are cheap, and a rare tag needs all of them that it can get.
    n_folds = min(len(scores), _FOLDS if issparse(X) or len(scores) > _FEW_ROWS else _MANY_FOLDS)
    folds = np.random.default_rng(seed).permutation(len(scores)) % n_folds
    for fold, test in enumerate(members_of(folds)):
        train = X[folds != fold], marks[folds != fold]
        predict = head.predictor(head.fit(head.method.build(settings), *train), *train)
        for block in row_blocks(len(test), _FEW_ROWS):
            scores[test[block]] = predict(X[test[block]])
    return scores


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


def _directions(points: Floats) -> Floats:
    """Centre and normalise. An embedding near the mean would otherwise be near to every class."""
    centred = points - points.mean(axis=0)
    lengths = np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None]
    return np.divide(centred, lengths, out=centred, where=lengths > 0)


def _centroid_scores(directions: Floats, codes: Ints) -> Floats:
    """Score by the cosine with each class's mean, from which the row itself is left out."""
    rows = np.arange(len(codes))
    sums = csr_array((np.ones(len(rows), directions.dtype), (codes, rows))) @ directions
    products, own = directions @ sums.T, np.einsum("ij,ij->i", directions, directions)
    squares = np.tile(np.square(sums).sum(axis=1), (len(rows), 1))
    squares[rows, codes] += own - 2 * products[rows, codes]
    products[rows, codes] -= own
    # Of a class of one, only rounding errors are left.
    return 2 / _WIDTH * products / np.sqrt(squares.clip(1e-2))
