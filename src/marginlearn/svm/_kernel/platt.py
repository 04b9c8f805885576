"""Platt's sigmoids, which turn decision values on held-out rows into probabilities."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict
from sklearn.utils import _safe_indexing

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import TooLittleDataError, counted, quoted

FOLDS = 5
# On a few noisy rows the best slope can be negative, which would reverse the classes.
_LEAST_SLOPE = 1e-3


def fit_on_folds(
    svc: Any, X: Any, y: Labels, weights: Floats, shares: Floats, members: list[Ints]
) -> Floats:
    """A slope and an offset for each class against the rest, or for the second of two.

    The folds and the sigmoids are those of ``CalibratedClassifierCV(ensemble=False)``.
    """
    codes = np.full(len(y), -1)
    for code, own in enumerate(members):
        codes[own] = code
        if len(own) < FOLDS:
            raise TooLittleDataError(
                f"Class {quoted(y[own[0]])} has {counted(len(own), 'row')}, too few for "
                f"probabilities; give it {FOLDS}, or use probability=False."
            )
    rows = np.flatnonzero(codes >= 0)
    if len(rows) < len(y):
        X = X[np.ix_(rows, rows)] if svc.kernel == "precomputed" else _safe_indexing(X, rows)
        codes, weights = codes[rows], weights[rows]
    # cross_val_predict numbers the classes, so weights by name are spread over the rows first.
    plain = clone(svc).set_params(
        probability=False, decision_function_shape="ovr", class_weight=None
    )
    costs = shares[rows]
    scores = cross_val_predict(
        plain, X, codes, cv=FOLDS, method="decision_function", params={"sample_weight": costs}
    )
    if scores.ndim == 1:
        return np.array([_fit_sigmoid(scores, codes == 1, weights)])
    return np.array(
        [_fit_sigmoid(own, codes == code, weights) for code, own in enumerate(scores.T)]
    )


def probabilities(sigmoids: Floats, scores: Floats) -> Floats:
    odds = scores.reshape(len(scores), -1) * sigmoids[:, 0] + sigmoids[:, 1]
    return softmax(log_expit(np.hstack([-odds, odds]) if len(sigmoids) == 1 else odds), axis=1)


def _fit_sigmoid(scores: Floats, is_positive: Bools, weights: Floats) -> Floats:
    positive, negative = weights[is_positive].sum(), weights[~is_positive].sum()
    targets = np.where(is_positive, (positive + 1) / (positive + 2), 1 / (negative + 2))
    shares, unit = weights / weights.sum(), np.abs(scores).max() or 1.0

    def loss(line: Floats) -> tuple[float, Floats]:
        odds = line[0] * scores / unit + line[1]
        errors = shares * (expit(odds) - targets)
        value = shares @ (np.logaddexp(0, odds) - targets * odds)
        return value, np.array([errors @ scores / unit, errors.sum()])

    start, bounds = (
        [1, np.log((positive + 1) / (negative + 1))],
        [(_LEAST_SLOPE, None), (None, None)],
    )
    found = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-12)
    return found.x / [unit, 1]
