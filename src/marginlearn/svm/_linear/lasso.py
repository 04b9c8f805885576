"""``‖w‖₁ + Σ Cᵢ max(0, mᵢ)²``, made smooth by writing ``w = plus − minus`` with both at least 0."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, minimize
from sklearn.utils.extmath import safe_sparse_dot

from marginlearn._base.arrays import Floats
from marginlearn.svm._linear.newton import NARROW
from marginlearn.svm._linear.problem import Problem, Solution

_MOST_NEWTON_STEPS = 50


def minimise(
    problem: Problem, start: Solution, tol: float, max_iter: int, tick: Callable[[], None]
) -> Solution:
    size, total = len(start.w), problem.costs.sum()
    # In these units, every column curves the mean loss about equally.
    units = np.sqrt(problem.costs @ (problem.X * problem.X) / total)
    units = np.divide(1, units, out=np.zeros(size), where=units > 0)

    def objective(parts: Floats) -> tuple[float, Floats]:
        tick()
        plus, minus = parts[:size] * units, parts[size:] * units
        shortfalls = problem.shortfalls(plus - minus)
        pull = problem.weights_of(2 * problem.costs * np.maximum(shortfalls, 0))
        gradient = np.concatenate([(1 - pull) * units, (1 + pull) * units])
        return plus.sum() + minus.sum() + problem.loss(shortfalls), gradient

    first = np.divide(start.w, units, out=np.zeros(size), where=units > 0)
    parts = np.maximum(np.concatenate([first, -first]), 0)
    options = {
        "maxiter": max_iter,
        "maxfun": 10 * max_iter + 50,
        "ftol": tol**2 / 10,
        "gtol": 0,
        "maxcor": 20,
    }
    found = minimize(
        objective, parts, jac=True, method="L-BFGS-B", bounds=Bounds(0), options=options
    )
    w, n_steps = (found.x[:size] - found.x[size:]) * units, found.get("nit", 0)
    alpha, gap = _certificate(problem, w)
    # Correlated columns make L-BFGS-B crawl, and a tight gap needs the weights' pulls exact.
    for _ in range(min(_MOST_NEWTON_STEPS, max_iter - n_steps)):
        if gap <= tol or (better := _newton_step(problem, w, units)) is None:
            break
        tick()
        w, n_steps = better, n_steps + 1
        alpha, gap = _certificate(problem, w)
    return Solution(w, alpha, n_steps, gap, gap <= tol or found.get("status") != 1)


def _primal(problem: Problem, w: Floats) -> float:
    return float(np.abs(w).sum() + problem.loss(problem.shortfalls(w)))


def _certificate(problem: Problem, w: Floats) -> tuple[Floats, float]:
    """A point of the dual, which allows no feature a pull above 1, and its gap."""
    alpha = 2 * problem.costs * np.maximum(problem.shortfalls(w), 0)
    alpha /= max(1, np.abs(problem.weights_of(alpha)).max())
    return alpha, max(0.0, 1 - problem.reward(alpha) / _primal(problem, w))


def _newton_step(problem: Problem, w: Floats, units: Floats) -> Floats | None:
    """Move the weights that are not zero, and the one most pulled from it, within their signs."""
    hinges = np.maximum(problem.shortfalls(w), 0)
    pull = problem.weights_of(2 * problem.costs * hinges)
    signs, excess = np.sign(w), np.where(w == 0, (np.abs(pull) - 1) * units, 0)
    if excess.max() > np.abs((pull - signs) * units * signs).max():
        signs[excess.argmax()] = np.sign(pull[excess.argmax()])
    if not 0 < len(kept := np.flatnonzero(signs)) <= NARROW:
        return None
    rows = sparse.diags_array(np.sqrt(2 * problem.costs * (hinges > 0))) @ problem.X[:, kept]
    hessian = safe_sparse_dot(rows.T, rows, dense_output=True) * np.outer(units[kept], units[kept])
    hessian += 1e-12 * problem.costs.sum() * np.eye(len(kept))
    direction = np.zeros(len(w))
    direction[kept] = np.linalg.solve(hessian, ((pull - signs) * units)[kept]) * units[kept]
    shrinking = direction * w < 0
    first_zero = (-w[shrinking] / direction[shrinking]).min(initial=1) * (1 + 1e-12)
    now = _primal(problem, w)
    for length in [1, *first_zero * 0.5 ** np.arange(20)]:
        moved = w + length * direction
        moved[moved * signs < 0] = 0
        if _primal(problem, moved) < now:
            return moved
    return None
