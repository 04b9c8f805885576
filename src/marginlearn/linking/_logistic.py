"""Logistic regression with soft labels and a Gaussian prior, by Newton's method.

It minimises Σ weightᵢ · (log(1 + exp zᵢ) − yᵢ zᵢ) + ½ Σ precisionⱼ (wⱼ − meanⱼ)², where z = Xw.
scikit-learn's has no prior mean, and one penalty for all weights.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array
from scipy.sparse.linalg import LinearOperator, cg
from scipy.special import expit

from marginlearn._base.arrays import Floats

_TOLERANCE = 1e-4  # of the decrease in the loss
_HESSIAN_ROWS = 3000


class Prior(NamedTuple):
    mean: Floats
    precision: Floats


class Design(NamedTuple):
    """Dense columns, and after them any number of sparse ones."""

    dense: Floats
    sparse: csr_array | None = None

    def times(self, w: Floats) -> Floats:
        width = self.dense.shape[1]
        return self.dense @ w[:width] + (0 if self.sparse is None else self.sparse @ w[width:])

    def transposed_times(self, v: Floats) -> Floats:
        return np.append(v @ self.dense, [] if self.sparse is None else v @ self.sparse)


def fit_logistic(
    X: Design,
    y: Floats,
    weights: Floats,
    prior: Prior,
    start: Floats | None = None,
    max_steps: int = 30,
) -> Floats:
    def loss_at(w: Floats) -> tuple[float, Floats]:
        z = X.times(w)
        penalty = prior.precision @ (w - prior.mean) ** 2 / 2
        return float(weights @ (np.logaddexp(0, z) - y * z) + penalty), z

    w = prior.mean if start is None else start
    loss, z = loss_at(w)
    for _ in range(max_steps):
        p = expit(z)
        gradient = X.transposed_times(weights * (p - y)) + prior.precision * (w - prior.mean)
        step = _newton_step(X, weights * p * (1 - p), prior.precision, gradient)
        while (tried := loss_at(w - step))[0] > loss and np.abs(step).max() > 1e-8:
            step /= 2
        w, decrease, (loss, z) = w - step, loss - tried[0], tried
        if decrease < _TOLERANCE:
            break
    return w


def hessian(X: Floats, curvatures: Floats, precision: Floats) -> Floats:
    """Estimate the Hessian of dense columns from a systematic sample of rows, by curvature.

    Few rows have much curvature, and those are all taken. Only the number of steps depends on it.
    """
    unit = curvatures.sum() / _HESSIAN_ROWS + 1e-12
    is_light = curvatures < unit
    weights = np.where(is_light, 0, curvatures)
    weights[is_light] = unit * np.diff(curvatures[is_light].cumsum() // unit, prepend=0)
    rows = X[weights > 0] * np.sqrt(weights[weights > 0])[:, None]
    return rows.T @ rows + np.diag(precision)


def _newton_step(X: Design, curvatures: Floats, precision: Floats, gradient: Floats) -> Floats:
    """Solve by Cholesky, which with sparse columns preconditions conjugate gradients."""
    width, size = X.dense.shape[1], len(gradient)
    factor = cho_factor(hessian(X.dense, curvatures, precision[:width]))
    if X.sparse is None:
        return cho_solve(factor, gradient)
    diagonal = curvatures @ X.sparse.power(2) + precision[width:]
    product = LinearOperator(
        (size, size), lambda v: X.transposed_times(curvatures * X.times(v)) + precision * v
    )
    guess = LinearOperator(
        (size, size), lambda v: np.append(cho_solve(factor, v[:width]), v[width:] / diagonal)
    )
    return cg(product, gradient, rtol=1e-2, maxiter=100, M=guess)[0]
