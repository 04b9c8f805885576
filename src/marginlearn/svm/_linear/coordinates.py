"""Dual coordinate descent with shrinking: the quickest way for wide, well-scaled data."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import row_norms

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.svm._linear.problem import Problem, Solution

# Data that needs more than this many sweeps' worth of rows is left to Newton's method.
_PATIENCE = 50


def descend(
    problem: Problem,
    tol: float,
    max_iter: int,
    random: np.random.Generator,
    tick: Callable[[], None],
) -> Solution:
    """Stop when the dual's projected gradient spans less than ``tol``, or patience runs out."""
    X, n = sparse.csr_array(problem.X), len(problem.signs)
    w, alpha = np.zeros(X.shape[1]), np.zeros(n)
    ridges = 0.5 / problem.costs if problem.squared else np.zeros(n)
    ceilings = np.full(n, np.inf) if problem.squared else problem.costs
    rows = np.column_stack([problem.signs, ridges, ceilings, row_norms(X, squared=True) + ridges])
    active, limits, n_visits, n_sweeps, converged = np.arange(n), (-np.inf, np.inf), 0, 0, False
    while not converged and n_sweeps < max_iter and n_visits < _PATIENCE * n:
        tick()
        random.shuffle(active)
        n_visits, n_sweeps, saw_all = n_visits + len(active), n_sweeps + 1, len(active) == n
        n_kept, lowest, highest = _sweep(
            X.data, X.indices, X.indptr, rows, active, w, alpha, *limits
        )
        if highest - lowest > tol:
            active = active[:n_kept]
            limits = lowest if lowest < 0 else -np.inf, highest if highest > 0 else np.inf
        else:
            converged, active, limits = saw_all, np.arange(n), (-np.inf, np.inf)
    return Solution(w, alpha, n_sweeps, problem.duality_gap(w, alpha), converged)


@compiled(fastmath={"reassoc", "contract"}, error_model="numpy")
def _sweep(
    values: Floats,
    columns: Ints,
    starts: Ints,
    rows: Floats,
    active: Ints,
    w: Floats,
    alpha: Floats,
    too_low: float,
    too_high: float,
) -> tuple[int, float, float]:
    """Update each active row once. Rows pressed hard against a bound leave ``active``."""
    n_kept, lowest, highest = 0, 0.0, 0.0
    for i in active:
        sign, ridge, ceiling, curvature = rows[i, 0], rows[i, 1], rows[i, 2], rows[i, 3]
        product = 0.0
        for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            product += values[entry] * w[np.uint64(columns[entry])]
        slope = sign * product - 1 + ridge * alpha[i]
        if (alpha[i] == 0 and slope > too_high) or (alpha[i] == ceiling and slope < too_low):
            continue
        active[n_kept] = i
        n_kept += 1
        if (slope > 0 and alpha[i] > 0) or (slope < 0 and alpha[i] < ceiling):
            lowest, highest = min(lowest, slope), max(highest, slope)
            new = min(max(alpha[i] - slope / curvature, 0.0), ceiling)
            change, alpha[i] = (new - alpha[i]) * sign, new
            for entry in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
                w[np.uint64(columns[entry])] += change * values[entry]
    return n_kept, lowest, highest
