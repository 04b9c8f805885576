"""L-BFGS that keeps its curvature pairs when the objective is exchanged for a similar one.

SciPy's forgets them between calls, and a working-set method exchanges its objective every few
steps. The line search asks only for the weak Wolfe conditions, which suit hinge losses.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._progress import Advance

LossAndGradient: TypeAlias = Callable[[Floats], tuple[float, Floats]]

_MEMORY = 20
_SUFFICIENT_DECREASE = 1e-4
_CURVATURE = 0.9
_MAX_TRIALS = 30
_PATIENCE = 3
# Steps as shares of the position's norm. A linear map of zero is a stationary point, so no step
# may be long enough to land on it.
_FIRST_STEP = 0.1
_LONGEST_STEP = 0.3


@dataclass(frozen=True)
class Point:
    position: Floats
    loss: float
    gradient: Floats


@dataclass(frozen=True)
class Solution:
    L: Floats
    objective: float
    n_steps: int
    converged: bool
    losses: Sequence[float] = ()  # after each step, for the report


def minimise(
    objective: LossAndGradient, start: Floats, max_iter: int, tol: float, advance: Advance
) -> Solution:
    """Stop when the last quarter of the steps gained less than ``tol`` times the loss."""
    losses: list[float] = []
    for n_steps, point in enumerate(LBFGS().descend(objective, start)):
        losses.append(point.loss)
        advance(f"step {n_steps}, loss {point.loss:.5g}")
        window = max(_PATIENCE, n_steps // 4)
        if n_steps >= window and losses[-1 - window] - point.loss <= tol * abs(point.loss):
            break
        if n_steps == max_iter:
            return Solution(point.position, point.loss, n_steps, False, losses)
    return Solution(point.position, point.loss, n_steps, True, losses)


class LBFGS:
    def __init__(self) -> None:
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)

    def descend(self, objective: LossAndGradient, start: Floats) -> Iterator[Point]:
        """Yield the start and then each step's result, until no step lowers the loss."""
        point = Point(start, *objective(start))
        while True:
            yield point
            found = self._search_line(objective, point)
            if found is None and self._pairs:
                self._pairs.clear()
                found = self._search_line(objective, point)
            if found is None:
                return
            step, change = found.position - point.position, found.gradient - point.gradient
            curvature = float(np.vdot(step, change))
            if curvature > 1e-10 * np.linalg.norm(step) * np.linalg.norm(change):
                self._pairs.append((step, change, curvature))
            point = found

    def _direction(self, point: Point) -> Floats:
        """The two-loop recursion: minus the gradient, times the estimated inverse Hessian."""
        direction = -point.gradient
        if not self._pairs:
            return (
                direction * _FIRST_STEP * np.linalg.norm(point.position) / np.linalg.norm(direction)
            )
        shares = []
        for step, change, curvature in reversed(self._pairs):
            shares.append(np.vdot(step, direction) / curvature)
            direction -= shares[-1] * change
        _, change, curvature = self._pairs[-1]
        direction *= curvature / np.vdot(change, change)
        for step, change, curvature in self._pairs:
            direction += (shares.pop() - np.vdot(change, direction) / curvature) * step
        return direction

    def _search_line(self, objective: LossAndGradient, start: Point) -> Point | None:
        if not np.linalg.norm(start.gradient):
            return None
        direction = self._direction(start)
        slope = np.vdot(start.gradient, direction)
        if not slope < 0:
            return None
        longest = _LONGEST_STEP * np.linalg.norm(start.position) / np.linalg.norm(direction)
        length, too_short, too_long = min(1.0, longest), 0.0, np.inf
        found = None
        for _ in range(_MAX_TRIALS):
            position = start.position + length * direction
            trial = Point(position, *objective(position))
            if trial.loss < start.loss + _SUFFICIENT_DECREASE * length * slope:
                found, too_short = trial, length
                if length == longest or np.vdot(trial.gradient, direction) >= _CURVATURE * slope:
                    break
            else:
                too_long = length
            length = min(2 * length, longest) if too_long == np.inf else (too_short + too_long) / 2
        return found
