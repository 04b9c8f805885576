"""Platt's sigmoids, which turn decision values on held-out rows into probabilities."""

import math
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import log_expit, softmax

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import as_written

_FOLDS = 5
# On a few noisy rows the best slope can be negative, which would reverse the classes.
_LEAST_SLOPE = 1e-3
_MOST_STEPS = 100


class Fold(NamedTuple):
    members: list[Ints]  # each class's training rows
    test: Ints


def folds(members: list[Ints]) -> list[Fold]:
    """Split each class's rows as ``StratifiedKFold`` does.

    A class's only row cannot be held out, so it is scored by a fit that has seen it.
    """
    n_folds = min(_FOLDS, max(map(len, members)))
    if n_folds < 2:
        raise TooLittleDataError(
            "Every class has a single row, too few for probabilities; add rows, or use "
            "probability=False."
        )
    # The rows are dealt out in turn, class after class in the order in which they first occur.
    edges, dealt = {}, 0
    for code in sorted(range(len(members)), key=lambda code: members[code][0]):
        size = len(members[code])
        counts = (len(range((fold - dealt) % n_folds, size, n_folds)) for fold in range(n_folds))
        edges[code], dealt = [0, *accumulate(counts)], dealt + size
    found = []
    for fold in range(n_folds):
        cuts = [(own, edges[code][fold], edges[code][fold + 1]) for code, own in enumerate(members)]
        train = [np.concatenate([own[:a], own[b:]]) if len(own) > 1 else own for own, a, b in cuts]
        found.append(Fold(train, np.concatenate([own[a:b] for own, a, b in cuts])))
    return found


def fit_sigmoids(scores: Floats, starts: Ints, weights: Floats) -> Floats:
    """Fit a slope and an offset for each class against the rest, or for the second of two.

    The rows come class by class, from ``starts`` on.
    """
    columns, edges = np.ascontiguousarray(scores.T), starts.tolist()[-1 - scores.shape[1] :]
    return np.array(
        [
            _fit_sigmoid(own, weights, *span)
            for own, span in zip(columns, pairwise(edges), strict=True)
        ]
    )


@compiled(_nrt=False, error_model="numpy")
def _fit_sigmoid(scores: Floats, weights: Floats, start: int, stop: int) -> tuple[float, float]:
    """Fit one sigmoid, by Newton's method on Platt's smoothed targets.

    The rows from start to stop are positive.
    """
    as_written()
    positive = total = unit = 0.0
    for k in range(len(scores)):
        positive += weights[k] * (start <= k < stop)
        total, unit = total + weights[k], max(unit, abs(scores[k]))
    high, low, unit = (positive + 1) / (positive + 2), 1 / (total - positive + 2), unit or 1.0
    slope, offset = 1.0, math.log((positive + 1) / (total - positive + 1))
    least, rise, shift = math.inf, 0.0, 0.0
    for _ in range(_MOST_STEPS):
        loss = by_slope = by_offset = b = 0.0
        a = c = 1e-14
        for k in range(len(scores)):
            x, share, target = (
                scores[k] / unit,
                weights[k] / total,
                high if start <= k < stop else low,
            )
            odds = (slope + rise) * x + offset + shift
            decay = math.exp(-abs(odds))
            loss += share * (max(odds, 0.0) + math.log1p(decay) - target * odds)
            error = share * ((1.0 if odds > 0 else decay) / (1 + decay) - target)
            bend = share * decay / (1 + decay) ** 2
            by_slope, by_offset = by_slope + error * x, by_offset + error
            a, b, c = a + bend * x * x, b + bend * x, c + bend
        if not loss <= least:
            rise, shift = rise / 2, shift / 2
            continue
        slope, offset, least = slope + rise, offset + shift, loss
        # The quadratic's minimum among the slopes that are allowed.
        rise = max((b * by_offset - c * by_slope) / (a * c - b * b), _LEAST_SLOPE - slope)
        shift = -(by_offset + b * rise) / c
        if not by_slope * rise + by_offset * shift < -1e-12:
            break
    return slope / unit, offset


def probabilities(sigmoids: Floats, scores: Floats) -> Floats:
    odds = scores.reshape(len(scores), -1) * sigmoids[:, 0] + sigmoids[:, 1]
    return softmax(log_expit(np.hstack([-odds, odds]) if len(sigmoids) == 1 else odds), axis=1)
