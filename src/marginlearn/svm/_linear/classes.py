"""The problems that classes lead to: each against the rest, or all at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import Workers
from marginlearn.svm._linear import crammer_singer
from marginlearn.svm._linear.problem import Problem, Solution
from marginlearn.svm._linear.rows import store_weights
from marginlearn.svm._linear.solver import Solver

# With a pass over the rows shorter than this many nanoseconds, threads only queue for the GIL.
_SHORTEST_SHARED_PASS = 3000
# The ends of the intervals for the scores of the rest, and of the class.
_LOWER, _UPPER = np.array([-np.inf, 1.0]), np.array([-1.0, np.inf])


class Outcome(NamedTuple):
    constant_weight: float
    n_steps: int
    duality_gap: float
    converged: bool


@dataclass(frozen=True)
class ClassFit:
    """The solving step of one classifier's fit.

    It fills ``coef``, which has a row for each class, or with two classes one for the second.
    """

    solver: Solver
    codes: Ints
    costs: Floats  # with the classes' weights
    coef: Floats  # zeros, in Fortran order
    # For a warm start: the weights, and the dual variables' sizes, for each row of ``coef``.
    starts: Floats | None
    alphas: Floats | None
    workers: Workers
    tick: Callable[[], None]

    def one_against_rest(self, rest_costs: Floats, squared: bool) -> list[Outcome]:
        """Solve a problem for each row of ``coef``, in which the other rows have ``rest_costs``."""
        X, n_problems = self.solver.X, len(self.coef)
        solver = self.solver.prepared(n_problems)

        def solve(number: int) -> Outcome:
            is_positive = self.codes == number + (n_problems == 1)
            costs = np.where(is_positive, self.costs, rest_costs)
            problem = Problem(_LOWER.take(is_positive), _UPPER.take(is_positive), costs, squared)
            w = np.zeros(X.size) if self.starts is None else self.starts[number]
            if self.alphas is None:
                beta = np.zeros(len(costs))
            else:
                sizes = self.alphas[number] if squared else np.minimum(self.alphas[number], costs)
                beta = np.where(is_positive, sizes, -sizes)
            solver.solve(problem, solution := Solution(w, beta), self.tick)
            return self._store(number, w, beta, solution)

        if len(self.codes) * solver.X.row_time < _SHORTEST_SHARED_PASS:
            return [solve(number) for number in range(n_problems)]
        return self.workers.map(solve, range(n_problems))

    def all_at_once(self) -> list[Outcome]:
        """Solve Crammer and Singer's problem, whose steps and gap all classes share."""
        n_classes, costs, own = len(self.coef), self.costs, (np.arange(len(self.codes)), self.codes)
        beta = np.zeros((len(costs), n_classes))
        if self.alphas is not None:
            beta -= self.alphas.T
            beta[own] = 0
            beta *= (costs / np.maximum(-beta.sum(axis=1), costs))[:, None]
            beta[own] = np.minimum(-beta.sum(axis=1), costs)
        solution = Solution(np.zeros((n_classes, self.solver.X.size)), beta)
        crammer_singer.minimise(self.solver, self.codes, costs, solution, self.workers, self.tick)
        return [self._store(code, w, beta[:, code], solution) for code, w in enumerate(solution.w)]

    def _store(self, number: int, w: Floats, beta: Floats, solution: Solution) -> Outcome:
        store_weights(w, self.solver.sources, self.coef.T, number)
        if self.alphas is not None:
            self.alphas[number] = np.abs(beta)
        return Outcome(w[-1], solution.n_steps, solution.duality_gap, solution.converged)
