"""Sequential minimal optimisation of a small problem, or of a large one's working set.

Each step moves the pair of variables with the best second-order gain, as in LIBSVM. The steps are
taken in the kernel's precision, on whole vectors; the residual is then brought up to date in
float64, so that their rounding does not add up.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import (
    broadcast,
    full,
    lane_numbers,
    lanes,
    largest,
    load,
    maximum,
    store,
    where_at_least,
)
from marginlearn.svm._kernel.problems import (
    CONVERGED,
    Outcomes,
    Problems,
    Variables,
    keep_solution,
    load_problem,
    measure_violation,
)
from marginlearn.svm._kernel.rows import (
    DIAGONAL,
    MASKS,
    Matrix,
    compute_row,
    prepare,
    stride_of,
    subtract_rows,
)

# After this many steps for each variable, SMO is only zigzagging, and Newton's method takes over.
STEPS_PER_VARIABLE = 20
# That has a fixed cost of about this many small steps.
_SPARE_STEPS = 5000


@compiled(_nrt=False)
def solve_problems(
    problems: Problems,
    numbers: Ints,
    matrix: Matrix,
    positions: Ints,
    norms: Floats,
    sensitivities: Floats,
    room: tuple[Ints, Floats],
    limits: tuple[float, int],
    outcomes: Outcomes,
) -> None:
    """Solve some problems in turn, to a tolerance and within a number of steps for each.

    ``positions`` are the variables' rows in the matrix's source. A hard problem is left unsolved.
    """
    (members, floats), (tol, most_steps) = room, limits
    for number in numbers:
        size, split = load_problem(problems, number, members, floats)
        beta, residual = floats[0, :size], floats[1, :size]
        variables = Variables(beta, residual, floats[2, :size], floats[3, :size], split)
        for k in range(size):
            matrix.positions[k], matrix.moves[0, k] = positions[members[k]], 0
        prepare(matrix, size, norms)
        patience = STEPS_PER_VARIABLE * size + _SPARE_STEPS
        n_steps, violation, first, second = minimise(
            variables, matrix, tol, min(patience, most_steps - outcomes.n_steps[number])
        )
        outcomes.n_steps[number] += n_steps
        outcomes.intercepts[number, 0], outcomes.intercepts[number, 1] = first, second
        if violation <= tol:
            outcomes.statuses[number] = CONVERGED
        keep_solution(problems, number, members, variables, sensitivities, outcomes)


@compiled(_nrt=False, error_model="numpy")
def minimise(
    variables: Variables, matrix: Matrix, tol: float, most_steps: int
) -> tuple[int, float, float, float]:
    """Step until the violation is within ``tol``. Return the steps, it, and the intercepts.

    On entry, the residual must be that of the β in the first row of the matrix's ``moves``.
    """
    beta, residual, size = variables.beta, variables.residual, len(variables.beta)
    before, changes = matrix.moves[0], matrix.moves[1]
    n_steps, is_stuck = 0, False
    while True:
        n_moved = 0
        for k in range(size):
            if beta[k] != before[k]:
                offset = matrix.offsets[k]
                matrix.moved[n_moved] = offset if offset >= 0 else compute_row(matrix, size, k)
                changes[n_moved], before[k] = beta[k] - before[k], beta[k]
                n_moved += 1
        subtract_rows(residual, matrix.values, matrix.moved[:n_moved], changes)
        violation, first, second = measure_violation(variables)
        if not violation > tol or n_steps >= most_steps or is_stuck:
            return n_steps, violation, first, second
        # In one go, float32 can lower a violation only so far.
        goal = max(0.99 * tol / violation, 1e-4 if matrix.values.itemsize == 4 else 1e-12)
        taken = _step(variables, matrix, (first, second), violation, goal, most_steps - n_steps)
        n_steps, is_stuck = n_steps + taken, taken == 0


@compiled(_nrt=False, error_model="numpy")
def _step(
    variables: Variables,
    matrix: Matrix,
    intercepts: tuple[float, float],
    unit: float,
    goal: float,
    most_steps: int,
) -> int:
    """Take steps on residuals less their intercept, in ``unit``. Two groups take turns."""
    beta, residual, lower, upper, split = variables
    size, values, vectors = len(beta), matrix.values, matrix.vectors
    stride, width = stride_of(matrix, size), lanes(vectors)
    n_groups, diagonal, flat = 1 + (split < size), DIAGONAL * stride, 0.0
    # Added to a residual, a group's two masks hide what is not its own or cannot rise, or fall.
    for k in range(0, 2 * n_groups * stride, width):
        store(vectors, MASKS * stride + k, full(vectors, -np.inf))
    store(vectors, stride - width, full(vectors, 0))
    for k in range(size):
        rises = (MASKS + 2 * (k >= split)) * stride
        vectors[k] = (residual[k] - (intercepts[1] if k >= split else intercepts[0])) / unit
        vectors[rises + k] = 0 if beta[k] < upper[k] else -np.inf
        vectors[rises + stride + k] = 0 if beta[k] > lower[k] else -np.inf
        flat = max(flat, abs(vectors[diagonal + k]))
    flat = (flat if flat > 1e-280 else 1.0) * (1e-7 if values.itemsize == 4 else 1e-15)

    n_steps = n_idle = group = row_i = row_j = 0
    move = 0.0
    while n_steps < most_steps and n_idle < n_groups:
        rises = (MASKS + 2 * group) * stride
        falls, group = rises + stride, n_groups - 1 - group

        # Apply the last move, and find the highest residual that can rise. The last of equals wins.
        best, where, numbers = full(vectors, -np.inf), full(vectors, 0), lane_numbers(vectors)
        change = full(vectors, move / unit)
        for k in range(0, stride, width):
            own = load(vectors, k)
            if move != 0:
                own -= change * (load(values, row_i + k) - load(values, row_j + k))
                store(vectors, k, own)
            own += load(vectors, rises + k)
            where, best = where_at_least(own, best, numbers, where), maximum(own, best)
            numbers += width
        highest = largest(best)
        i, move = int(largest(where_at_least(best, highest, where, 0))), 0.0
        n_idle += 1
        if not -np.inf < highest < np.inf:
            continue
        row_i = matrix.offsets[i] if matrix.offsets[i] >= 0 else compute_row(matrix, size, i)

        # Find its partner, and the worst violation.
        best, where, numbers = full(vectors, 0), full(vectors, 0), lane_numbers(vectors)
        widest, own = best, broadcast(vectors, diagonal + i)
        for k in range(0, stride, width):
            gap = maximum(highest - load(vectors, k) + load(vectors, falls + k), 0)
            curvature = own + load(vectors, diagonal + k) - 2 * load(values, row_i + k)
            gain, widest = gap * gap / maximum(curvature, flat), maximum(gap, widest)
            where, best = where_at_least(gain, best, numbers, where), maximum(gain, best)
            numbers += width
        top = largest(best)
        if not (largest(widest) > goal and top > 0):
            continue
        j = int(largest(where_at_least(best, top, where, 0)))
        row_j = matrix.offsets[j] if matrix.offsets[j] >= 0 else compute_row(matrix, size, j)

        bend = np.float64(values[row_i + i]) + values[row_j + j] - 2.0 * values[row_i + j]
        best_move = (np.float64(highest) - vectors[j]) * unit / max(bend, flat)
        move = min(best_move, upper[i] - beta[i], beta[j] - lower[j])
        beta[i] = upper[i] if move == upper[i] - beta[i] else beta[i] + move
        beta[j] = lower[j] if move == beta[j] - lower[j] else beta[j] - move
        vectors[rises + i], vectors[falls + i] = 0 if beta[i] < upper[i] else -np.inf, 0
        vectors[falls + j], vectors[rises + j] = 0 if beta[j] > lower[j] else -np.inf, 0
        n_steps, n_idle = n_steps + 1, 0
    return n_steps
