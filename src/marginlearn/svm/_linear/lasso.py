"""The l1 penalty, ``‖w‖₁ + Σ Cᵢrᵢ²``, by a proximal Newton method on a working set of features.

Each step takes the rows that have a loss, and the features that are not 0 or have most slope.
On that block the loss is quadratic, which leaves a small lasso; a line search follows.
"""

from collections.abc import Callable

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.svm._linear import newton, quadratic
from marginlearn.svm._linear.compiling import kernel, part, subroutine
from marginlearn.svm._linear.problem import Problem, Solution, shrink, total_loss_and_gap
from marginlearn.svm._linear.rows import Rows, add_rows, mix, multiply

_FEWEST_NEW_FEATURES = 100
_LEAST_DAMPING, _LEAST_SHARE = 1e-4, 1e-4
# With so many weights, the search ends once the objective falls by under ``tol`` between two looks.
_MANY_WEIGHTS, _FIRST_LOOK, _STEPS_BETWEEN_LOOKS = 100, 15, 5
_CALL_TIME = 3e8  # the nanoseconds that Ctrl-C may have to wait
# A search that rounding stops counts as converged up to this gap.
_ROUNDING_GAP = 1e-4
# Where a pass takes under so many nanoseconds, a few more steps give the exact answer for free.
_TINY_PASS, _EXTRA_STEPS, _EXACT_GAP = 1000, 5, 1e-10


def minimise(
    X: Rows,
    problem: Problem,
    solution: Solution,
    tol: float,
    max_iter: int,
    tick: Callable[[], None],
) -> None:
    """Improve ``solution`` until its duality gap is ``tol``, or its objective has settled.

    The gap follows the one feature that is furthest from optimal. Among many it stays wide
    long after the objective has stopped falling.
    """
    w, state, earlier, next_look = solution.w, (0.0, 1.0, True, False), np.inf, _FIRST_LOOK
    while True:
        tick()
        state, solution.n_steps, solution.duality_gap, primal, is_stuck = _take_steps(
            X, problem, w, solution.beta, state, solution.n_steps, tol, min(next_look, max_iter)
        )
        solution.converged = solution.duality_gap <= max(tol, _ROUNDING_GAP * is_stuck)
        if solution.n_steps >= next_look:
            primal = primal if state[1] == 1 else np.nan  # With lowered costs it need not fall.
            if earlier - primal <= tol * primal and np.count_nonzero(w != 0) > _MANY_WEIGHTS:
                solution.converged = True
            earlier, next_look = primal, next_look + _STEPS_BETWEEN_LOOKS
        if solution.converged or is_stuck or solution.n_steps >= max_iter:
            break
    if solution.converged and len(problem.costs) * X.row_time < _TINY_PASS:
        state = (0.0, 1.0, False, state[3])
        last_step = min(solution.n_steps + _EXTRA_STEPS, max_iter - 1)
        _, solution.n_steps, solution.duality_gap, _, _ = _take_steps(
            X, problem, w, solution.beta, state, solution.n_steps, min(tol, _EXACT_GAP), last_step
        )


@kernel
def _take_steps(
    X: Rows,
    problem: Problem,
    w: Floats,
    beta: Floats,
    state: tuple[float, float, bool, bool],
    n_steps: int,
    tol: float,
    max_iter: int,
) -> tuple[tuple[float, float, bool, bool], int, float, float, bool]:
    """Take steps for a while.

    The steps work with a ``share`` of the costs, which ends at 1.
    Return what the next call needs, the steps, the gap, the primal, and whether ``w`` is stuck.
    """
    n, time, is_stuck, (damping, share, may_ease, is_hard) = len(beta), 0.0, False, state
    scores, gains, no_anchor = np.zeros(n), np.zeros(n), np.zeros(n)
    correlations, direction, lossy = np.zeros(X.size), np.zeros(X.size), np.zeros(n + 1, np.int64)
    multiply(X, w, scores)
    while True:
        n_lossy = 0
        for i in range(n):
            distance = shrink(problem.lower[i] - scores[i], problem.upper[i] - scores[i], np.inf)
            beta[i], lossy[n_lossy] = 2 * share * problem.costs[i] * distance, i
            n_lossy += distance != 0
        mix(0.0, correlations, 0.0, correlations)
        add_rows(X, beta, correlations)
        gap, primal = _duality_gap(problem, scores, beta, w, correlations)
        if gap <= tol or is_stuck or n_steps >= max_iter or time > _CALL_TIME:
            return (damping, share, may_ease, is_hard), n_steps, gap, primal, is_stuck

        features = _working_set(w, correlations)
        moved, slopes = np.zeros(len(features)), np.zeros(len(features))
        for a, j in enumerate(features):
            moved[a], slopes[a] = w[j], correlations[j]
        block, weights = _block(X, lossy[:n_lossy], features, problem.costs, 2 * share)
        spent, is_hard = quadratic.minimise(block, weights, slopes, moved, damping, is_hard)

        # The penalty is convex, so along the step it lies below its chord.
        chord = 0.0
        for a, j in enumerate(features):
            direction[j] = moved[a] - w[j]
            chord += abs(moved[a]) - abs(w[j])
        multiply(X, direction, gains)
        length = newton.line_minimum(problem, scores, gains, no_anchor, 2 * share, chord, 0.0, 1.0)
        # A short step shows that the block's model was trusted too far.
        is_short, is_long = length < 0.3, length > 0.7
        damping = 4 * damping + _LEAST_DAMPING if is_short else damping / (10 if is_long else 1)
        is_stuck = True
        for j in features:
            is_stuck &= not abs(length * direction[j]) > 1e-13 * abs(w[j])
            w[j], direction[j] = w[j] + length * direction[j], 0.0
        mix(1.0, scores, length, gains)
        # A sharp loss keeps steps short, so the first short ones lower the costs. Long steps then
        # lead back along the path of solutions.
        if is_short and may_ease and gap > 0.1 and share > _LEAST_SHARE:
            share, is_stuck = share / 5, False
        elif share < 1 and (is_long or is_stuck):
            share, may_ease, is_stuck = min(2 * share, 1.0), False, False
        n_steps, time = n_steps + 1, time + spent + (n + 3 * n_lossy) * X.row_time


