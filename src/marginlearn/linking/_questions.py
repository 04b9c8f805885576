"""Choose the pairs whose labels would teach most.

They are those that the model is least sure of. Each one chosen narrows the Laplace approximation of
the weights' posterior, so that the next is unlike it.
"""

import numpy as np
from scipy.special import expit

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.linking._logistic import hessian

_POOL = 3000
_MOST_VARIED = 1000  # Past so many questions, doubt alone decides.
_LEAST_CURVATURE = 0.1  # An answer teaches something even where the model thinks that it knows.


def most_useful(X: Floats, logits: Floats, is_labelled: Bools, is_open: Bools, n: int) -> Ints:
    """Return up to ``n`` of the open rows, the most useful first."""
    doubt = expit(logits) * expit(-logits)
    pool = np.flatnonzero(is_open)
    pool = pool[np.argsort(np.abs(logits[pool]), kind="stable")[: max(n, _POOL)]]
    rows, doubts = X[pool[:_POOL]].astype(float), doubt[pool[:_POOL]]
    known = hessian(X[is_labelled].astype(float), doubt[is_labelled], np.ones(X.shape[1]))
    covariance = np.linalg.inv(known)
    variances, chosen = ((rows @ covariance) * rows).sum(axis=1), list[int]()
    for _ in range(min(n, len(rows), _MOST_VARIED)):
        gains = doubts * np.sqrt(variances.clip(min=0))
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        direction = covariance @ rows[best]
        curvature = max(doubts[best], _LEAST_CURVATURE)
        scale = curvature / (1 + curvature * variances[best])
        covariance -= scale * np.outer(direction, direction)
        variances -= scale * (rows @ direction) ** 2
    return np.append(pool[chosen], np.delete(pool, chosen))[:n]
