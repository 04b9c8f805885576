"""Solve a large or hard problem by decomposition. `problems` states it and names its parts.

Each round takes the worst violators as a working set, solves that small problem, and brings every
residual up to date with the kernel rows of the variables that moved.
"""

from typing import Any, NamedTuple

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items
from marginlearn.compute._progress import Advance
from marginlearn.compute._threads import Workers
from marginlearn.svm._kernel.cache import RowCache
from marginlearn.svm._kernel.newton import minimise_free
from marginlearn.svm._kernel.problems import (
    CONVERGED,
    ILL_CONDITIONED,
    MAX_ITER,
    UNBOUNDED,
    UNSOLVED,
    Outcomes,
    Problems,
    Variables,
    keep_solution,
    load_problem,
    measure_violation,
)
from marginlearn.svm._kernel.rows import AS_GIVEN, WHOLE, Matrix, Source, prepare
from marginlearn.svm._kernel.smo import STEPS_PER_VARIABLE, minimise
from marginlearn.svm._kernel.working_set import choose_working_set

# A hard margin below this share of the data's radius is lost in float64's rounding: it is none.
SMALLEST_MARGIN = 1e-6

_WHOLE_PROBLEM = 300
# A working set is solved until its violation is this share of the worst.
_ROUND_REDUCTION = 0.1


class Job(NamedTuple):
    """The problems of one fit, with all that solving them reads and writes."""

    kernel: Kernel
    items: Items
    single: Items | None  # the same in float32, if that is worth trying
    sensitivities: Floats  # how far each item's kernel values move for a unit relative error
    problems: Problems
    sizes: Ints  # each problem's number of rows
    outcomes: Outcomes
    tol: float
    max_iter: int  # -1 for no limit
    workers: Workers
    advance: Advance

    def report(self, number: int) -> None:
        self.advance(f"pair of classes {number + 1:,} of {len(self.sizes):,}")

    def needs_float64(self, noise: Any) -> Any:
        """Return whether float32's rounding, at this noise, is too large for the tolerance."""
        return noise * 2.0**-23 > self.tol / 4


