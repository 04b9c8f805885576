"""Solve small problems one after another, in one compiled call.

Most variables soon settle at a bound. From then on, the steps look only at the *active* ones, and
all are checked whenever those have made good progress.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import as_written, lanes
from marginlearn.svm._kernel.problems import (
    CONVERGED,
    Outcomes,
    Problems,
    Variables,
    keep_solution,
    load_problem,
)
from marginlearn.svm._kernel.rows import PRODUCTS, WHOLE, Matrix, Source, prepare
from marginlearn.svm._kernel.smo import STEPS_PER_VARIABLE, minimise

# Turning to Newton's method costs about this many small steps.
_SPARE_STEPS = 5000
# A step's fixed cost is that of looking at this many rows.
_STEP_COST = 150
# A kernel value costs as much as looking at this many rows.
_VALUE_COST = 20
_REDUCTION = 0.1


class Workspace(NamedTuple):
    """The arrays for a problem's variables and matrix, or for those of its active ones."""

    members: Ints
    floats: Floats  # (4, n_variables)
    matrix: Matrix

    @classmethod
    def for_both(cls, source: Source, size: int, twins: int, n_rows: int) -> tuple[Self, Self]:
        """Allocate one workspace for all variables, and one for the active ones.

        They serve problems up to ``size``, and can hold ``n_rows`` kernel rows.
        """

        def allocate(source: Source, n_variables: int, size: int, n_rows: int) -> Any:
            matrix = Matrix.with_room(source, size, n_rows)
            return cls(np.empty(n_variables, np.int64), np.empty((4, n_variables)), matrix)

        whole, most = allocate(source, size * twins, size, n_rows), int((size * n_rows) ** 0.5 / 2)
        if size <= _STEP_COST:
            return whole, cls(whole.members[:0], whole.floats, whole.matrix)
        own = source._replace(kind=PRODUCTS) if source.kind == WHOLE else source
        return whole, allocate(own, most, most, most)


@compiled(_nrt=False)
def solve_problems(
    problems: Problems,
    numbers: Ints,
    positions: Ints,
    sensitivities: Floats,
    workspaces: tuple[Workspace, Workspace],
    limits: tuple[float, int],
    outcomes: Outcomes,
) -> None:
    """Solve to a tolerance, within a number of steps for each.

    A problem is left unsolved if it is hard, or needs more rows than there is room for.
    ``positions`` are the variables' rows in the matrices' source.
    """
    as_written()
    ((members, floats, matrix), active), tol = workspaces, limits[0]
    for number in numbers:
        size, split = load_problem(problems, number, members, floats)
        beta, residual = floats[0, :size], floats[1, :size]
        variables = Variables(beta, residual, floats[2, :size], floats[3, :size], split)
        n_rows, n_steps = size // problems.twins, outcomes.n_steps[number]
        n_support = 0
        for k in range(n_rows):
            matrix.positions[k], matrix.moves[0, k] = positions[members[k]], 0
            n_support += beta[k] + beta[k + size - n_rows] != 0
        stride = n_rows + -n_rows % lanes(matrix.values)
        capacity = len(matrix.values) // stride
        if n_support > capacity:
            continue
        prepare(matrix, n_rows)
        work = (STEPS_PER_VARIABLE * n_rows + _SPARE_STEPS) * (n_rows + _STEP_COST)
        # Steps on all variables until the next look at the active ones, and such steps so far.
        next_run, n_whole = n_rows if n_rows > _STEP_COST else work // (n_rows + _STEP_COST), 0
        while True:
            allowed = min(next_run, limits[1] - n_steps)
            taken, violation, first, second = minimise(variables, matrix, n_rows, tol, allowed)
            n_steps, work = n_steps + taken, work - taken * (n_rows + _STEP_COST)
            if not violation > tol or taken < allowed or work <= 0 or n_steps >= limits[1]:
                break
            # The active variables' own matrix may cost as much as those steps have.
            next_run = n_whole = n_whole + taken
            most = min(
                len(active.members), n_rows // 2, int((n_whole * n_rows / _VALUE_COST) ** 0.5)
            )
            if capacity < n_rows:  # Each active variable that moves may need a new row.
                most = min(most, capacity - matrix.offsets[n_rows] // stride)
            count, own_split = _shrink(
                variables, n_rows, (first, second, violation), most, workspaces
            )
            if count:
                own, goal = active.floats, max(tol, _REDUCTION * violation)
                some = Variables(
                    own[0, :count], own[1, :count], own[2, :count], own[3, :count], own_split
                )
                prepare(active.matrix, count)
                allowed = min(1 + work // (count + _STEP_COST), limits[1] - n_steps)
                taken = minimise(some, active.matrix, count, goal, allowed)[0]
                n_steps, work = n_steps + taken, work - taken * (count + _STEP_COST) - 20 * size
                for k in range(count):
                    beta[active.members[k]] = own[0, k]
                next_run = 0
        outcomes.n_steps[number] = n_steps
        outcomes.intercepts[number, 0], outcomes.intercepts[number, 1] = first, second
        if violation <= tol:
            outcomes.statuses[number] = CONVERGED
        keep_solution(problems, number, members, variables, sensitivities, outcomes)


@compiled(_nrt=False)
def _shrink(
    variables: Variables,
    n_rows: int,
    state: tuple[float, float, float],
    most: int,
    workspaces: tuple[Workspace, Workspace],
) -> tuple[int, int]:
    """Copy the active variables to their workspace. Return their number, or 0, and their split.

    ``state`` has the intercepts and the violation. A variable is settled if it is pressed against
    its bound by more than the violation.
    """
    as_written()
    (beta, residual, lower, upper, split), (first, second, violation) = variables, state
    (members, floats, matrix), positions = workspaces[1], workspaces[0].matrix.positions
    count = own_split = 0
    for k in range(len(beta)):
        excess = residual[k] - (second if k >= split else first)
        if ((beta[k] < upper[k]) & (excess > -violation)) | (
            (beta[k] > lower[k]) & (excess < violation)
        ):
            if count == most:
                return 0, 0
            members[count], matrix.positions[count] = k, positions[k if k < n_rows else k - n_rows]
            floats[0, count], floats[1, count], matrix.moves[0, count] = (
                beta[k],
                residual[k],
                beta[k],
            )
            floats[2, count], floats[3, count] = lower[k], upper[k]
            count, own_split = count + 1, own_split + (k < split)
    return count, own_split if own_split else count
