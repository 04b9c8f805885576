"""Score distances as answers to "same or different?" and "which is closer?"."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Floats, Ints, as_array
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers, refuse_values
from marginlearn._base.settings import check_number
from marginlearn.constraints._checks import check_similar, check_triplets
from marginlearn.distances._vectors import distances_between


class RocCounts(NamedTuple):
    """The numbers of similar and dissimilar pairs within each distinct distance.

    A first entry accepts none.
    """

    limits: Floats
    true: Ints
    false: Ints

    @classmethod
    def of(cls, distances: Floats, similar: Bools) -> "RocCounts":
        if similar.all() or not similar.any():
            raise InputError(
                f"All pairs are {'similar' if similar.any() else 'dissimilar'}; "
                "add pairs of the other kind."
            )
        limits, places = np.unique(distances, return_inverse=True)
        true, false = (
            np.bincount(places[kind] + 1, minlength=len(limits) + 1).cumsum()
            for kind in (similar, ~similar)
        )
        return cls(np.append(-np.inf, limits), true, false)

    def last_within(self, false_accept: float) -> int:
        check_number("false_accept", false_accept, 0, 1)
        return int(np.searchsorted(self.false / self.false[-1], false_accept, side="right")) - 1


def verification_scores(
    distances: ArrayLike, similar: ArrayLike, *, false_accept: ArrayLike = (0.01, 0.001)
) -> dict[str, float]:
    """Score how well the pairs' distances part the similar ones from the others.

    Returns ``roc_auc``; ``eer``, the rate at which false accepts equal false rejects; and for each
    rate in ``false_accept`` the share of similar pairs accepted there, as ``true_accept_at_0.01``.

    >>> verification_scores([1, 2, 3, 4], [True, False, True, False], false_accept=[0.1])
    {'roc_auc': 0.75, 'eer': 0.5, 'true_accept_at_0.1': 0.5}
    """
    values = checked_numbers(
        distances, "distances", finite=False, ensure_2d=False, ensure_min_samples=0
    )
    if values.ndim != 1 or not len(values):
        raise InputError(f"distances has shape {values.shape}; give one for each pair.")
    # Infinity is a distance like any other: `kl_divergence` gives it.
    refuse_values(values, np.isnan(values), "distances", distances, "check its embeddings")
    counts = RocCounts.of(values, check_similar(similar, len(values)))
    true, false = counts.true / counts.true[-1], counts.false / counts.false[-1]
    return {
        "roc_auc": float(np.trapezoid(true, false)),
        "eer": float(np.interp(1, true + false, false)),
        **{
            f"true_accept_at_{rate:g}": float(true[counts.last_within(rate)])
            for rate in np.atleast_1d(as_array(false_accept)).tolist()
        },
    }


def triplet_accuracy(X: ArrayLike, triplets: ArrayLike) -> float:
    """Return the share of (anchor, closer, farther) rows that ``X`` orders rightly; a tie is half.

    ``X`` holds embeddings, and ``triplets`` row numbers in it, of shape (n_triplets, 3).

    >>> triplet_accuracy([[0], [1], [5]], [[0, 1, 2], [1, 2, 0]])
    0.5
    """
    points = checked_numbers(X, "X")
    rows = check_triplets(triplets, len(points))
    near, far = (distances_between(points, rows[:, [0, slot]]) for slot in (1, 2))
    return float(np.mean((near < far) + (near == far) / 2))
