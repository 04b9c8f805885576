"""Dual coordinate descent with shrinking: the quickest way for wide or well-scaled data.

Each round sweeps over the active rows until their share of the duality gap is small. It then scores
every row, to measure the true gap and to choose the next active rows.
"""

import math
from collections.abc import Callable

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._intrinsics import prefetch
from marginlearn.svm._linear import newton
from marginlearn.svm._linear.compiling import loop, subroutine
from marginlearn.svm._linear.problem import Problem, Solution, loss_and_gap, shrink
from marginlearn.svm._linear.rows import Rows, add_row, add_rows, dot, fetch_row, inner

_REDUCTION = 0.003  # of the gap, that a round aims for
_FIRST_SWEEPS = 2
PLAIN_SWEEPS = 4  # that a round makes before it gathers momentum
# A row leaves when it is held at a bound by this share of the last sweep's worst violation.
_SHRINKING = 0.3
# Newton's method takes over once descent has had this share of the time that it would need.
_PATIENCE = 0.2
# In nanoseconds: a visit's work beside its two products, and how long Ctrl-C may have to wait.
_VISIT_TIME, _LONGEST_ROUND = 20.0, 2e8


def visit_time(X: Rows) -> float:
    """Guess the nanoseconds that the update of one row takes."""
    return 2 * X.row_time + _VISIT_TIME