@subroutine
def _duality_gap(
    problem: Problem, scores: Floats, beta: Floats, w: Floats, correlations: Floats
) -> tuple[float, float]:
    """Scale ``beta`` into the dual's domain, where no feature's correlation is above 1.

    Return the gap and the primal.
    """
    strongest, norm, aligned = 1.0, 0.0, 0.0
    for j in range(len(w)):
        norm, aligned = norm + abs(w[j]), aligned + w[j] * correlations[j]
    for j in range(len(w)):
        if abs(correlations[j]) > strongest:
            strongest = abs(correlations[j])
    mix(1 / strongest, beta, 0.0, beta)
    loss, gap = total_loss_and_gap(problem, scores, beta)
    return max(gap + norm - aligned / strongest, 0.0) / (norm + loss), norm + loss


@part
def _working_set(w: Floats, correlations: Floats) -> Ints:
    """Choose the features that are not 0, about as many others, and the constant.

    The others are those of highest correlation.
    """
    features, count, n_nonzero, high = np.zeros(len(w), np.int64), 0, 0, 1.0
    for j in range(len(w) - 1):
        if w[j] != 0 or abs(correlations[j]) > 1:
            features[count], high = j, max(high, abs(correlations[j]))
            count, n_nonzero = count + 1, n_nonzero + (w[j] != 0)
    wanted, low = n_nonzero + max(n_nonzero, _FEWEST_NEW_FEATURES), 1.0
    for _ in range(30):
        if count <= wanted + wanted // 4:
            break
        middle, n_above = np.sqrt(low * high), 0
        for j in features[:count]:
            n_above += (w[j] != 0) | (abs(correlations[j]) > middle)
        if n_above < wanted:
            high = middle
            continue
        low, n_above = middle, 0
        for j in features[:count]:
            features[n_above] = j
            n_above += (w[j] != 0) | (abs(correlations[j]) > middle)
        count = n_above
    features[count] = len(w) - 1
    return features[: count + 1]


@part
def _block(
    X: Rows, rows: Ints, features: Ints, costs: Floats, stiffness: float
) -> tuple[Rows, Floats]:
    """Copy these rows and features of ``X``. Return them with the loss's curvature in each row."""
    width, starts, weights = (
        len(features) - 1,
        np.zeros(len(rows) + 1, np.int64),
        np.zeros(len(rows)),
    )
    room, places = 1, np.zeros(0 if X.is_dense else X.size, np.uint32)
    for a, i in enumerate(rows):
        room += width if X.is_dense else X.starts[i + 1] - X.starts[i]
        weights[a] = stiffness * costs[i]
    for place in range(0 if X.is_dense else width):
        places[features[place]] = place + 1
    values, columns = np.empty(room), np.empty(0 if X.is_dense else room, np.uint32)
    count = np.uint64(0)
    for a, i in enumerate(rows):
        start = np.uint64(X.starts[i])
        if X.is_dense:
            for place in range(np.uint64(width)):
                values[count + place] = X.values[start + np.uint64(features[place])]
            count += np.uint64(width)
        else:
            for entry in range(start, np.uint64(X.starts[i + 1])):
                found = places[X.columns[entry]]
                values[count], columns[count] = X.values[entry], found - 1
                count += np.uint64(found != 0)
        starts[a + 1] = count
    share = (count / (len(rows) + 1e-9) + 3) / (len(X.values) / len(costs) + 3)
    row_time, outer_time = share * X.row_time, share * share * X.outer_time
    return Rows(
        values, columns, starts, width + 1, X.constant, X.is_dense, row_time, outer_time
    ), weights
