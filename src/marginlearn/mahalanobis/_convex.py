"""One solver for the problems that are convex in ``M``: LMNN's, and the general formulation's.

    minimise  ½ Σ curvature · (M − centre)²  +  ⟨slope, M⟩  +  Σₖ costₖ · [cₖ(M)]₊   over M ⪰ 0

Each ``cₖ`` is a signed sum of squared distances, plus an offset. An infinite cost is a hard
constraint. The method of multipliers rounds off the hinges and the cone's edge, and Newton's
method with conjugate gradients minimises what results. Only the few constraints in the rounded
part of their hinge enter its Hessian, which is never formed.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from scipy.sparse.linalg import LinearOperator, cg

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn.compute._progress import Advance
from marginlearn.compute._threads import row_blocks
from marginlearn.mahalanobis._cone import Spectrum, outer
from marginlearn.mahalanobis._differences import Differences
from marginlearn.mahalanobis._lbfgs import Solution

# Hard constraints are tightened by this share, so that they hold before the limit is reached.
_TIGHTENING = 1e-6
# They are given up on once they are shown to need mean squared distances of this many offsets.
_OUT_OF_REACH = 1e8
_STIFFENING = 4.0
_ROUND_STEPS = 30
_MOST_ROUNDS = 80
_CG_STEPS = 100
_CG_TOL = 0.05


@dataclass(frozen=True)
class Program:
    """One instance of the convex problem.

    The differences should be roughly white, and the offsets about 1 in size.
    """

    differences: Differences
    signs: Any  # sparse, (n_constraints, n_pairs)
    offsets: Floats
    costs: Floats
    curvature: Floats
    centre: Floats
    slope: Floats

    @cached_property
    def is_hard(self) -> bool:
        return bool(np.isinf(self.costs).any())

    def regulariser(self, M: Floats) -> float:
        return float(np.sum(self.curvature * (M - self.centre) ** 2 / 2 + self.slope * M))

    def excesses(self, M: Floats) -> Floats:
        return self.signs @ self.differences.squared(M) + self.offsets

    def scatter(self, multipliers: Floats) -> Floats:
        return self.differences.scatter(multipliers @ self.signs, self.slope.ndim == 1)


def solve(
    program: Program, M: Floats, max_iter: int, tol: float, advance: Advance, least: float = 0.0
) -> Solution:
    """Minimise from ``M`` until the duality gap is ``tol`` times the objective or ``least``."""
    weights = np.ones(len(program.costs)) if program.is_hard else program.costs
    size = program.regulariser(M) + np.vdot(program.curvature * M, M)
    stiffness = weights * min(size / weights.sum() or 1, np.inf if program.is_hard else 1)
    multipliers, cone_multiplier, n_steps = np.zeros_like(weights), np.zeros_like(M), 0
    damping, losses = 1e-2, []
    for number in range(_MOST_ROUNDS):
        # If hard constraints keep failing, only accurate multipliers can prove that they must.
        accuracy = 0.5 * 0.2 ** np.clip(number - 5, 0, 12) if program.is_hard else 0.5
        lagrangian = _Lagrangian(program, multipliers, cone_multiplier, stiffness, M, damping)
        for step, point in enumerate(lagrangian.descend(M), 1):
            n_steps += 1
            L, objective, gap, is_feasible = lagrangian.assess(point)
            losses.append(objective)
            advance(f"step {n_steps}, objective {objective:.5g}, gap {gap:.2g}")
            wanted = tol * max(objective, least)
            unsolved = lagrangian.residual(point)
            if is_feasible and gap + unsolved <= wanted:
                return Solution(L, objective, n_steps, True, losses)
            is_solved = unsolved <= max(accuracy * gap, wanted / 2)
            if is_solved or step == _ROUND_STEPS or n_steps == max_iter:
                break
        M, multipliers, damping = point.M, point.multipliers, lagrangian.damping
        cone_multiplier = point.spectrum.positive_part * lagrangian.balance
        if program.is_hard and _proves_infeasible(program, multipliers):
            raise InputError(
                "No metric meets all of these hard constraints; give a finite slack_cost, "
                "so that some may be broken."
            )
        if n_steps == max_iter:
            break
        stiffness = stiffness * (_STIFFENING if is_solved else 1)
    if not is_feasible:
        raise InputError(
            f"No metric that meets all of these hard constraints was found in {n_steps} steps; "
            "give a finite slack_cost, or raise max_iter."
        )
    return Solution(L, objective, n_steps, False, losses)


def _proves_infeasible(program: Program, multipliers: Floats) -> bool:
    """Return whether the multipliers prove that the hard constraints cannot be met.

    Any feasible ``M`` has ``⟨scatter, M⟩ ≤ −multipliers · offsets``, which bounds its trace.
    """
    lowest = Spectrum.of(program.scatter(multipliers)).values.min()
    return bool(multipliers @ program.offsets > _OUT_OF_REACH * max(-lowest, 0))


@dataclass(frozen=True)
class _Point:
    M: Floats
    excesses: Floats
    multipliers: Floats
    spectrum: Spectrum  # its positive part is the cone's next multiplier, and the rest a valid M
    gradient: Floats


class _Lagrangian:
    """The augmented Lagrangian of one round, at fixed multipliers."""

    def __init__(
        self,
        program: Program,
        multipliers: Floats,
        cone_multiplier: Floats,
        stiffness: Floats,
        M: Floats,
        damping: float,
    ) -> None:
        self._program, self._multipliers, self._stiffness = program, multipliers, stiffness
        self.damping = damping
        self._tightening = _TIGHTENING * program.is_hard * np.abs(program.offsets)
        # The cone is the same in any units. In these, it is about as stiff as the other terms.
        _, hessian = self._hinge_hessian(self._next_multipliers(program.excesses(M)))
        scales = hessian + program.curvature + np.abs(program.slope) * len(M) + stiffness.mean()
        self._units = (scales if M.ndim == 1 else np.diag(scales)) ** 0.25
        self.balance = outer(self._units, M.ndim)
        self._cone_multiplier = cone_multiplier / self.balance

    def descend(self, M: Floats) -> Iterator[_Point]:
        point = self._at(M)
        while True:
            direction = self._newton_direction(point)
            length = self._search_line(point, direction)
            self.damping = float(
                np.clip(
                    self.damping * (4 if length < 0.3 else 0.25 if length > 0.8 else 1), 1e-10, 1e3
                )
            )
            point = self._at(point.M + length * direction)
            yield point

    def assess(self, point: _Point) -> tuple[Floats, float, float, bool]:
        """Return the nearby valid map, its objective and gap, and whether it is feasible."""
        program, L = self._program, point.spectrum.negative_factor / self._units
        M = L * L if L.ndim == 1 else L.T @ L
        hinges, objective = np.maximum(program.excesses(M), 0), program.regulariser(M)
        gap = objective - program.regulariser(point.M) - float(point.multipliers @ point.excesses)
        gap += np.vdot(point.spectrum.positive_part * self.balance, point.M)
        if program.is_hard:
            return L, objective, abs(gap + 2 * float(point.multipliers @ hinges)), not hinges.any()
        penalty = float(program.costs @ hinges)
        return L, objective + penalty, abs(gap + penalty), True

    def residual(self, point: _Point) -> float:
        """Return how much the gap may be understated because the gradient is not yet zero."""
        gradient, M = point.gradient / self.balance, point.M * self.balance
        return float(np.linalg.norm(gradient) * np.linalg.norm(M))

    def _next_multipliers(self, excesses: Floats) -> Floats:
        moved = self._multipliers + self._stiffness * (excesses + self._tightening)
        return np.clip(moved, 0, self._program.costs)

    def _smooth_gradient(self, M: Floats) -> tuple[Spectrum, Floats]:
        """Return the spectrum, and the gradient of the regulariser and the cone's term."""
        program, spectrum = self._program, Spectrum.of(self._cone_multiplier - self.balance * M)
        gradient = program.curvature * (M - program.centre) + program.slope
        return spectrum, gradient - self.balance * spectrum.positive_part

    def _at(self, M: Floats) -> _Point:
        excesses = self._program.excesses(M)
        multipliers, (spectrum, gradient) = (
            self._next_multipliers(excesses),
            self._smooth_gradient(M),
        )
        return _Point(
            M, excesses, multipliers, spectrum, gradient + self._program.scatter(multipliers)
        )

    def _hinge_hessian(self, multipliers: Floats) -> tuple[Any, Floats]:
        """Return a function that multiplies by the hinges' Hessian, and its rough diagonal."""
        program, diagonal = self._program, self._program.slope.ndim == 1
        rounded = np.flatnonzero((multipliers > 0) & (multipliers < program.costs))
        signs, stiffness = program.signs[rounded], self._stiffness[rounded]
        involved = np.unique(signs.indices)
        signs, differences = signs[:, involved], program.differences[involved]
        transposed, weights = signs.T, stiffness @ abs(signs)
        entries = np.zeros_like(program.slope)
        for block in row_blocks(len(differences), 4096):
            squares = np.square(np.subtract(*differences.points[differences.pairs[block].T]))
            entries += (
                weights[block] @ squares**2 if diagonal else squares.T * weights[block] @ squares
            )

        def multiply(V: Floats) -> Floats:
            changes = stiffness * (signs @ differences.squared(V))
            return differences.scatter(transposed @ changes, diagonal)

        return multiply, entries

    def _newton_direction(self, point: _Point) -> Floats:
        hinges, entries = self._hinge_hessian(point.multipliers)
        balance, spectrum, shape = self.balance, point.spectrum, point.M.shape
        plain = self._program.curvature + self.damping * balance**2
        units = (entries + plain + balance**2 * spectrum.derivative_diagonal) ** -0.5

        def multiply(flat: Floats) -> Floats:
            V = flat.reshape(shape) * units
            return (
                (hinges(V) + plain * V + balance * spectrum.derivative(balance * V)) * units
            ).ravel()

        hessian = LinearOperator((units.size, units.size), multiply, dtype=np.float64)
        found, _ = cg(hessian, -(point.gradient * units).ravel(), rtol=_CG_TOL, maxiter=_CG_STEPS)
        direction = found.reshape(shape) * units
        return (direction + direction.T) / 2

    def _search_line(self, point: _Point, direction: Floats) -> float:
        changes = self._program.signs @ self._program.differences.squared(direction)

        def slope(length: float) -> float:
            _, gradient = self._smooth_gradient(point.M + length * direction)
            multipliers = self._next_multipliers(point.excesses + length * changes)
            return float(np.vdot(gradient, direction) + multipliers @ changes)

        if not slope(0) < 0:
            return 0.0
        return 1.0 if slope(1) <= 0 else scipy.optimize.brentq(slope, 0, 1, xtol=1e-14, rtol=0.02)
