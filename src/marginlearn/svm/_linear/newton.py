"""Newton's method on the primal, which does not mind how the columns are scaled.

The squared hinge has a gradient ``w − Σ αᵢyᵢxᵢ`` with ``α = max(0, 2C m)``. The hinge has none, so
its corner is rounded as in the augmented Lagrangian: ``α = clip(anchor + σ m, 0, C)``. Moving the
anchor to the last ``α`` and raising ``σ`` leads to the exact solution. Only the rows whose ``α`` is
not clipped enter the Hessian, and those are few.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg
from sklearn.utils.extmath import row_norms

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.svm._linear.problem import Problem, Solution

# Up to this many features, the Hessian is formed and factored.
NARROW = 1000
_GROWTH = 4.0
_STIFFEST = 1e6
_STIFFEST_WIDE = 1e3
_IDLE_STEPS = 30


def minimise(
    problem: Problem, start: Solution, most_gap: float, max_iter: int, tick: Callable[[], None]
) -> Solution:
    w, costs, n_steps = start.w, problem.costs, start.n_steps
    # Conjugate gradients slow down as the corner sharpens, so wide data gets a softer one.
    stiffest = _STIFFEST if len(w) <= NARROW else _STIFFEST_WIDE / _typical_curvature(problem)
    if problem.squared:
        anchor, stiffness, ceilings = np.zeros_like(costs), 2.0, np.full_like(costs, np.inf)
    else:
        anchor, stiffness, ceilings = np.minimum(start.alpha, costs), min(1.0, stiffest), costs
    shortfalls, best, n_idle, may_move = problem.shortfalls(w), start, 0, False
    while True:
        slopes = stiffness * costs
        unclipped = anchor + slopes * shortfalls
        alpha = np.clip(unclipped, 0, ceilings)
        implied = problem.weights_of(alpha)
        gradient, primal = w - implied, w @ w / 2 + problem.loss(shortfalls)
        gap = max(0.0, float(1 - (problem.reward(alpha) - implied @ implied / 2) / primal))
        if gap < best.duality_gap:
            best, n_idle = Solution(w, alpha, n_steps, gap, False), 0
        # Once rounding rules, the gap stops falling.
        n_idle += best.duality_gap < 1e-7
        if gap <= most_gap or n_steps >= max_iter or n_idle > _IDLE_STEPS or not np.isfinite(gap):
            converged = best.duality_gap <= most_gap or n_idle > _IDLE_STEPS
            return Solution(best.w, best.alpha, n_steps, best.duality_gap, converged)
        # The gap is ½‖gradient‖², which Newton steps remove, plus what the rounded corner costs.
        if may_move and gradient @ gradient < 0.5 * gap * primal:
            anchor, stiffness, may_move = alpha, min(_GROWTH * stiffness, stiffest), False
            continue
        tick()
        curved = np.flatnonzero((unclipped > 0) & (unclipped < ceilings))
        direction = -_solve(problem.X, curved, slopes, gradient)
        gains = problem.signs * (problem.X @ direction)
        length = _line_minimum(
            w @ direction, direction @ direction, unclipped, slopes, ceilings, gains
        )
        w, shortfalls = w + length * direction, shortfalls - length * gains
        n_steps, may_move = n_steps + 1, not problem.squared


def _typical_curvature(problem: Problem) -> float:
    return max(1.0, float(np.mean(problem.costs * row_norms(problem.X, squared=True))))


def _solve(X: Any, rows: Ints, weights: Floats, gradient: Floats) -> Floats:
    """Solve ``(I + Σ weightᵢ xᵢxᵢᵀ) d = gradient``, with the sum over ``rows``."""
    size = len(gradient)
    if size <= NARROW and sparse.issparse(X):
        hessian = _upper_scatter(X.data, X.indices, X.indptr, rows, weights, size)
    else:
        scaled = sparse.diags_array(np.sqrt(weights[rows])) @ X[rows]
        if size > NARROW:
            return _solve_wide(scaled, gradient)
        hessian = scaled.T @ scaled
    # The factor keeps it positive where large columns drown the identity in rounding.
    np.fill_diagonal(hessian, 1 + hessian.diagonal() * (1 + 1e-11))
    return cho_solve(
        cho_factor(hessian.T, True, True, check_finite=False), gradient, check_finite=False
    )


def _solve_wide(scaled: Any, gradient: Floats) -> Floats:
    shape, transposed = (len(gradient), len(gradient)), scaled.T
    # Mostly the identity: a full Jacobi scaling would scatter the many eigenvalues at 1.
    scales = 1 + 0.01 * (scaled * scaled).sum(axis=0)
    hessian = LinearOperator(shape, lambda v: v + transposed @ (scaled @ v), dtype=float)
    rescale = LinearOperator(shape, lambda v: v / scales, dtype=float)
    return cg(hessian, gradient, rtol=0.05, maxiter=200, M=rescale)[0]


@compiled(fastmath={"contract"})
def _upper_scatter(
    values: Floats, columns: Ints, starts: Ints, rows: Ints, weights: Floats, size: int
) -> Floats:
    scatter = np.zeros((size, size))
    for i in rows:
        stop = np.uint64(starts[i + 1])
        for first in range(np.uint64(starts[i]), stop):
            row, weight = np.uint64(columns[first]), weights[i] * values[first]
            for second in range(first, stop):
                scatter[row, np.uint64(columns[second])] += weight * values[second]
    return scatter


@compiled(fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _line_minimum(
    along: float,
    squared_length: float,
    unclipped: Floats,
    slopes: Floats,
    ceilings: Floats,
    gains: Floats,
) -> float:
    """The derivative along the line is piecewise linear and rises: find its root."""
    length, low, high = 1.0, 0.0, np.inf
    if squared_length == 0:
        return 0.0
    for _ in range(60):
        derivative, curvature = along + length * squared_length, squared_length
        for i in range(len(gains)):
            alpha = unclipped[i] - length * slopes[i] * gains[i]
            is_curved = (alpha > 0) & (alpha < ceilings[i])
            alpha = alpha if alpha > 0 else 0.0
            derivative -= (alpha if alpha < ceilings[i] else ceilings[i]) * gains[i]
            curvature += slopes[i] * gains[i] * gains[i] * is_curved
        low, high = (length, high) if derivative < 0 else (low, length)
        step = derivative / curvature
        if abs(step) <= 1e-3 * length:
            return length - step
        length = length - step if low < length - step < high else (low + high) / 2
    return length
