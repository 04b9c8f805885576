"""The one dual problem of which every kernel SVM is a case, in signed variables ``βᵢ = ±αᵢ``::

    maximise  pᵀβ − ½ βᵀKβ   subject to   0 ≤ ±βᵢ ≤ Cᵢ  and  a fixed  Σ βᵢ

A problem has a positive and a negative side, and ``pᵢ = yᵢ ± reward``:

========= ================================ ====== ======= =============================
          sides                            y      reward  Σ α on each side
========= ================================ ====== ======= =============================
C-SVC     two classes                      0      1       equal
ν-SVC     two classes                      0      0       ν/2 of all the weight
ε-SVR     every row on both                target −ε      equal
ν-SVR     every row on both                target 0       Cν/2 of all the rows' weight
one-class every row on the positive one    0      0       ν of all the weight
========= ================================ ====== ======= =============================

The gradient is the *residual* ``p − Kβ``. Variables whose sum is fixed form a *group*: the ν
problems have one for each side, and the others a single one. At the optimum, a group's intercept
lies above the residual of each variable that can rise, and below that of each that can fall.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import as_written

UNSOLVED, CONVERGED, MAX_ITER, ILL_CONDITIONED, UNBOUNDED = range(5)


class Problems(NamedTuple):
    """The dual problems of one fit, one for each class pair.

    Regression and one class make a single pair.
    """

    rows: Ints  # each variable's row among the items, class by class
    starts: Ints  # (n_classes + 1,): where each class's variables start
    pairs: Ints  # (n_problems, 2): the positive class and the negative one
    targets: Floats  # y
    costs: Floats
    reward: float
    share: float  # Σ α on each side, over Σ C on both; 0 where it is not fixed
    twins: int  # variables for each row: 2 in regression, and else 1
    # (n_classes - 1, n_variables), as in LIBSVM: each variable's β against the other classes in
    # their order. Solving starts from these and overwrites them.
    coefficients: Floats

    @classmethod
    def between(
        cls,
        members: Sequence[Ints],
        costs: Floats,
        *,
        targets: Floats | None = None,
        reward: float = 0.0,
        share: float = 0.0,
    ) -> Self:
        """Build a problem for each class pair.

        ``members`` are each class's rows, by which ``costs`` and ``targets`` are looked up.
        """
        rows, starts = np.concatenate(members), np.array([0, *map(len, members)]).cumsum()
        return cls(
            rows,
            starts,
            class_pairs(len(members)),
            np.zeros(len(rows)) if targets is None else targets[rows],
            costs[rows],
            float(reward),
            float(share),
            1 if targets is None else 2,
            np.zeros((len(members) - 1, len(rows))),
        )

    def sizes(self) -> Ints:
        """Return each problem's number of rows."""
        counts = self.starts[1:] - self.starts[:-1]
        return (counts[self.pairs[:, 0]] + counts[self.pairs[:, 1]]) // self.twins


class Variables(NamedTuple):
    """The variables of one problem, or of its working set."""

    beta: Floats
    residual: Floats
    lower: Floats
    upper: Floats
    split: int  # where the second group starts; the number of variables if there is none

    def take(self, some: Ints) -> Self:
        """Return a copy of some variables, which must be in order."""
        split = int(some.searchsorted(self.split)) or len(some)
        return type(self)(
            self.beta[some], self.residual[some], self.lower[some], self.upper[some], split
        )

    def are_free(self) -> Bools:
        return (self.lower < self.beta) & (self.beta < self.upper)


class Outcomes(NamedTuple):
    """The solver's results, with an entry for each problem."""

    statuses: Ints
    n_steps: Ints
    intercepts: Floats  # (n_problems, 2): of the positive side and the negative one
    squared_norms: Floats  # ‖w‖² = βᵀKβ
    duals: Floats
    gaps: Floats  # primal − dual, with the largest α for any infinite C
    shortfalls: Floats  # the most by which a row misses its margin or tube
    noises: Floats  # what a unit relative error in the kernel's values does to a residual

    @classmethod
    def unsolved(cls, count: int) -> Self:
        counts, figures = np.zeros((2, count), np.int64), np.zeros((5, count))
        return cls(counts[0], counts[1], np.zeros((count, 2)), *figures)


@lru_cache(maxsize=8)
def class_pairs(n_classes: int) -> Ints:
    """List all class pairs, in LIBSVM's order."""
    pairs = np.column_stack(np.triu_indices(n_classes, 1))
    pairs.flags.writeable = False
    return pairs


