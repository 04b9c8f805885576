"""L-BFGS that keeps its curvature pairs when the objective is exchanged for a similar one.

SciPy's forgets them between calls, and a working-set method exchanges its objective every few
steps. The line search asks only for the weak Wolfe conditions, which suit hinge losses.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.linalg.blas import get_blas_funcs
from sklearn.exceptions import ConvergenceWarning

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
# Rounding can hide a gain of this share of the loss, which may be summed from float32 terms.
_ROUNDING = 1e-5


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
    failed: bool = False  # whether a failed line search or a NaN ended it


def minimise(
    objective: LossAndGradient,
    start: Floats,
    max_iter: int,
    tol: float,
    advance: Advance,
    noise: float = 0.0,
) -> Solution:
    """Minimise the objective by L-BFGS.

    It stops when the last quarter of the steps gained less than ``tol`` times the loss.

    ``noise`` is how far rounding can move the loss, however small that is.
    """
    losses: list[float] = []
    lbfgs = LBFGS()
    for n_steps, point in enumerate(lbfgs.descend(objective, start)):
        losses.append(point.loss)
        advance(f"step {n_steps}, loss {point.loss:.5g}")
        window = max(_PATIENCE, n_steps // 4)
        if n_steps >= window and losses[-1 - window] - point.loss <= tol * abs(point.loss):
            break
        if n_steps == max_iter:
            return Solution(point.position, point.loss, n_steps, False, losses)
    failed = lbfgs.has_failed(tol, noise)
    return Solution(point.position, point.loss, n_steps, not failed, losses, failed)


def warn_of_failure(learner: str, stacklevel: int) -> None:
    warnings.warn(
        f"{learner} did not converge: the loss became NaN, or no step lowered it as its gradient "
        "promised; scale the data, or use less extreme settings.",
        ConvergenceWarning,
        stacklevel + 1,
    )


class LBFGS:
    def __init__(self) -> None:
        self._pairs: deque[tuple[Floats, Floats, float]] = deque(maxlen=_MEMORY)
        self._missed_gain = 0.0  # what the gradient promised and the last line search did not find
        self._loss_size = 0.0

    def has_failed(self, tol: float, noise: float = 0.0) -> bool:
        """Return whether the last descent ended at a NaN, or short of a gain above ``tol``.

        A line search also ends at an optimum or a kink, but there the slope turns upward at once.
        """
        return not self._missed_gain <= max(tol, _ROUNDING) * self._loss_size + noise

    def descend(self, objective: LossAndGradient, start: Floats) -> Iterator[Point]:
        """Yield the start and then each step's result, until no step lowers the loss."""
        point = Point(start, *objective(start))
        first_loss = point.loss
        while True:
            # A loss that falls to zero keeps the rounding of the terms that it began with.
            self._loss_size = abs(point.loss) + _ROUNDING * abs(first_loss)
            self._missed_gain = 0.0 if np.isfinite(point.loss) else np.nan
            yield point
            if not np.isfinite(point.loss):
                return
            found = self._search_line(objective, point)
            if found is None and self._pairs:
                self._pairs.clear()
                found = self._search_line(objective, point)
            if found is None:
                return
            step, change = found.position - point.position, found.gradient - point.gradient
            curvature = float(np.vdot(step, change))
            if curvature > 1e-10 * np.linalg.norm(step) * np.linalg.norm(change):
                self._pairs.append((step.ravel(), change.ravel(), curvature))
            point = found

    def _direction(self, point: Point) -> Floats:
        """Compute the search direction by the two-loop recursion.

        It is minus the gradient, times the estimated inverse Hessian.
        """
        direction = -point.gradient
        if not self._pairs:
            return (
                direction * _FIRST_STEP * np.linalg.norm(point.position) / np.linalg.norm(direction)
            )
        # In place, since a wide map's pairs fill hundreds of megabytes.
        flat, shares, axpy = direction.ravel(), [], get_blas_funcs("axpy", [direction])
        for step, change, curvature in reversed(self._pairs):
            shares.append(step @ flat / curvature)
            flat = axpy(change, flat, a=-shares[-1])
        _, change, curvature = self._pairs[-1]
        flat *= curvature / (change @ change)
        for step, change, curvature in self._pairs:
            flat = axpy(step, flat, a=shares.pop() - change @ flat / curvature)
        return flat.reshape(direction.shape)

    def _search_line(self, objective: LossAndGradient, start: Point) -> Point | None:
        self._missed_gain = 0.0
        if not np.linalg.norm(start.gradient):
            return None
        direction = self._direction(start)
        slope = np.vdot(start.gradient, direction)
        if not slope < 0:
            self._missed_gain = np.inf
            return None
        longest = _LONGEST_STEP * np.linalg.norm(start.position) / np.linalg.norm(direction)
        length, too_short, too_long = min(1.0, longest), 0.0, np.inf
        found = None
        for _ in range(_MAX_TRIALS):
            position = start.position + length * direction
            trial = Point(position, *objective(position))
            is_steep = not np.vdot(trial.gradient, direction) >= _CURVATURE * slope
            if trial.loss < start.loss + _SUFFICIENT_DECREASE * length * slope:
                found, too_short = trial, length
                if length == longest or not is_steep:
                    break
            else:
                too_long = length
                if is_steep and np.isfinite(trial.loss):
                    self._missed_gain = max(self._missed_gain, -slope * length)
            length = min(2 * length, longest) if too_long == np.inf else (too_short + too_long) / 2
        if not np.isfinite(trial.loss):
            self._missed_gain = np.inf
        return found
