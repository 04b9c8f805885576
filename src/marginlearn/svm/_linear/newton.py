"""Newton's method on the primal, which does not mind how the columns are scaled.

With a squared loss the gradient is ``w − Σ βᵢxᵢ``, where ``β = 2C r`` for the signed distance ``r``
to the interval. The hinge has no gradient, so its corner is rounded as in the augmented Lagrangian:
``β = clip(anchor + σC r, −C, C)``. Moving the anchor to the last ``β`` and raising the stiffness
``σ`` leads to the exact solution. Only the *free* rows, whose ``β`` is neither 0 nor clipped,
enter the Hessian, and those are few.
"""

from collections.abc import Callable

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.svm._linear import cholesky, directions
from marginlearn.svm._linear.compiling import kernel, loop, part, subroutine
from marginlearn.svm._linear.problem import Problem, Solution, shrink, total_loss_and_gap
from marginlearn.svm._linear.rows import Rows, add_rows, inner, mix, multiply, take_rows

_SOFTEST, _GROWTH = 0.3, 2.5  # the hinge's first stiffness, and its rise at each move of the anchor
_STIFFEST = 3e7  # times the first stiffness
# Below this gap rounding may rule, so the best point is kept, and idle steps end the search.
_TINY_GAP, _IDLE_STEPS = 1e-7, 30
_FEWEST_ITERATIONS, _SLOW_ITERATIONS, _MOST_ITERATIONS = 4, 50, 250  # of conjugate gradients
# In nanoseconds: a step's work on each row, and how long Ctrl-C may have to wait.
_STEP_TIME, _CALL_TIME = 6.0, 5e8
_SHARPEST_BY_ROWS = 1e10  # Past this σC‖x‖², Woodbury's identity cancels too many digits.
# A working set has so many rows for each that has a β, and some to spare. So many sets are tried,
# if a pass over all rows takes so many nanoseconds.
_WORKING_ROWS, _SPARE_ROWS, _WORKING_SETS, _SHORTEST_RESTRICTED_PASS = 3, 200, 4, 5e4
# For a guess at a whole search's time.
_USUAL_STEPS, _USUAL_HINGE_STEPS, _USUAL_ITERATIONS = 7, 35, 40


