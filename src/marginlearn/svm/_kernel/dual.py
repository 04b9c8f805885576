"""The two-class SVM's dual, in the signed variables ``βᵢ = yᵢαᵢ``::

    maximise  yᵀβ − ½ βᵀKβ   subject to   Σ βᵢ = 0  and  0 ≤ yᵢβᵢ ≤ Cᵢ

Its gradient is the *residual* ``y − Kβ``. At the optimum, an intercept ``b`` lies above the
residual of every variable that can rise, and below that of every one that can fall.

Each round takes the worst violators as a working set, solves that small problem, and brings every
residual up to date with the kernel rows of the variables that moved.
"""

from dataclasses import dataclass

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items
from marginlearn.compute._threads import Workers
from marginlearn.svm._kernel.cache import RowCache
from marginlearn.svm._kernel.newton import minimise_free
from marginlearn.svm._kernel.rounds import run_gaussian_rounds
from marginlearn.svm._kernel.smo import (
    ROUND_REDUCTION,
    STEPS_PER_MEMBER,
    Variables,
    choose_working_set,
    minimise_pairs,
    survey,
)

# A hard margin below this share of the data's radius is lost in float64's rounding: it is none.
THINNEST_MARGIN = 1e-6

_WHOLE_PROBLEM = 300


@dataclass(frozen=True)
class Solution:
    beta: Floats
    intercept: float
    squared_norm: float  # ‖w‖²
    duality_gap: float
    n_steps: int
    status: str  # "converged", "max_iter", "ill-conditioned" or "not separable"


@dataclass(frozen=True)
class Settings:
    tol: float
    max_iter: int  # -1 for no limit
    cache_bytes: float
    try_float32: bool


