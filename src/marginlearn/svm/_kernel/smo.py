"""Sequential minimal optimisation of a small problem, or of a large one's working set.

Each step moves the pair of variables with the best second-order gain, as in LIBSVM. The steps are
taken in the kernel's precision, on whole vectors; the residual is then brought up to date in
float64, so that their rounding does not add up.

In regression, row i of the kernel serves the variables i and i + n. Their residuals differ by a
constant, so the steps keep only one of them.
"""

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import (
    as_written,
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
from marginlearn.svm._kernel.problems import Variables, measure_violation
from marginlearn.svm._kernel.rows import DIAGONAL, MASKS, Matrix, compute_row, subtract_rows

# After this many steps for each variable, SMO is only zigzagging, and Newton's method takes over.
STEPS_PER_VARIABLE = 20


@compiled(_nrt=False, error_model="numpy")
def minimise(
    variables: Variables, matrix: Matrix, n_rows: int, tol: float, most_steps: int
) -> tuple[int, float, float, float]:
    """Step until the violation is within ``tol``. Return the steps, it, and the intercepts.

    It also stops if the matrix runs out of room. On entry, the residual must be that of the rows' β
    in the matrix's ``moves``.
    """
    as_written()
    beta, residual = variables.beta, variables.residual
    known, changes, has_twins = matrix.moves[0], matrix.moves[1], n_rows < len(beta)
    n_steps, is_stuck, apart = 0, False, residual[n_rows * has_twins] - residual[0]
    while True:
        n_moved = 0
        for k in range(n_rows):
            now = beta[k] + beta[k + n_rows] if has_twins else beta[k]
            if now != known[k]:
                offset = matrix.offsets[k]
                matrix.moved[n_moved] = offset if offset >= 0 else compute_row(matrix, n_rows, k)
                changes[n_moved], known[k] = now - known[k], now
                n_moved += 1
        subtract_rows(residual[:n_rows], matrix.values, matrix.moved[:n_moved], changes)
        for k in range(n_rows, len(beta)):
            residual[k] = residual[k - n_rows] + apart
        violation, first, second = measure_violation(variables)
        if not violation > tol or n_steps >= most_steps or is_stuck:
            return n_steps, violation, first, second
        # In one go, float32 can lower a violation only so far.
        goal = max(0.99 * tol / violation, 1e-4 if matrix.values.itemsize == 4 else 1e-12)
        scales = first, second, apart, violation
        taken = _step(variables, matrix, n_rows, scales, goal, most_steps - n_steps)
        n_steps, is_stuck = n_steps + taken, taken == 0


@compiled(_nrt=False, error_model="numpy")
def _step(
    variables: Variables,
    matrix: Matrix,
    n_rows: int,
    scales: tuple[float, float, float, float],
    goal: float,
    most_steps: int,
) -> int:
    """Take steps on residuals less their intercept, in units of the violation. Groups take turns.

    ``scales`` are the two intercepts, how far a twin's residual lies above, and the violation.
    """
    as_written()
    (beta, residual, lower, upper, split), (first, second, apart, unit) = variables, scales
    values, vectors, width = matrix.values, matrix.vectors, lanes(matrix.values)
    stride, n_groups, has_twins = (
        n_rows + -n_rows % width,
        1 + (split < len(beta)),
        n_rows < len(beta),
    )
    diagonal, flat, lift = DIAGONAL * stride, 0.0, (apart + first - second) / unit
    for k in range(0, 2 * n_groups * stride, width):
        store(vectors, MASKS * stride + k, full(vectors, -np.inf))
    store(vectors, stride - width, full(vectors, 0))
    for k in range(n_rows):
        vectors[k] = (residual[k] - (second if k >= split else first)) / unit
        flat = max(flat, abs(vectors[diagonal + k]))
        _mask(variables, vectors, k, n_rows, stride, lift)
    flat = (flat if flat > 1e-280 else 1.0) * (1e-7 if values.itemsize == 4 else 1e-15)

    n_steps = n_idle = group = row_i = row_j = 0
    move = 0.0
    # A step may need two new rows.
    last_offset = len(values) - (2 * stride if n_rows * stride > len(values) else 0)
    while n_steps < most_steps and n_idle < n_groups and matrix.offsets[n_rows] <= last_offset:
        group = n_groups - 1 - group
        rises = (MASKS + 2 * group) * stride
        falls = rises + stride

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
        row_i = matrix.offsets[i] if matrix.offsets[i] >= 0 else compute_row(matrix, n_rows, i)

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
        row_j = matrix.offsets[j] if matrix.offsets[j] >= 0 else compute_row(matrix, n_rows, j)

        up, down = i, j
        if has_twins:
            # In one group, the twin that is not zero moves first.
            up += n_rows * (group if n_groups == 2 else beta[i + n_rows] < 0)
            down += n_rows * (group if n_groups == 2 else beta[j] == 0)
        bend = np.float64(values[row_i + i]) + values[row_j + j] - 2.0 * values[row_i + j]
        slope = np.float64(highest) - vectors[j] + vectors[falls + j]
        move = min(slope * unit / max(bend, flat), upper[up] - beta[up], beta[down] - lower[down])
        beta[up] = upper[up] if move == upper[up] - beta[up] else beta[up] + move
        beta[down] = lower[down] if move == beta[down] - lower[down] else beta[down] - move
        _mask(variables, vectors, i, n_rows, stride, lift)
        _mask(variables, vectors, j, n_rows, stride, lift)
        n_steps, n_idle = n_steps + 1, 0
    return n_steps


@compiled(_nrt=False, forceinline=True)
def _mask(
    variables: Variables, vectors: Floats, row: int, n_rows: int, stride: int, lift: float
) -> None:
    """Set what is added to a row's residual when it is to rise, and taken off when it is to fall.

    Each group has these two masks. Minus infinity hides a row, and ``lift`` turns to its twin.
    """
    beta, _, lower, upper, split = variables
    rises = (MASKS + 2 * (row >= split)) * stride + row
    vectors[rises] = 0 if beta[row] < upper[row] else -np.inf
    vectors[rises + stride] = 0 if beta[row] > lower[row] else -np.inf
    twin = row + n_rows
    if twin < len(beta):
        is_apart = twin >= split
        rises += 2 * stride * is_apart
        if is_apart or beta[twin] < 0:
            vectors[rises] = lift if beta[twin] < 0 else -np.inf
        if is_apart or beta[row] == 0:
            vectors[rises + stride] = -lift if beta[twin] > lower[twin] else -np.inf