@compiled(_nrt=False)
def load_problem(problems: Problems, number: int, members: Ints, room: Floats) -> tuple[int, int]:
    """List a problem's variables in ``members``, and return their number and the groups' split.

    The rows of ``room`` get a feasible β, then p, and the two bounds.
    """
    as_written()
    first, second = problems.pairs[number, 0], problems.pairs[number, 1]
    starts, size = problems.starts, 0
    positive = negative = 0.0
    is_started = False
    for side in range(2):
        own, slot, sign = (second, first, -1.0) if side else (first, second - 1, 1.0)
        for variable in range(starts[own], starts[own + 1]):
            cost, beta = problems.costs[variable], problems.coefficients[slot, variable]
            members[size], room[0, size] = variable, beta
            room[1, size] = problems.targets[variable] + sign * problems.reward
            room[2, size], room[3, size] = (-cost, 0.0) if side else (0.0, cost)
            positive, negative = positive + room[3, size], negative - room[2, size]
            is_started |= beta != 0
            size += 1
    if problems.share == 0:
        return size, size
    split = starts[first + 1] - starts[first]
    if not is_started:
        total = min(problems.share * (positive + negative), positive, negative or np.inf)
        left = total
        for k in range(size):
            left = total if k == split else left
            alpha = min(left, room[3, k] - room[2, k])
            # A sum of many equal costs leaves a tiny remainder, which would be a support vector.
            alpha = alpha if alpha > 1e-12 * total else 0.0
            room[0, k], left = alpha if k < split else -alpha, left - alpha
    return size, split


@compiled(_nrt=False)
def measure_violation(variables: Variables) -> tuple[float, float, float]:
    """Return the worst violation of the optimality conditions, and each side's intercept."""
    as_written()
    beta, residual, lower, upper, split = variables
    violation, first, intercept = -np.inf, 0.0, 0.0
    for group in range(1 + (split < len(beta))):
        highest, lowest, total, n_free = -np.inf, np.inf, 0.0, 0
        start, stop = (split, len(beta)) if group else (0, split)
        for k in range(np.uint64(start), np.uint64(stop)):
            can_rise, can_fall = beta[k] < upper[k], beta[k] > lower[k]
            rising, falling = residual[k] if can_rise else -np.inf, residual[k]
            falling = falling if can_fall else np.inf
            highest = rising if rising > highest else highest
            lowest = falling if falling < lowest else lowest
            total += residual[k] * (can_rise & can_fall)
            n_free += can_rise & can_fall
        if not abs(total) < np.inf:
            return np.nan, np.nan, np.nan
        violation = max(violation, highest - lowest)
        if n_free:
            intercept = total / n_free
        elif highest - lowest > -np.inf:
            intercept = (highest + lowest) / 2
        else:
            intercept = highest if highest > -np.inf else lowest if lowest < np.inf else 0.0
        first = first if group else intercept
    return violation, first, intercept


@compiled(_nrt=False)
def keep_solution(
    problems: Problems,
    number: int,
    members: Ints,
    variables: Variables,
    sensitivities: Floats,
    outcomes: Outcomes,
) -> None:
    """Write a problem's β to the coefficients, and its figures to the outcomes.

    The duality gap is the gain, to first order, of moving each variable to the bound it prefers.
    """
    as_written()
    beta, residual, lower, upper, split = variables
    first, second = problems.pairs[number, 0], problems.pairs[number, 1]
    n_positive = problems.starts[first + 1] - problems.starts[first]
    squared_norm = linear = gap = shortfall = noise = most = 0.0
    for k in range(len(beta)):
        most = max(most, abs(beta[k]))
    for k in range(len(beta)):
        variable, is_positive = members[k], k < n_positive
        problems.coefficients[second - 1 if is_positive else first, variable] = beta[k]
        target = problems.targets[variable] + (1 if is_positive else -1) * problems.reward
        linear += beta[k] * target
        squared_norm += beta[k] * (target - residual[k])
        excess = residual[k] - outcomes.intercepts[number, int(k >= split)]
        bound = upper[k] if excess > 0 else lower[k]
        gap += (
            excess * (bound - beta[k])
            if abs(bound) < np.inf
            else abs(excess) * (most - abs(beta[k]))
        )
        shortfall = max(shortfall, excess if is_positive else -excess)
        error = beta[k] * sensitivities[problems.rows[variable]]
        noise += error * error
    outcomes.squared_norms[number], outcomes.duals[number] = squared_norm, linear - squared_norm / 2
    outcomes.gaps[number], outcomes.shortfalls[number] = gap, shortfall
    outcomes.noises[number] = noise**0.5