class DualSolver:
    """It keeps its cache and its last solution, so a rising series of costs is cheap."""

    def __init__(
        self, kernel: Kernel, items: Items, signs: Floats, settings: Settings, workers: Workers
    ) -> None:
        self._kernel, self._items, self._signs = kernel, items, signs
        self._settings, self._workers = settings, workers
        self._beta, self._residual = np.zeros(len(signs)), signs.copy()
        norm = float(items.norms.max())
        self._sensitivity = kernel.sensitivity(norm)
        if not np.isfinite(self._sensitivity):
            raise InputError(
                "The kernel's values overflow; scale the data, as StandardScaler does."
            )
        self._is_single = settings.try_float32 and kernel.suits_float32(norm)
        self._cache = self._new_cache()

    def solve(self, costs: Floats) -> Solution:
        n, tol, is_hard = len(costs), self._settings.tol, bool(np.isinf(costs[0]))
        bounds = self._signs * costs
        variables = Variables(
            self._beta, self._residual, np.minimum(bounds, 0), np.maximum(bounds, 0)
        )
        most_steps = (
            self._settings.max_iter if self._settings.max_iter >= 0 else max(10**7, 100 * n)
        )
        n_new = min(max(n // 12, 64), 512)
        size, members = (n, np.arange(n)) if n <= _WHOLE_PROBLEM else (2 * n_new, np.arange(0))
        n_steps, n_rounds, status = 0, 0, ""
        if self._suits_compiled_rounds(size):
            items, gamma = self._cache.items, self._kernel.gamma
            points = items.data, np.ascontiguousarray(items.data.T), items.norms
            members, n_steps = run_gaussian_rounds(
                variables, self._cache.shelf, *points, gamma, n_new, 16 + 3 * n // size, tol
            )
        while not status:
            violation, intercept = survey(variables)
            # What rounding in the kernel's values may have done to a residual.
            noise = self._sensitivity * np.sqrt(self._beta @ self._beta)
            if self._is_single and noise * 2.0**-23 > tol / 4:
                self._use_float64()
            elif violation <= tol:
                status = "converged"
            elif is_hard and self._hulls_touch():
                status = "not separable"
            elif n_steps >= most_steps:
                status = "max_iter" if self._settings.max_iter >= 0 else "ill-conditioned"
            elif not violation > noise * 2.0**-53 and not is_hard:
                status = "ill-conditioned"
            else:
                # Many rounds mean that more variables depend on each other than the set holds.
                n_rounds += 1
                if n_rounds > 8 + 2 * n / size:
                    size, n_rounds = min(2 * size, n), 0
                size = min(size, self._cache.largest_working_set)
                if len(members) < n or size < n:
                    members = choose_working_set(
                        variables, intercept, members, min(n_new, size // 2), size
                    )
                goal = tol if len(members) == n else max(0.9 * tol, ROUND_REDUCTION * violation)
                n_steps += self._improve(variables, members, goal, most_steps - n_steps)
        return self._solution(costs, intercept, n_steps, status)

    def _suits_compiled_rounds(self, size: int) -> bool:
        n, is_dense = len(self._signs), isinstance(self._items.data, np.ndarray)
        is_gaussian = self._is_single and self._kernel.name == "rbf" and self._items.has_coordinates
        fits = size < n and self._cache.fills_in_order
        return is_dense and is_gaussian and fits and self._settings.max_iter < 0

    def _improve(self, variables: Variables, members: Ints, goal: float, most_steps: int) -> int:
        cache, patience = self._cache, STEPS_PER_MEMBER * max(len(members), 16)
        slots, block = cache.working_block(members)
        beta, residual, n_steps = minimise_pairs(
            variables, members, cache.rows, slots, block, goal, min(patience, most_steps)
        )
        if not self._items.has_coordinates:
            # Only its values tell how large a given kernel is.
            diagonal = np.where(slots < 0, block.diagonal(), cache.rows[slots, members])
            self._sensitivity = max(self._sensitivity, np.abs(diagonal).max())
        lower, upper = variables.lower[members], variables.upper[members]
        if n_steps == patience and not self._is_single:
            free = np.flatnonzero((lower < beta) & (beta < upper))
            if len(free) > 2:
                items = cache.items[members[free]]
                beta[free] = minimise_free(
                    self._kernel.block(items, items),
                    beta[free],
                    residual[free],
                    lower[free],
                    upper[free],
                )
        # A variable that has reached a bound seldom moves again.
        is_free = (lower < beta) & (beta < upper)
        cache.subtract(self._residual, members, beta - self._beta[members], keep=is_free)
        self._beta[members] = beta
        if n_steps == patience and self._is_single:
            self._use_float64()
        return max(n_steps, 1)

    def _hulls_touch(self) -> bool:
        """Any feasible α picks a point in each class's convex hull; they lie 2‖w‖ / Σα apart."""
        total, squared_norm = self._beta @ self._signs, self._beta @ (self._signs - self._residual)
        squared_radius = 1 if self._kernel.name == "rbf" else self._sensitivity
        return bool(total > 0 and squared_norm <= (THINNEST_MARGIN * total) ** 2 * squared_radius)

    def _use_float64(self) -> None:
        self._is_single = False
        del self._cache  # First, or both would be held at once.
        self._cache = self._new_cache()
        self._residual[:] = self._signs
        support = np.flatnonzero(self._beta)
        self._cache.subtract(
            self._residual, support, self._beta[support], np.zeros(len(support), bool)
        )

    def _new_cache(self) -> RowCache:
        dtype = np.float32 if self._is_single else np.float64
        return RowCache(self._kernel, self._items, dtype, self._settings.cache_bytes, self._workers)

    def _solution(self, costs: Floats, intercept: float, n_steps: int, status: str) -> Solution:
        squared_norm = float(self._beta @ (self._signs - self._residual))
        dual = self._beta @ self._signs - squared_norm / 2
        shortfalls = np.maximum(self._signs * (self._residual - intercept), 0)
        if np.isinf(costs[0]):
            # Scaled up until the smallest functional margin is 1, the solution is feasible.
            smallest = 1 - shortfalls.max()
            primal = squared_norm / 2 / smallest**2 if smallest > 0 else np.inf
        else:
            primal = squared_norm / 2 + costs @ shortfalls
        gap = max(0.0, float(1 - dual / primal)) if primal > 0 else np.nan
        return Solution(self._beta.copy(), intercept, squared_norm, gap, n_steps, status)
