"""Newton steps on the free variables, for problems on which SMO only zigzags.

SMO needs steps in proportion to (radius / margin)². A Newton step does not care, and along a
direction of no curvature it runs straight to a bound.
"""

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpotrf

from marginlearn._base.arrays import Floats
from marginlearn.svm._kernel.problems import Variables

# Just above the rounding error of a kernel value, so that a singular block can be factored.
_RIDGE = 1e-14
# Bounds the work of one call, at about a tenth of a second.
_MOST_WORK = 1e8


def minimise_free(K: Floats, variables: Variables) -> Floats:
    """Return a better β with each group's sum. A variable that meets a bound stays there."""
    beta, residual, lower, upper, split = variables
    size, beta = len(beta), beta.copy()
    ridge = _RIDGE * size**0.5 * np.abs(K.diagonal()).max() or _RIDGE
    factor, failure = dpotrf(K + ridge * np.eye(size), lower=True)
    if failure:
        return beta  # The kernel is indefinite, which SMO can cope with.

    def solve(vector: Floats, transposed: bool = False) -> Floats:
        return dtrsv(factor, vector, lower=True, trans=transposed)

    def level(vector: Floats) -> Floats:
        """Make it sum to zero over each group's free variables, and be zero elsewhere."""
        for group in groups:
            vector = vector - group * (vector @ (group * is_free) / (group @ is_free))
        return vector * is_free

    # Where the factor has made the problem round, constraints are met by projecting them out.
    sides = np.arange(size) < split
    groups = [1.0 * side for side in (sides, ~sides) if side.any()]
    n_steps = int(min(size - 1, max(8, _MOST_WORK / size**2)))
    normals, is_free, constraints = np.zeros((n_steps, size)), np.ones(size), groups.copy()
    for step in range(n_steps):
        normal = _orthogonal(solve(constraints.pop()), normals[:step])
        normals[step] = normal / np.linalg.norm(normal)
        if constraints:
            continue
        residual = level(residual)
        direction = level(solve(_orthogonal(solve(residual), normals[: step + 1]), True))
        change, slope = K @ direction, residual @ direction
        if not slope > 0:
            break
        bounds = np.where(direction > 0, upper, lower)
        room = np.divide(bounds - beta, direction, out=np.full(size, np.inf), where=direction != 0)
        blocking = room.argmin()
        best = slope / max(direction @ change, ridge * (direction @ direction))
        length = min(best, room[blocking])
        beta, residual = (
            np.clip(beta + length * direction, lower, upper),
            residual - length * change,
        )
        if length == best:
            break
        beta[blocking], is_free[blocking] = bounds[blocking], 0
        constraints.append(np.eye(1, size, blocking)[0])
    return beta


def _orthogonal(vector: Floats, basis: Floats) -> Floats:
    for _ in range(2):  # Once leaves too much behind when the vector nearly lies in the span.
        vector = vector - (basis @ vector) @ basis
    return vector
