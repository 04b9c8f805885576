"""Weigh the members of a blend by their out-of-sample scores, shrunk a little toward equal weights.

Scores have the shape (rows, outputs, members).
"""

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax

from marginlearn._base.arrays import Floats, Ints

_SHRINKAGE = 0.05
_MOST_SCORES = 2**22


def number_weights(predictions: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the weights of least squared error that are not negative and sum to 1."""
    errors = predictions - y[:, None]
    errors /= np.abs(errors).max() or 1
    products = (errors.T * weights) @ errors
    size = len(products)
    root = np.linalg.cholesky(
        products + (_SHRINKAGE * np.trace(products) / size or 1) * np.eye(size)
    )
    found = nnls(root.T, np.linalg.solve(root, np.ones(size)))[0]
    return found / found.sum()


def class_weights(scores: Floats, codes: Ints, weights: Floats) -> tuple[Floats, Floats]:
    """Fit a logistic regression with one weight for each member, and an offset for each class."""
    rows = np.random.default_rng(0).permutation(len(codes))[
        : max(2000, _MOST_SCORES // scores.shape[1])
    ]
    scores, codes, weights = scores[rows], codes[rows], weights[rows] / weights[rows].sum()
    n_rows, n_classes, n_members = scores.shape
    # As in Platt's scaling, the targets stop short of certainty, or separable classes would have
    # infinite weights.
    doubt = 1 / (n_rows + n_classes)
    targets = np.full((n_rows, n_classes), doubt / n_classes)
    targets[np.arange(n_rows), codes] += 1 - doubt

    def loss_and_gradient(parameters: Floats) -> tuple[float, Floats]:
        own, offsets = parameters[:n_members], parameters[n_members:]
        logs = log_softmax(scores @ own + offsets, axis=1)
        residuals, spread = (np.exp(logs) - targets) * weights[:, None], own - own.mean()
        prior = _SHRINKAGE / 8 * spread @ spread + 0.05 * offsets @ offsets / n_rows
        by_own = np.tensordot(residuals, scores, 2) + _SHRINKAGE / 4 * spread
        by_offsets = residuals.sum(axis=0) + 0.1 * offsets / n_rows
        return prior - weights @ (targets * logs).sum(axis=1), np.append(by_own, by_offsets)

    start = np.append(np.full(n_members, 1 / n_members), np.zeros(n_classes))
    bounds = [(1e-3, None)] * n_members + [(None, None)] * n_classes
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return found[:n_members], found[n_members:]