class DualSolver:
    """A decomposition solver for one problem, which starts from its present coefficients."""

    def __init__(self, job: Job, number: int, cache_bytes: float, is_single: bool) -> None:
        self._job, self._number, self._cache_bytes = job, number, cache_bytes
        n = int(job.sizes[number]) * job.problems.twins
        self._members, room = np.empty(n, np.int64), np.empty((4, n))
        _, split = load_problem(job.problems, number, self._members, room)
        beta, residual, lower, upper = room
        self._variables, self._targets = (
            Variables(beta, residual, lower, upper, split),
            residual.copy(),
        )
        # In regression, two variables share each row of the kernel.
        rows = job.problems.rows[self._members]
        self._rows, self._row_of = np.unique(rows, return_inverse=True)
        self._sensitivities = job.sensitivities[rows]
        self._start(is_single and job.single is not None)

    def solve(self) -> None:
        job, variables, outcomes = self._job, self._variables, self._job.outcomes
        n, tol, is_hard = len(variables.beta), job.tol, bool(np.isinf(variables.upper[0]))
        most_steps = job.max_iter if job.max_iter >= 0 else max(10**7, 100 * n)
        n_new = min(max(len(self._rows) // 12, 64), 512)
        size, members = (n, np.arange(n)) if n <= _WHOLE_PROBLEM else (2 * n_new, np.arange(0))
        n_steps, n_rounds, status = int(outcomes.n_steps[self._number]), 0, UNSOLVED
        while status == UNSOLVED:
            job.workers.check()
            violation, first, second = measure_violation(variables)
            errors = variables.beta * self._sensitivities
            noise = np.sqrt(errors @ errors)
            if (
                self._is_single
                and job.needs_float64(noise)
                and not violation > max(tol, noise * 2.0**-21)
            ):
                self._start(is_single=False)
            elif violation <= tol:
                status = CONVERGED
            elif is_hard and self._is_unbounded():
                status = UNBOUNDED
            elif n_steps >= most_steps:
                status = MAX_ITER if job.max_iter >= 0 else ILL_CONDITIONED
            elif not violation > (0 if is_hard else noise * 2.0**-53):
                status = ILL_CONDITIONED
            else:
                # Many rounds mean that more variables depend on each other than the set holds.
                n_rounds += 1
                if n_rounds > 8 + 2 * n / size:
                    size, n_rounds = min(2 * size, n), 0
                size = min(size, self._cache.largest_working_set)
                if len(members) < n or size < n:
                    members = choose_working_set(
                        variables, (first, second), members, min(n_new, size // 2), size
                    )
                goal = tol if len(members) == n else max(0.9 * tol, _ROUND_REDUCTION * violation)
                n_steps += self._improve(np.sort(members), goal, most_steps - n_steps)
        outcomes.statuses[self._number], outcomes.n_steps[self._number] = status, n_steps
        outcomes.intercepts[self._number] = first, second
        arguments = self._members, variables, job.sensitivities, outcomes
        keep_solution(job.problems, self._number, *arguments)

    def _improve(self, members: Ints, goal: float, most_steps: int) -> int:
        """Solve a working set, and return the number of steps."""
        variables, size = self._variables, len(members)
        own, block = variables.take(members), self._cache.block(self._row_of[members])
        matrix = Matrix.with_room(Source(WHOLE, AS_GIVEN, block, block[0]), size, size)
        matrix.positions[:size], matrix.moves[0] = np.arange(size), own.beta
        prepare(matrix, size)
        patience = STEPS_PER_VARIABLE * max(size, 16)
        n_steps = minimise(own, matrix, size, goal, min(patience, most_steps))[0]
        if not self._job.items.has_coordinates:
            # Only its values tell how large a given kernel is.
            known = self._sensitivities[members]
            self._sensitivities[members] = np.maximum(known, np.abs(block.diagonal()))
        if n_steps == patience and not self._is_single:
            free = np.flatnonzero(own.are_free())
            if len(free) > 2:
                own.beta[free] = minimise_free(block[np.ix_(free, free)], own.take(free))
        changes, variables.beta[members] = own.beta - variables.beta[members], own.beta
        if n_steps == patience and self._is_single:
            self._start(is_single=False)
        else:
            moved = np.flatnonzero(changes)
            self._subtract(self._row_of[members[moved]], changes[moved], own.are_free()[moved])
        return n_steps or patience  # Rounds that rounding brings to a halt must end too.

    def _subtract(self, rows: Ints, changes: Floats, are_free: Bools) -> None:
        """Update the residual for changes in the coefficients of some rows.

        A variable that has reached a bound seldom moves again, so its row is not kept.
        """
        self._variables.residual[:] -= self._cache.product(rows, changes, are_free)[self._row_of]

    def _start(self, is_single: bool) -> None:
        """Turn to a precision, and compute the residual afresh."""
        job, variables, self._is_single = self._job, self._variables, is_single
        vars(self).pop("_cache", None)  # First, or two would be held at once.
        items = job.single if job.single is not None and is_single else job.items
        items = items if len(items) == len(self._rows) else items[self._rows]
        self._cache = RowCache(job.kernel, items, self._cache_bytes, job.workers)
        variables.residual[:] = self._targets
        sums: Any = np.bincount(self._row_of, variables.beta)
        if len(rows := np.flatnonzero(sums)):
            are_free = np.bincount(self._row_of, variables.are_free()) > 0
            self._subtract(rows, sums[rows], are_free[rows])

    def _is_unbounded(self) -> bool:
        """Return whether the two sides lie too close together for a hard margin.

        Any feasible α picks a point in each side's convex hull; they lie 2‖w‖ / Σα apart.
        """
        beta, residual = self._variables[:2]
        total, squared_norm = np.abs(beta).sum(), beta @ (self._targets - residual)
        squared_radius = 1 if self._job.kernel.name == "rbf" else self._sensitivities.max()
        return bool(total > 0 and squared_norm <= (SMALLEST_MARGIN * total) ** 2 * squared_radius)
