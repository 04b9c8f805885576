"""Same or different: a threshold on the distance between two embeddings."""

import warnings
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.checks import (
    checked_labelled_rows,
    checked_queries,
    checked_training_rows,
    paired_differences,
)
from marginlearn._base.settings import check_choice
from marginlearn.constraints import draw_pairs
from marginlearn.constraints._checks import check_pairs
from marginlearn.distances._vectors import distances_between, lengths
from marginlearn.evaluation._verification import RocCounts


class Verifier(BaseEstimator):
    """A rule that calls two embeddings the same within a calibrated Euclidean distance.

    Calibrate on rows that the metric was not trained on. Training rows lie closer to their
    own class than new ones will.

    Parameters
    ----------
    criterion : {"accuracy", "f1"}, default="accuracy"
        What the threshold maximises on the given pairs. Both depend on the share of similar ones.
    false_accept : float, optional
        Replaces ``criterion``: accept as many similar pairs as possible, and at most this share
        of the dissimilar ones.
    n_pairs : int, default=100000
        How many pairs ``fit`` draws from labels, half of them similar where there are enough.
    random_state : int or RandomState, optional
        Seeds the drawing of pairs. ``None`` acts as a fixed seed.

    Attributes
    ----------
    threshold_ : float
        An unsquared distance, halfway between the last accepted pair's and the next one. It is
        minus infinity if no pair may be accepted.

    Examples
    --------
    >>> from marginlearn import Verifier
    >>> verifier = Verifier().fit([[0], [1], [5], [6]], ["ann", "ann", "bo", "bo"])
    >>> verifier.threshold_, verifier.verify([[9], [9]], [[10], [13]]).tolist()
    (2.5, [True, False])
    """

    def __init__(
        self,
        criterion: str = "accuracy",
        *,
        false_accept: float | None = None,
        n_pairs: int = 100_000,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.criterion = criterion
        self.false_accept = false_accept
        self.n_pairs = n_pairs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Calibrate on pairs of the embeddings ``X``, drawn from their classes ``y``."""
        points, y = checked_labelled_rows(self, X, y)
        return self._calibrate(points, *draw_pairs(y, self.n_pairs, random_state=self.random_state))

    def fit_pairs(self, X: ArrayLike, pairs: ArrayLike, similar: ArrayLike) -> Self:
        """Calibrate on (m, 2) row numbers of ``X``, and m booleans that say which are similar."""
        points = checked_training_rows(self, X)
        return self._calibrate(points, *check_pairs(pairs, similar, len(points)))

    def _calibrate(self, points: Floats, pairs: Ints, similar: Bools) -> Self:
        check_choice("criterion", self.criterion, ["accuracy", "f1"])
        distances = distances_between(points, pairs)
        self.threshold_ = choose_threshold(distances, similar, self.criterion, self.false_accept)
        return self

    def pair_distance(self, A: ArrayLike, B: ArrayLike) -> Floats:
        """Return the distance between each row of ``A`` and the same row of ``B``."""
        check_is_fitted(self, "threshold_")
        rows = checked_queries(self, A, "A"), checked_queries(self, B, "B")
        return lengths(paired_differences(*rows))

    def verify(self, A: ArrayLike, B: ArrayLike) -> Bools:
        """Return whether each row of ``A`` and the same row of ``B`` are the same."""
        return self.pair_distance(A, B) <= self.threshold_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


def choose_threshold(
    distances: Floats, similar: Bools, criterion: str, false_accept: float | None
) -> float:
    """Choose the distance up to which a pair counts as the same.

    ``criterion`` may also be "balanced": accuracy as if both kinds were equally common.
    """
    limits, true, false = counts = RocCounts.of(distances, similar)
    if false_accept is not None:
        last = counts.last_within(false_accept)
        if 0 < false_accept * false[-1] < 1:
            warnings.warn(
                f"{false[-1]:,} dissimilar pairs cannot show a false-accept rate of "
                f"{false_accept:g}; give at least {np.ceil(1 / false_accept):,.0f}.",
                stacklevel=4,
            )
    elif criterion == "f1":
        last = int(np.argmax(true / (true + false + true[-1])))
    elif criterion == "balanced":
        last = int(np.argmax(true / true[-1] - false / false[-1]))
    else:
        last = int(np.argmax(true - false))
    between = limits[last : last + 2] if last else [0, limits[1] or -np.inf]
    return float(np.mean(between))