def minimise(
    X: Rows,
    problem: Problem,
    solution: Solution,
    most_gap: float,
    max_iter: int,
    tick: Callable[[], None],
    stiffness: float = 0.0,
) -> None:
    """Improve ``solution`` until its duality gap is ``most_gap``, or rounding stops it.

    Once few rows have a ``β``, the problem is solved on the rows nearest to having one. The whole
    problem then checks that answer, and goes on from it if another row objects.
    """
    n, w, anchor = len(problem.costs), solution.w.copy(), solution.beta * (not problem.squared)
    state, gap, scores = (stiffness, 0.0, 0), np.inf, np.empty(n)
    n_tries = _WORKING_SETS if n * X.row_time > _SHORTEST_RESTRICTED_PASS else 0
    while True:
        tick()
        few = n // (2 * _WORKING_ROWS) if n_tries and 5 * solution.n_steps < max_iter else 0
        state, gap, solution.n_steps, is_done = _take_steps(
            *(X, problem, w, anchor, scores, solution.w, solution.beta),
            *(state, gap, solution.n_steps, most_gap, max_iter, few),
        )
        if is_done or solution.n_steps >= max_iter:
            break
        if (n_nonzero := int(np.count_nonzero(solution.beta != 0))) >= few:
            continue
        lower, upper, costs, squared = problem
        slacks = np.minimum(scores - lower, upper - scores)
        slacks[(solution.beta != 0) | (anchor != 0)] = -np.inf
        count = min(_WORKING_ROWS * n_nonzero + _SPARE_ROWS, n // 2)
        rows = np.sort(slacks.argpartition(count)[:count])
        smaller = Problem(lower[rows], upper[rows], costs[rows], squared)
        found = Solution(w, anchor[rows], solution.n_steps)
        minimise(take_rows(X, rows), smaller, found, most_gap / 2, max_iter, tick, state[0])
        anchor[:], solution.n_steps, n_tries = 0, found.n_steps, n_tries - 1
        anchor[rows] = found.beta * (not squared)
    solution.duality_gap, solution.converged = gap, is_done and gap < np.inf


@loop
def expected_time(X: Rows, n_free: int, squared: bool) -> float:
    """Guess the nanoseconds that ``minimise`` takes, if so many rows are free."""
    # With fewer free rows than features, the squared loss takes more steps too.
    n_steps = _USUAL_STEPS * (1 + (n_free < X.size)) if squared else _USUAL_HINGE_STEPS
    n_changed = 3 * n_free // n_steps
    solving = min(
        directions.time_by_features(X, n_changed),
        directions.time_by_rows(X, n_free, n_changed),
        directions.iteration_time(X, n_free) * _USUAL_ITERATIONS * (1 if squared else 3),
    )
    return n_steps * ((len(X.starts) - 1) * (X.row_time + _STEP_TIME) + 3 * X.size + solving)


@kernel
def _take_steps(
    X: Rows,
    problem: Problem,
    w: Floats,
    anchor: Floats,
    scores: Floats,
    best_w: Floats,
    best_beta: Floats,
    state: tuple[float, float, int],
    best_gap: float,
    n_steps: int,
    most_gap: float,
    max_iter: int,
    few: int,
) -> tuple[tuple[float, float, int], float, int, bool]:
    """Take steps for a while, or until only a ``few`` rows have a ``β``.

    Return what the next call needs, and whether the search is over.
    """
    n, costs, squared = len(anchor), problem.costs, problem.squared
    stiffness, n_iterations, n_idle = state
    beta, gains = np.zeros(n), np.zeros(n)
    implied, direction = np.zeros(X.size), np.zeros(X.size)
    places = np.zeros(n, np.int64)
    scatter = gram = cholesky.new_matrix(np.int64(0))
    scatter_rows = gram_rows = places[:0]
    softest = 2.0 if squared else _SOFTEST * _reciprocal_scale(problem)
    stiffness, time, may_move, may_stiffen = max(stiffness, softest), 0.0, False, True
    sharpness = np.sqrt(inner(costs, costs) / n) * inner(X.values, X.values) / n
    multiply(X, w, scores)
    while True:
        free, n_nonzero = _update_duals(X, problem, scores, anchor, stiffness, beta, implied, gains)
        mix(0.0, direction, 1.0, implied)
        mix(1.0, direction, -1.0, w)
        # Newton steps remove the first part of the gap. The rest is the cost of the round corner.
        steepness = inner(direction, direction) / 2
        loss, corner_gap = total_loss_and_gap(problem, scores, beta)
        primal = inner(w, w) / 2 + loss
        gap = (steepness + (0.0 if squared else max(corner_gap, 0.0))) / (primal + 1e-300)
        if gap < best_gap or (best_gap > _TINY_GAP and gap < np.inf):
            best_gap, n_idle = gap, 0
            mix(0.0, best_w, 1.0, w)
            mix(0.0, best_beta, 1.0, beta)
        n_idle += 1
        is_done = gap <= most_gap or n_idle > _IDLE_STEPS or not gap < np.inf
        if may_move and not is_done and steepness < corner_gap:
            mix(0.0, anchor, 1.0, beta)
            stiffness = min(stiffness * (_GROWTH if may_stiffen else 1.0), softest * _STIFFEST)
            may_move = False
            continue
        has_few = n_nonzero < few and best_gap == gap
        if is_done or n_steps >= max_iter or time > _CALL_TIME or has_few:
            return (stiffness, n_iterations, n_idle), best_gap, n_steps, is_done

        n_joined = directions.compare(free, scatter_rows, places)
        n_changed = 2 * n_joined + len(scatter_rows) - len(free)
        by_features = directions.time_by_features(X, min(n_changed, len(free)))
        by_rows = directions.time_by_rows(X, len(free), directions.compare(free, gram_rows, places))
        if stiffness * sharpness > _SHARPEST_BY_ROWS and by_features < np.inf:
            by_rows = np.inf
        iteration_time = directions.iteration_time(X, len(free))
        # Rough directions need more steps, so they must come at half the price of an exact one.
        affordable = min(by_features, by_rows) / (2 * iteration_time)
        may_stiffen = True
        if affordable > max(min(n_iterations, _MOST_ITERATIONS), _FEWEST_ITERATIONS):
            most = int(min(affordable, _MOST_ITERATIONS)) + 1
            n_iterations = directions.solve_roughly(X, free, costs, stiffness, most, direction)
            time += n_iterations * iteration_time
            # Conjugate gradients slow down as the corner sharpens.
            may_stiffen = n_iterations < _SLOW_ITERATIONS or affordable < _MOST_ITERATIONS
            # They fell short, so they are not tried again unless far more are affordable.
            n_iterations *= 3.0 if n_iterations == most else 1.0
        elif by_rows < by_features:
            gram, gram_rows = directions.updated_gram(X, free, places, gram), free
            directions.solve_by_rows(X, free, gram, costs, stiffness, direction)
            time += by_rows / 4
        else:
            if n_changed >= len(free):
                scatter, scatter_rows = cholesky.new_matrix(X.size), free[:0]
            directions.add_missing(X, free, scatter_rows, costs, 1.0, scatter)
            directions.add_missing(X, scatter_rows, free, costs, -1.0, scatter)
            directions.solve_by_features(scatter, stiffness, direction)
            scatter_rows, time = free, time + by_features / 4

        multiply(X, direction, gains)
        along, curvature = inner(w, direction), inner(direction, direction)
        length = line_minimum(problem, scores, gains, anchor, stiffness, along, curvature, np.inf)
        mix(1.0, w, length, direction)
        mix(1.0, scores, length, gains)
        n_steps, may_move = n_steps + 1, not squared
        time += n * (X.row_time + _STEP_TIME)


@subroutine
def _reciprocal_scale(problem: Problem) -> float:
    """Return the reciprocal of the mean distance from 0 to an interval, which is 1 for classes."""
    distance = weight = 0.0
    for i in range(len(problem.costs)):
        distance += problem.costs[i] * abs(shrink(problem.lower[i], problem.upper[i], np.inf))
        weight += problem.costs[i]
    return weight / distance if distance > 0 else 1.0


@part
def _update_duals(
    X: Rows,
    problem: Problem,
    scores: Floats,
    anchor: Floats,
    stiffness: float,
    beta: Floats,
    implied: Floats,
    changes: Floats,
) -> tuple[Ints, int]:
    """Update ``beta`` and ``implied = Σ βᵢxᵢ``. Return the free rows, and how many have a ``β``."""
    lower, upper, costs, squared = problem
    n_changed = n_nonzero = 0
    for i in range(len(scores)):
        slope, bound = stiffness * costs[i], np.inf if squared else costs[i]
        new = shrink(
            anchor[i] + slope * (lower[i] - scores[i]),
            anchor[i] + slope * (upper[i] - scores[i]),
            bound,
        )
        changes[i], beta[i] = new - beta[i], new
        n_changed, n_nonzero = n_changed + (changes[i] != 0), n_nonzero + (new != 0)
    # Rows that stay clipped need not be read again.
    if 2 * n_changed < n_nonzero:
        add_rows(X, changes, implied)
    else:
        mix(0.0, implied, 0.0, implied)
        add_rows(X, beta, implied)
    free, n_free = np.zeros(n_nonzero + 1, np.int64), 0
    for i in range(len(scores)):
        free[n_free] = i
        n_free += (beta[i] != 0) & (squared | (abs(beta[i]) < costs[i]))
    return free[:n_free], n_nonzero


@subroutine
def line_minimum(
    problem: Problem,
    scores: Floats,
    gains: Floats,
    anchor: Floats,
    stiffness: float,
    along: float,
    curvature: float,
    longest: float,
) -> float:
    """Return the best length of a step that adds ``gains`` to the scores, up to ``longest``.

    The penalty has the slope ``along + length · curvature``. With the loss, the slope is piecewise
    linear and rises, so a safeguarded Newton's method finds its root.
    """
    lower, upper, costs, squared = problem
    length, low, high = 1.0, 0.0, longest
    for _ in range(60):
        first, second = along + length * curvature, curvature
        for i in range(len(gains)):
            score, slope = scores[i] + length * gains[i], stiffness * costs[i]
            bound = np.inf if squared else costs[i]
            beta = shrink(
                anchor[i] + slope * (lower[i] - score),
                anchor[i] + slope * (upper[i] - score),
                bound,
            )
            first -= beta * gains[i]
            second += slope * gains[i] * gains[i] if (beta != 0) & (abs(beta) < bound) else 0.0
        low, high = (length, high) if first < 0 else (low, length)
        if first == 0 or low == high:
            return length
        step = first / second
        if abs(step) <= 1e-3 * length:
            return min(length - step, longest)
        length = length - step if low < length - step < high else (low + high) / 2
    return low
