"""Platt's sigmoids, which turn decision values on held-out rows into probabilities."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit, log_expit, softmax

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError

_FOLDS = 5
# On a few noisy rows the best slope can be negative, which would reverse the classes.
_LEAST_SLOPE = 1e-3
_MOST_STEPS = 100


def folds(members: list[Ints]) -> Iterator[tuple[Ints, Ints]]:
    """Training and test rows, as ``StratifiedKFold`` splits them, given each class's rows.

    A class's only row cannot be held out, so it is scored by a fit that has seen it.
    """
    n_folds = min(_FOLDS, max(map(len, members)))
    if n_folds < 2:
        raise TooLittleDataError(
            "Every class has a single row, too few for probabilities; add rows, or use "
            "probability=False."
        )
    fold_of, seen = np.full(max(own[-1] for own in members) + 1, -1), 0
    for own in sorted(members, key=lambda own: own[0]):
        fold_of[own] = np.sort(np.arange(seen, seen + len(own)) % n_folds)
        seen += len(own)
    is_alone = np.zeros(len(fold_of), bool)
    is_alone[[own[0] for own in members if len(own) == 1]] = True
    for fold in range(n_folds):
        is_test = fold_of == fold
        yield np.flatnonzero((fold_of >= 0) & (is_alone | ~is_test)), np.flatnonzero(is_test)


def fit_sigmoids(scores: Floats, codes: Ints, weights: Floats) -> Floats:
    """A slope and an offset for each class against the rest, or for the second of two.

    All are fitted together by Newton's method, on Platt's smoothed targets.
    """
    is_positive = codes[:, None] == (np.arange(scores.shape[1]) if scores.shape[1] > 1 else 1)
    positive, shares = weights @ is_positive, weights / weights.sum()
    negative = weights.sum() - positive
    targets = np.where(is_positive, (positive + 1) / (positive + 2), 1 / (negative + 2))
    units = np.abs(scores).max(axis=0)
    units[units == 0] = 1
    centres = shares @ scores / units
    x = scores / units - centres

    def losses(slopes: Floats, offsets: Floats) -> Floats:
        odds = x * slopes + offsets
        return shares @ (np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds))) - targets * odds)

    slopes, offsets = np.ones(len(units)), np.log((positive + 1) / (negative + 1))
    now = losses(slopes, offsets)
    for _ in range(_MOST_STEPS):
        chances = expit(x * slopes + offsets)
        errors, bends = chances - targets, chances * (1 - chances)
        by_slope, by_offset, tilted = shares @ (errors * x), shares @ errors, bends * x
        a, b, c = shares @ (tilted * x) + 1e-14, shares @ tilted, shares @ bends + 1e-14
        # The quadratic's minimum among the slopes that are allowed.
        rise = np.maximum((b * by_offset - c * by_slope) / (a * c - b * b), _LEAST_SLOPE - slopes)
        shift = -(by_offset + b * rise) / c
        if not (is_open := by_slope * rise + by_offset * shift < -1e-11).any():
            break
        lengths = 1.0 * is_open
        while ((after := losses(slopes + lengths * rise, offsets + lengths * shift)) > now).any():
            lengths[after > now] /= 2
        slopes, offsets, now = slopes + lengths * rise, offsets + lengths * shift, after
    return np.column_stack([slopes / units, offsets - slopes * centres])


def probabilities(sigmoids: Floats, scores: Floats) -> Floats:
    odds = scores.reshape(len(scores), -1) * sigmoids[:, 0] + sigmoids[:, 1]
    return softmax(log_expit(np.hstack([-odds, odds]) if len(sigmoids) == 1 else odds), axis=1)
