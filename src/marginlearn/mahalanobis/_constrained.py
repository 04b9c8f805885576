"""The bases of the learners that take pairs or triplets. A subclass adds only its objective."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Floats, Ints, power_of_two_scale
from marginlearn._base.checks import checked_training_rows
from marginlearn._base.errors import InputError, TooLittleDataError, counted
from marginlearn._base.settings import check_choice, check_integer, check_number, check_positive
from marginlearn.compute._progress import Advance, progress
from marginlearn.compute._threads import start_workers
from marginlearn.constraints import draw_pairs, draw_triplets
from marginlearn.constraints._checks import check_pairs, check_triplets
from marginlearn.mahalanobis._differences import Differences
from marginlearn.mahalanobis._lbfgs import Solution
from marginlearn.mahalanobis._linear import LinearMetric, checked_examples

# How far from the data's own squared distances a caller's bound may lie, as a ratio.
_FARTHEST_BOUND = 1e60


@dataclass(frozen=True)
class Constraints:
    """The pairs that should be near and far. A triplet gives one of each, in the same order."""

    differences: Differences  # of the caller's rows times ``scale``, so that squares stay finite
    is_near: Bools
    scale: float
    rows: Floats  # the caller's, and the pairs as row numbers of them
    pairs: Ints
    weights: Floats | None  # of each quadruplet

    def scaled(self, squares: ArrayLike, name: str) -> Floats:
        """Bring the caller's squared distances to the scale of ``differences``."""
        with np.errstate(over="ignore"):
            values = np.asarray(squares, np.float64) * self.scale * self.scale
        if not 1 / _FARTHEST_BOUND < values.min() <= values.max() < _FARTHEST_BOUND:
            raise InputError(
                f"{name}={squares!r} is far from any squared distance in the data; "
                "scale the data, or leave it to the default."
            )
        return values

    def unscaled(self, square: float) -> float:
        return float(square) / self.scale / self.scale


class ConstrainedMetric(LinearMetric):
    max_iter: int
    tol: float
    verbose: bool
    random_state: int | np.random.RandomState | None

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        """Return the map on the caller's features."""
        raise NotImplementedError

    def _check_settings(self) -> None:
        check_integer("max_iter", self.max_iter, 1)
        check_number("tol", self.tol, 0)

    @property
    def _is_hard(self) -> bool:
        return False

    def _learn(self, X: Floats, pairs: Ints, is_near: Bools, weights: Floats | None = None) -> Self:
        if self._output_size(X.shape[1]) < X.shape[1] and self._is_hard:
            raise InputError(
                "Dropping components would break hard constraints; "
                "leave n_components out, or give a finite slack_cost."
            )
        with start_workers(1), progress(type(self).__name__, show=self.verbose) as advance:
            differences = Differences.between(X, pairs)
            if not (largest := np.abs(differences.points).max()):
                raise TooLittleDataError(
                    "The rows of every pair are equal, so there is nothing to learn; "
                    "add rows that differ."
                )
            scale = power_of_two_scale(largest)
            differences = differences.mapped(np.full(X.shape[1], scale))
            constraints = Constraints(differences, is_near, scale, X, pairs, weights)
            self._store_solution(self._solve(constraints, advance), X)
        return self

    def _keep_possible(self, is_impossible: Bools, noun: str, were_given: bool) -> Bools:
        """Return a mask of the constraints that some metric can meet.

        No metric tells equal rows apart. It warns only of constraints that the caller gave.
        """
        if were_given and is_impossible.any():
            cause = (
                f"No metric can meet {counted(int(is_impossible.sum()), noun)} that would set "
                f"equal rows apart, such as number {is_impossible.argmax()}"
            )
            if self._is_hard or is_impossible.all():
                raise InputError(f"{cause}; drop these, or add features that tell the rows apart.")
            warnings.warn(f"{cause}; these are left out.", stacklevel=4)
        if is_impossible.all():
            raise TooLittleDataError("Nearly all rows are equal; add features.")
        return ~is_impossible


class PairLearner(ConstrainedMetric):
    n_pairs: int

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from ``n_pairs`` pairs drawn from the classes ``y``, half of them similar."""
        self._check_settings()
        points, _, classes = checked_examples(self, X, y)
        pairs, similar = draw_pairs(classes, self.n_pairs, random_state=self.random_state)
        return self._fit_pairs(points, pairs, similar, were_given=False)

    def fit_pairs(self, X: ArrayLike, pairs: ArrayLike, similar: ArrayLike) -> Self:
        """Learn from (m, 2) row numbers of ``X``, and m booleans that say which are similar."""
        self._check_settings()
        points = checked_training_rows(self, X)
        return self._fit_pairs(points, *check_pairs(pairs, similar, len(points)), were_given=True)

    def _fit_pairs(self, X: Floats, pairs: Ints, similar: Bools, were_given: bool) -> Self:
        kept = self._keep_possible(~similar & are_equal(X, pairs), "dissimilar pair", were_given)
        return self._learn(X, pairs[kept], similar[kept])


class TripletLearner(ConstrainedMetric):
    n_triplets: int

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from ``n_triplets`` triplets drawn from the classes ``y``."""
        self._check_settings()
        points, _, classes = checked_examples(self, X, y)
        triplets = draw_triplets(classes, self.n_triplets, random_state=self.random_state)
        return self._fit_triplets(points, triplets, were_given=False)

    def fit_triplets(self, X: ArrayLike, triplets: ArrayLike) -> Self:
        """Learn from (m, 3) row numbers of ``X``: an anchor, a closer row and a farther one."""
        self._check_settings()
        points = checked_training_rows(self, X)
        return self._fit_triplets(points, check_triplets(triplets, len(points)), were_given=True)

    def _fit_triplets(self, X: Floats, triplets: Ints, were_given: bool) -> Self:
        is_impossible = are_equal(X, triplets[:, [0, 2]]) | are_equal(X, triplets[:, 1:])
        kept = triplets[self._keep_possible(is_impossible, "triplet", were_given)]
        pairs = np.concatenate([kept[:, :2], kept[:, [0, 2]]])
        return self._learn(X, pairs, np.arange(len(pairs)) < len(kept))


def check_bounds(bounds: Any) -> None:
    if bounds is None:
        return
    if np.shape(bounds) != (2,):
        raise InputError(f"bounds must be two squared distances, near and far, not {bounds!r}.")
    for bound in bounds:
        check_positive("Each of bounds", bound)
    if bounds[0] > bounds[1]:
        raise InputError(f"bounds={bounds!r} puts similar pairs the farther apart; swap the two.")


def check_slack_cost(cost: float | str, may_be_infinite: bool = False) -> None:
    if isinstance(cost, str):
        check_choice("slack_cost", cost, ["auto"])
    else:
        check_positive("slack_cost", cost, may_be_infinite=may_be_infinite)


def are_equal(X: Floats, pairs: Ints) -> Bools:
    """Return whether each pair's two rows are equal.

    It goes column by column, since most pairs differ in the first few.
    """
    left = np.arange(len(pairs))
    for column in X.T:
        left = left[column[pairs[left, 0]] == column[pairs[left, 1]]]
    return np.bincount(left, minlength=len(pairs)) > 0
