"""Weigh the members of a blend by their out-of-sample scores, shrunk a little toward equal weights.

Scores have the shape (rows, outputs, members).
"""

import numpy as np
import scipy
from scipy.special import log_softmax

from marginlearn._base.arrays import Floats, Ints

_SHRINKAGE = 0.05
_SOFTNESS, _LEAST_SHARE = 0.04, 1e-4
LINKS = 0.0, 0.4, 0.8
_MOST_SCORES, _MOST_STEPS = 2**19, 40


def number_weights(predictions: Floats, y: Floats, weights: Floats) -> Floats:
    """Return the weights of least squared error that are not negative and sum to 1."""
    errors = predictions - y[:, None]
    errors /= np.abs(errors).max() or 1
    products = (errors.T * weights) @ errors
    size = len(products)
    root = np.linalg.cholesky(
        products + (_SHRINKAGE * np.trace(products) / size or 1) * np.eye(size)
    )
    found = scipy.optimize.nnls(root.T, np.linalg.solve(root, np.ones(size)))[0]
    return found / found.sum()


def linked(scores: Floats, means: Floats, spread: float, link: float) -> Floats:
    """Bring least-squares scores toward log-odds, by the share ``link``.

    Where classes overlap, such a score estimates the probability, and its logarithm is right. Where
    they are apart it is rather a margin, and is right as it is.
    """
    shares = scores * spread + means[:, None]
    logs = np.log(np.logaddexp(0, shares.clip(-1) / _SOFTNESS) * _SOFTNESS + _LEAST_SHARE)
    return (1 - link) * scores + link * logs / 2


def class_weights(scores: Floats, codes: Ints, weights: Floats) -> tuple[float, Floats, Floats]:
    """Fit a logistic regression. Return its loss, each member's weight and each class's offset."""
    rows = np.random.default_rng(0).permutation(len(codes))[
        : max(500, _MOST_SCORES // scores.shape[1])
    ]
    scores, codes, weights = scores[rows], codes[rows], weights[rows] / weights[rows].sum()
    n_rows, n_classes, n_members = scores.shape
    # As in Platt's scaling, the targets stop short of certainty, or separable classes would have
    # infinite weights.
    doubt = 0.3 / (n_rows + n_classes)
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
    found = scipy.optimize.minimize(
        loss_and_gradient,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": _MOST_STEPS},
    )
    return found.fun, found.x[:n_members], found.x[n_members:]
