"""Minimise the LMNN objective by L-BFGS on a working set of impostors.

Scans cost far more than steps, so each round takes several steps on the last scan's working set.
The next scan gives the true objective, which shows how far a working set can be trusted.
Wide problems of few rows begin without either: each step measures all pairs.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._progress import Advance
from marginlearn.compute._scatter import leading_axes
from marginlearn.mahalanobis._lbfgs import LBFGS, LossAndGradient, Solution
from marginlearn.mahalanobis._lmnn.dense import AllPairs, suits_all_pairs
from marginlearn.mahalanobis._lmnn.impostors import Scan, scan_impostors
from marginlearn.mahalanobis._lmnn.objective import Problem

# Impostors are gathered within this many times each anchor's squared radius.
_SLACK = 1.25
_WIDEST_SLACK = 4.0
_ROUND_STEPS = 12
# The map moves most in its first steps, and a sample of the anchors steers those well enough.
_SMALLEST_SAMPLE = 500
_SAMPLE_ROUNDS = 8
_SAMPLE_STEPS = 4
# Progress is measured over this many steps at least, or this many rounds.
_PATIENCE = 5
# Below this loss an anchor the classes are well apart, and the tolerance stops shrinking with it.
# Problems of fewer rows than _SMALL_PROBLEM are cheap, so they are held to a lower floor.
_SMALL_LOSS = 1e-2
_SMALL_PROBLEM = 2000
# The best map has a low rank. Outputs that together hold this share of the pull term have faded.
_FADED = 1e-3
_SPARE_OUTPUTS = 16


@dataclass(frozen=True)
class _Round:
    L: Floats
    promised: float  # the gain on the working set
    objective: float  # on the working set
    settled: bool


@dataclass
class Solver:
    """The solver for one pass of LMNN."""

    problem: Problem
    max_iter: int
    tol: float
    random: np.random.RandomState
    advance: Advance

    def __post_init__(self) -> None:
        self._uniforms = self.random.uniform(size=len(self.problem.points))
        self._lbfgs = LBFGS()
        self._gains: list[float] = []
        self.losses: list[float] = []  # a row, on the working set of each step

    @property
    def _n_steps(self) -> int:
        return len(self._gains)

    def warm_up(self, L: Floats) -> Floats:
        """Improve a rough start on growing samples of the anchors."""
        if suits_all_pairs(self.problem, L):
            return L
        anchors = self.problem.anchors
        for size in _sample_sizes(len(anchors)):
            sample = self.random.choice(anchors, size, replace=False)
            # A full scan at a badly scaled map can meet n² impostors, so the map calms down first.
            for _ in range(_SAMPLE_ROUNDS):
                if self._n_steps == self.max_iter:
                    return L
                scan = self._scan(L, sample, self._first_slack(L))
                outcome = self._descend(scan, _SAMPLE_STEPS)
                L = outcome.L
                if outcome.promised <= scan.objective / 2:
                    break
        return L

    def solve(self, L: Floats) -> Solution:
        """Return the best map that a full scan has seen, which is never worse than ``L``."""
        solution = (
            self._solve_on_all_pairs(L)
            if suits_all_pairs(self.problem, L)
            else self._solve_on_working_sets(L)
        )
        dropped = np.zeros((len(L) - len(solution.L), *L.shape[1:]))
        return replace(solution, L=np.concatenate([solution.L, dropped]))

    def _solve_on_working_sets(self, L: Floats) -> Solution:
        anchors, slack, round_steps = self.problem.anchors, self._first_slack(L), _ROUND_STEPS
        scan = self._scan(L, anchors, slack)
        best_L, best, idle_rounds, converged = L, scan.objective, 0, False
        while not converged and self._n_steps < self.max_iter:
            before, outcome = scan.objective, self._descend(scan, round_steps)
            if not np.isfinite(outcome.objective):
                break
            scan = self._scan(self._narrowed(outcome.L), anchors, slack)
            negligible = self._negligible(min(best, scan.objective), len(anchors))
            idle_rounds = idle_rounds + 1 if best - scan.objective <= negligible else 0
            if scan.objective < best:
                best_L, best = scan.L, scan.objective
            # What the steps promised but did not gain was lost to impostors outside the set.
            shortfall = outcome.promised - (before - scan.objective)
            # A sampled working set may never agree closely. Then idle rounds mark the end.
            confirmed = outcome.settled and abs(shortfall) <= negligible
            converged = confirmed or idle_rounds == _PATIENCE
            if shortfall <= 0.2 * outcome.promised:
                round_steps *= 2
            elif shortfall > negligible:
                slack = min(slack * _SLACK, _WIDEST_SLACK)
                if shortfall > 0.5 * outcome.promised:
                    round_steps = max(_PATIENCE, round_steps // 2)
        return self._solution(best_L, best, converged)

    def _solve_on_all_pairs(self, L: Floats) -> Solution:
        objective, n_anchors = AllPairs(self.problem).loss_and_gradient, len(self.problem.anchors)
        while suits_all_pairs(self.problem, L):
            most_steps = min(_ROUND_STEPS, self.max_iter - self._n_steps)
            found = self._take_steps(objective, L, n_anchors, most_steps)
            if found.settled or self._n_steps == self.max_iter:
                return self._solution(found.L, found.objective, found.settled)
            L = self._narrowed(found.L)
        return self._solve_on_working_sets(L)

    def _narrowed(self, L: Floats) -> Floats:
        """Drop the outputs of a wide map that have faded, if that makes steps much cheaper."""
        if L.ndim == 1 or not self.problem.is_wide:
            return L
        squares, axes = np.linalg.eigh(L @ L.T)
        n_strong = np.count_nonzero(squares.cumsum() > _FADED * squares.sum())
        # Some weak outputs stay, which can still turn to wherever they would gain.
        n_kept = n_strong + n_strong // 4 + _SPARE_OUTPUTS
        if n_kept > 0.75 * len(L):
            return L
        self._lbfgs = LBFGS()
        return axes[:, ::-1][:, :n_kept].T @ L

    def solve_again(self, solution: Solution, features: Ints) -> Solution:
        """Solve again with only these entries of a diagonal.

        A zero has no gradient, so it stays.
        """
        L = np.zeros_like(solution.L)
        L[features] = solution.L[features]
        self._lbfgs = LBFGS()
        return self.solve(L)

    def solve_narrowed(self, wide: Solution, narrow: Solution) -> Solution:
        """Solve again from the widest outputs of ``wide``; keep ``narrow`` if it is better."""
        embedded, self._lbfgs = self.problem.points @ wide.L.T, LBFGS()
        found = self.solve(leading_axes(embedded, len(narrow.L)) @ wide.L)
        best = min(narrow, found, key=lambda each: each.objective)
        return replace(best, n_steps=wide.n_steps + found.n_steps - narrow.n_steps)

    def _solution(self, L: Floats, objective: float, converged: bool) -> Solution:
        failed = self._lbfgs.has_failed(self.tol)
        return Solution(L, objective, self._n_steps, converged and not failed, failed=failed)

    def _first_slack(self, L: Floats) -> float:
        """Choose the slack of the first scan.

        A low-rank map can turn rows into view from afar; in few dimensions slack is cheap.
        """
        is_low_rank = len(L) < L.shape[-1]
        return float(np.clip(16 ** (2 / len(L)), _SLACK, 3)) if is_low_rank else _SLACK

    def _scan(self, L: Floats, anchors: Ints, slack: float) -> Scan:
        no_step_follows = self._n_steps == self.max_iter
        return scan_impostors(
            self.problem, L, anchors, 1 if no_step_follows else slack, self._uniforms
        )

    def _descend(self, scan: Scan, most_steps: int) -> _Round:
        objective = partial(self.problem.loss_and_gradient, working_set=scan.working_set)
        return self._take_steps(objective, scan.L, len(scan.working_set.anchors), most_steps)

    def _take_steps(
        self, objective: LossAndGradient, L: Floats, n_anchors: int, most_steps: int
    ) -> _Round:
        # A mean, so that the curvature learned on a sample carries over to all anchors.
        def mean_loss(L: Floats) -> tuple[float, Floats]:
            loss, gradient = objective(L)
            return loss / n_anchors, gradient / n_anchors

        points = self._lbfgs.descend(mean_loss, L)
        start = point = next(points)
        settled = most_steps > 0
        for step, after in enumerate(islice(points, most_steps), 1):
            self._gains.append(point.loss - after.loss)
            self.losses.append(after.loss)
            point = after
            self.advance(f"step {self._n_steps}, loss {point.loss:.5g} a row")
            # Steps along hinges gain in fits and starts, so a long run is measured over longer.
            recent = self._gains[-max(_PATIENCE, self._n_steps // 4) :]
            if self._n_steps >= _PATIENCE and sum(recent) <= self._negligible(point.loss, 1):
                break
            if step == most_steps or self._n_steps == self.max_iter:
                settled = False
                break
        promised = (start.loss - point.loss) * n_anchors
        return _Round(point.position, promised, point.loss * n_anchors, settled)

    def _negligible(self, loss: float, n_anchors: int) -> float:
        floor = _SMALL_LOSS * min(1, len(self.problem.points) / _SMALL_PROBLEM)
        return self.tol * max(loss, floor * n_anchors)


def _sample_sizes(n_anchors: int) -> list[int]:
    """List the growing sizes of the warm-up's samples of anchors.

    Each is a quarter of the next, so together they cost a third of a full scan.
    """
    size = n_anchors // 4
    return [*_sample_sizes(size), size] if size >= _SMALLEST_SAMPLE else []
