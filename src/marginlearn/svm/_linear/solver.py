"""Choose among the solvers, from the numbers of rows, columns and non-zeros."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from marginlearn._base.arrays import Floats, Ints
from marginlearn.svm._linear import coordinates, lasso, newton
from marginlearn.svm._linear.problem import Problem, Solution
from marginlearn.svm._linear.rows import Rows
from marginlearn.svm._linear.span import Span, find_span

# Newton's method goes first if it should take no longer than this many nanoseconds,
_BRIEF = 1.5e5
# or than so many sweeps of coordinate descent. That needs few where ``C‖x‖²`` is small.
_SWEEPS, _HINGE_SWEEPS, _EASY_SWEEPS = 15, 30, 7
_EASY_CURVATURE = 1.5
_FEWEST_STEPS = 10  # With fewer allowed, none can be spared for a trial.


@dataclass(frozen=True)
class Solver:
    """The data and settings that the problems of one fit share, and the choice of their solver."""

    X: Rows
    sources: Ints  # the caller's column for each feature of ``X``
    norms: Floats  # squared
    is_l1: bool
    tol: float
    max_iter: int
    seed: int
    span: Span | None = None  # of the rows for which ``X`` stands

    def prepared(self, n_problems: int) -> "Solver":
        """Return the quickest solver for so many problems."""
        span = None if self.is_l1 else find_span(self.X, n_problems)
        return self if span is None else replace(self, X=span.rows, span=span)

    def solve(self, problem: Problem, solution: Solution, tick: Callable[[], None]) -> None:
        """Improve ``solution`` in place. ``tick`` is called every so often."""
        if self.span is None:
            self._minimise(problem, solution, tick)
            return
        w, solution.w = solution.w, self.span.coordinates(solution.w)
        self._minimise(problem, solution, tick)
        self.span.write_weights(solution.w, w)
        solution.w = w

    def _minimise(self, problem: Problem, solution: Solution, tick: Callable[[], None]) -> None:
        X, tol, max_iter = self.X, self.tol, self.max_iter
        if self.is_l1:
            lasso.minimise(X, problem, solution, tol, max_iter, tick)
            return
        if self._descends_first(problem, solution):
            # The hinge's gap falls only as fast as the error in w, not as fast as its square.
            gap = tol / (100 if problem.squared else 10)
            coordinates.descend(X, self.norms, problem, solution, gap, max_iter, self.seed, tick)
        if not solution.converged:
            newton.minimise(X, problem, solution, tol / 100, max_iter, tick)

    def _descends_first(self, problem: Problem, start: Solution) -> bool:
        """Return whether to try coordinate descent: not if Newton's method is quick anyway."""
        n, squared = len(self.norms), problem.squared
        newton_time = self._newton_times[squared]
        if newton_time < _BRIEF or self.max_iter < _FEWEST_STEPS:
            return False
        is_easy = problem.costs.dot(self.norms) < _EASY_CURVATURE * n / (1 + squared)
        n_sweeps = _EASY_SWEEPS if is_easy else _SWEEPS if squared else _HINGE_SWEEPS
        if newton_time < n_sweeps * n * coordinates.visit_time(self.X):
            return False
        # Coordinate descent has no use for weights that come without their dual variables.
        return bool(start.beta.any() or not start.w.any())

    @cached_property
    def _newton_times(self) -> tuple[float, float]:
        """The expected times of Newton's method, for the hinge and for a squared loss.

        The hinge leaves at most one row free for each feature.
        """
        X, half = self.X, len(self.norms) // 2
        return newton.expected_time(X, min(half, X.size), False), newton.expected_time(
            X, half, True
        )