def descend(
    X: Rows,
    norms: Floats,
    problem: Problem,
    solution: Solution,
    most_gap: float,
    max_iter: int,
    seed: int,
    tick: Callable[[], None],
) -> None:
    """Improve ``solution`` until its gap is ``most_gap``, or Newton's method should be quicker."""
    n, w, beta = len(norms), solution.w, solution.beta
    w[:] = 0
    add_rows(X, beta, w)
    active, n_active, n_visits, previous = np.arange(n), n, 0, np.empty(n)
    each_visit, ratio, goal, most_visits = visit_time(X), 1.0, 0.0, _FIRST_SWEEPS * n
    while True:
        tick()
        visits, last_worst = _sweep(
            *(X, norms, problem, w, beta, previous, active[:n_active]),
            *(goal, most_visits, seed + n_visits),
        )
        n_active, n_free, gap, primal = _select(X, problem, w, beta, last_worst, active)
        n_visits += visits + n // 2
        solution.n_steps, solution.duality_gap = -(-n_visits // n), gap
        solution.converged = gap <= most_gap
        if solution.converged or 2 * solution.n_steps >= max_iter or not gap < np.inf:
            return
        newton_time = newton.expected_time(X, n_free, problem.squared)
        # Far from the optimum the gap stays near 1, while its ratio to the dual shows progress.
        new_ratio = gap / max(1 - gap, 1e-12)
        rate = max(math.log(ratio / new_ratio), 1e-9) / ((visits + n / 2) * each_visit)
        time_left = math.log(new_ratio / most_gap) / rate
        if time_left > newton_time and n_visits * each_visit > _PATIENCE * newton_time:
            return
        ratio, goal = new_ratio, primal * max(gap * _REDUCTION, most_gap / 2)
        most_visits = max(2 * n, int(min(_PATIENCE * newton_time, _LONGEST_ROUND) / each_visit))
        most_visits = min(most_visits, n * max_iter // 8)


@loop
def _sweep(
    X: Rows,
    norms: Floats,
    problem: Problem,
    w: Floats,
    beta: Floats,
    previous: Floats,
    active: Ints,
    goal: float,
    most_visits: int,
    seed: int,
) -> tuple[int, float]:
    """Sweep until the active rows' gap is ``goal``. Return the visits and worst violation."""
    lower, upper, costs, squared = problem
    n_active, n_visits, n_sweeps, run, last_worst = len(active), 0, 0, 0, np.inf
    while n_visits < most_visits and n_active:
        # Nesterov's momentum carries on along the flat valleys that similar rows make.
        momentum = (run - 1) / (run + 2) if n_sweeps > PLAIN_SWEEPS else 0.0
        for position in range(n_active if n_sweeps >= PLAIN_SWEEPS else 0):
            i = np.uint64(active[position])
            old, bound = beta[i], np.inf if squared else costs[i]
            if momentum > 0 and old != 0:
                ahead = old + momentum * (old - previous[i])
                beta[i] = shrink(ahead if old > 0 else 0.0, ahead if old < 0 else 0.0, bound)
                add_row(X, i, beta[i] - old, w)
            previous[i] = old
        n_visits += n_active + (n_active // 3 if momentum > 0 else 0)
        shuffle(active, n_active, seed + n_visits)
        n_kept, total_gap, worst, agreement = 0, 0.0, 0.0, 0.0
        for position in range(n_active):
            i = np.uint64(active[position])
            if position + 4 < n_active:
                for array in (lower, upper, costs, beta, norms, previous):
                    prefetch(array, active[position + 4])
                prefetch(X.starts, active[position + 4])
                fetch_row(X, np.uint64(active[position + 2]))
            score, old, cost = dot(X, i, w), beta[i], costs[i]
            ridge, bound = (0.5 / cost, np.inf) if squared else (0.0, cost)
            to_lower, to_upper = lower[i] - score - ridge * old, upper[i] - score - ridge * old
            violation = _violation(to_lower, to_upper, old, bound)
            if violation < -_SHRINKING * last_worst:
                continue
            active[n_kept] = i
            n_kept += 1
            if violation > 0:
                worst = violation if violation > worst else worst
                total_gap += loss_and_gap(score, old, lower[i], upper[i], cost, squared)[1]
                inverse = 1 / (norms[i] + ridge + 1e-300)
                beta[i] = new = shrink(old + to_lower * inverse, old + to_upper * inverse, bound)
                add_row(X, i, new - old, w)
                agreement += (new - old) * (new - previous[i]) * norms[i] if momentum > 0 else 0.0
        n_active, n_sweeps, last_worst = n_kept, n_sweeps + 1, worst
        # The momentum starts again once a sweep turns against it.
        run = run + 1 if agreement >= 0 and n_sweeps > PLAIN_SWEEPS else 1
        if total_gap <= goal:
            break
    return n_visits, last_worst


@loop
def _select(
    X: Rows, problem: Problem, w: Floats, beta: Floats, last_worst: float, active: Ints
) -> tuple[int, int, float, float]:
    """List the active rows. Return their number, that of the free rows, the gap and the primal."""
    lower, upper, costs, squared = problem
    n_active, n_free, total_loss, total_gap = 0, 0, 0.0, 0.0
    for i in range(np.uint64(len(beta))):
        score, old, cost = dot(X, i, w), beta[i], costs[i]
        ridge, bound = (0.5 / cost, np.inf) if squared else (0.0, cost)
        violation = _violation(
            lower[i] - score - ridge * old, upper[i] - score - ridge * old, old, bound
        )
        loss, gap = loss_and_gap(score, old, lower[i], upper[i], cost, squared)
        total_loss, total_gap = total_loss + loss, total_gap + gap
        active[n_active] = i
        n_active += violation >= -last_worst
        n_free += (old != 0) & (abs(old) < bound)
    primal = inner(w, w) / 2 + total_loss
    return n_active, n_free, abs(total_gap) / (primal + 1e-300), primal


@subroutine
def _violation(to_lower: float, to_upper: float, beta: float, bound: float) -> float:
    """Return the dual's steepest slope in a direction that ``beta`` may take.

    It is negative if a bound holds ``beta``.
    """
    up = (to_lower if beta >= 0 else to_upper) if beta < bound else -np.inf
    down = -(to_upper if beta <= 0 else to_lower) if beta > -bound else -np.inf
    return up if up > down else down


@subroutine
def shuffle(items: Ints, count: int, seed: int) -> None:
    """Shuffle the first ``count`` items, with a linear congruential generator."""
    state = np.uint64(seed) * np.uint64(0x9E3779B97F4A7C15)
    for last in range(count - 1, 0, -1):
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        other = ((state >> np.uint64(32)) * np.uint64(last + 1)) >> np.uint64(32)
        items[last], items[other] = items[other], items[last]
