"""The lasso inside a proximal Newton step: the least of ``‖w‖₁ − sᵀd + ½ dᵀHd``, ``d = w − w₀``.

``H`` is ``Σ weightᵢ xᵢxᵢᵀ``. Coordinate descent on the columns comes first. Correlated columns make
it crawl, so once it has cost as much as forming ``H`` would, it goes on with ``H``, and now and
then solves exactly for the weights that are not 0.
"""

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.svm._linear import cholesky
from marginlearn.svm._linear.compiling import part, subroutine
from marginlearn.svm._linear.coordinates import shuffle
from marginlearn.svm._linear.problem import shrink
from marginlearn.svm._linear.rows import Rows, add_row, dot, mix

_LARGEST_HESSIAN = 2500
_REDUCTION = 0.1  # of the violation of optimality, that a solve aims for
_FEWEST_SWEEPS, _MOST_SWEEPS = 4, 200  # on the columns
_MOST_SOLVES = 20
_MOST_HELD = 200  # weights that one solve may set to 0
_RIDGE = 1e-10  # of the diagonal, for more features than rows


@part
def minimise(
    X: Rows, weights: Floats, slopes: Floats, w: Floats, damping: float, is_hard: bool
) -> tuple[float, bool]:
    """Move ``w`` until the optimality conditions hold much better than they did.

    ``damping`` is the share by which the diagonal of ``H`` is raised, if it is formed.
    Return the nanoseconds spent, and whether descent on the columns fell short: then
    ``is_hard`` should be true for the next step.
    """
    size, n, goal = X.size, len(weights), 0.0
    for j in range(size):
        goal += _REDUCTION * _violation(w[j], slopes[j])
    sweep_time = 20.0 * size + 2 * n * X.row_time
    hessian_time = n * X.outer_time + 2 * cholesky.factoring_time(size)
    affordable = hessian_time / sweep_time if size <= _LARGEST_HESSIAN else np.inf
    time = 0.0
    if affordable > (_MOST_SWEEPS if is_hard else _FEWEST_SWEEPS):
        most = int(min(affordable, _MOST_SWEEPS))
        n_sweeps = _descend_on_columns(_transposed(X, weights), slopes, w, goal, most)
        time = n_sweeps * sweep_time
        if n_sweeps < most or affordable > _MOST_SWEEPS:
            return time, n_sweeps == most
        is_hard = True

    hessian, rows = cholesky.new_matrix(size), np.zeros(n, np.int64)
    for i in range(n):
        rows[i] = i
    cholesky.add_outer_products(X, rows, weights, 1.0, hessian)
    for i in range(size):
        hessian[i, i] *= 1 + damping
        for j in range(i):
            hessian[j, i] = hessian[i, j]
    for _ in range(_MOST_SOLVES):
        time += hessian_time / 2
        for _ in range(2 + size // 50):
            violation = _sweep(hessian, slopes, w)
        # These sweeps are cheap, so they aim further.
        if violation <= goal * _REDUCTION:
            break
        _solve_on_support(hessian, slopes, w)
    return time, is_hard


@subroutine
def _violation(w: float, slope: float) -> float:
    """Return the distance from a feature's slope to the penalty's subgradient."""
    return max(abs(slope) - 1, 0.0) if w == 0 else abs(slope - (1.0 if w > 0 else -1.0))


@subroutine
def _soft_threshold(w: float, slope: float, curvature: float) -> float:
    """Return the best value of one weight, with the others held."""
    if curvature <= 0:
        return 0.0
    return shrink(w + (slope - 1) / curvature, w + (slope + 1) / curvature, np.inf)


@part
def _transposed(X: Rows, weights: Floats) -> Rows:
    """Return the columns of ``diag(√weights) X`` as rows without a constant.

    The constant column is among them.
    """
    n, width, n_entries = len(weights), X.size - 1, X.starts[-1]
    # Counts go two places on, and fill positions one, which leaves each start in its own place.
    starts, values = np.zeros(width + 3, np.int64), np.empty(n_entries + n)
    columns = np.empty(0 if X.is_dense else n_entries + n, np.uint32)
    for entry in range(0 if X.is_dense else n_entries):
        starts[X.columns[entry] + 2] += 1
    for j in range(width):
        starts[j + 2] += starts[j + 1] + (n if X.is_dense else 0)
    for i in range(n):
        start, root = np.uint64(X.starts[i]), np.sqrt(weights[i])
        for entry in range(start, np.uint64(X.starts[i + 1])):
            slot = (entry - start if X.is_dense else np.uint64(X.columns[entry])) + np.uint64(1)
            place = np.uint64(starts[slot])
            values[place], starts[slot] = root * X.values[entry], starts[slot] + 1
            if not X.is_dense:
                columns[place] = i
        values[n_entries + i] = root * X.constant
        if not X.is_dense:
            columns[n_entries + i] = i
    starts[width + 1] = n_entries + n
    return Rows(values, columns, starts[:-1], n + 1, 0.0, X.is_dense, 0.0, 0.0)


@part
def _descend_on_columns(Z: Rows, slopes: Floats, w: Floats, goal: float, most_sweeps: int) -> int:
    """Descend with ``H = ZZᵀ``, leave ``slopes`` up to date, and count the sweeps."""
    changes, curvatures, order = np.zeros(Z.size), np.zeros(len(w)), np.zeros(len(w), np.int64)
    for j in range(len(w)):
        order[j] = j
        for entry in range(np.uint64(Z.starts[j]), np.uint64(Z.starts[j + 1])):
            curvatures[j] += Z.values[entry] * Z.values[entry]
    for sweep in range(most_sweeps):
        shuffle(order, len(w), sweep)
        violation = 0.0
        for position in range(len(w)):
            j = order[position]
            slope, old = slopes[j] - dot(Z, j, changes), w[j]
            violation += _violation(old, slope)
            w[j] = _soft_threshold(old, slope, curvatures[j])
            if w[j] != old:
                add_row(Z, j, w[j] - old, changes)
        if violation <= goal:
            return sweep
    for j in range(len(w)):
        slopes[j] -= dot(Z, j, changes)
    return most_sweeps


@subroutine
def _move(hessian: Floats, j: int, new: float, slopes: Floats, w: Floats) -> None:
    change, w[j] = new - w[j], new
    if change != 0:
        for k in range(len(w)):
            slopes[k] -= change * hessian[j, k]


@subroutine
def _sweep(hessian: Floats, slopes: Floats, w: Floats) -> float:
    """Update each weight once, and return the total violation met."""
    violation = 0.0
    for j in range(len(w)):
        violation += _violation(w[j], slopes[j])
        _move(hessian, j, _soft_threshold(w[j], slopes[j], hessian[j, j]), slopes, w)
    return violation


@part
def _solve_on_support(hessian: Floats, slopes: Floats, w: Floats) -> None:
    """Head for the minimum over the weights that are not 0. Each that reaches 0 stays there."""
    support, size = np.zeros(len(w) + 1, np.int64), 0
    for j in range(len(w)):
        support[size] = j
        size += w[j] != 0
    factor, ridges, step = cholesky.new_matrix(size), np.zeros(size), np.zeros(size)
    for a in range(size):
        j = support[a]
        ridges[a], step[a] = _RIDGE * hessian[j, j], slopes[j] - (1.0 if w[j] > 0 else -1.0)
        for b in range(a + 1):
            factor[a, b] = hessian[j, support[b]]
    cholesky.factor(factor, ridges)
    cholesky.solve(factor, step)

    # Holding a weight at 0 takes a rank-one term from the inverse, so one factor serves throughout.
    new, terms = np.zeros(size), np.zeros((min(size, _MOST_HELD), size))
    for a in range(size):
        new[a] = w[support[a]]
    for n_held in range(len(terms)):
        length, first = 1.0, -1
        for a in range(size):
            if new[a] * step[a] < 0 and abs(new[a]) < length * abs(step[a]):
                length, first = abs(new[a] / step[a]), a
        for a in range(size):
            new[a] += length * step[a] if new[a] != 0 else 0.0
        if first < 0:
            break
        new[first], term = 0.0, terms[n_held]
        term[first] = 1.0
        cholesky.solve(factor, term)
        for earlier in range(n_held):
            mix(1.0, term, -terms[earlier, first], terms[earlier])
        if not term[first] > 0:
            break
        mix(1 - length, step, -(1 - length) * step[first] / term[first], term)
        mix(1 / np.sqrt(term[first]), term, 0.0, term)
    for a in range(size):
        _move(hessian, support[a], new[a], slopes, w)
