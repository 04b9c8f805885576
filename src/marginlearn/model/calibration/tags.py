"""Turn a head's score for each tag into a probability, and choose where each tag is given.

Each tag has a sigmoid, drawn toward the one that fits all tags together. So a rare tag, or one that
`add` brings, is calibrated by the others.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.special import expit

from marginlearn._base.arrays import Bools, Floats, Labels

# The prior's precision for a slope and an offset: of all tags together, and of each about that.
_SHARED_PRIOR, _OWN_PRIOR = np.array([4.0, 0.25]), np.array([10.0, 1.0])
_NEWTON_STEPS = 30
_LOWEST_THRESHOLD = 0.2


@dataclass(frozen=True)
class TagCalibrator:
    """A slope, an offset and a threshold on the probability, for each tag and for any other."""

    by_tag: dict[str, list[float]] = field(default_factory=dict)
    usual: list[float] = field(default_factory=lambda: [1.0, 0.0, 0.5])

    @classmethod
    def fit(cls, scores: Floats, truth: Bools, names: Labels, is_macro: bool) -> Self:
        """Fit to out-of-fold scores. The thresholds aim at micro F1, or at each tag's own F1."""
        cells = scores.reshape(-1, 1), truth.reshape(-1, 1)
        shared = _fit_sigmoids(*cells, np.array([1.0, 0.0]), _SHARED_PRIOR)[0]
        own = _fit_sigmoids(scores, truth, shared, _OWN_PRIOR)
        chances = expit(scores * own[:, 0] + own[:, 1])
        usual = float(_thresholds(chances.reshape(-1, 1))[0])
        thresholds = _thresholds(chances) if is_macro else np.full(len(names), usual)
        rows = np.column_stack([own, thresholds]).tolist()
        return cls(dict(zip(names.tolist(), rows, strict=True)), [*shared.tolist(), usual])

    def thresholds(self, names: Iterable[str]) -> Floats:
        return self._parameters(names)[2]

    def probabilities(self, scores: Floats, names: Labels) -> Floats:
        slopes, offsets, _ = self._parameters(names)
        return expit(scores * slopes + offsets)

    def _parameters(self, names: Iterable[str]) -> Floats:
        return np.array([self.by_tag.get(name, self.usual) for name in names]).T


def _fit_sigmoids(scores: Floats, truth: Bools, centre: Floats, precision: Floats) -> Floats:
    """Fit a slope and an offset to each column, by Newton's method with a Gaussian prior."""
    found = np.tile(centre, (scores.shape[1], 1))
    for _ in range(_NEWTON_STEPS):
        chances = expit(scores * found[:, 0] + found[:, 1])
        errors, weights = chances - truth, chances * (1 - chances)
        gradient = np.column_stack([(errors * scores).sum(0), errors.sum(0)])
        a, b, c = (weights * scores**2).sum(0), (weights * scores).sum(0), weights.sum(0)
        hessians = np.array([[a, b], [b, c]]).T + np.diag(precision)
        step = np.linalg.solve(hessians, (gradient + precision * (found - centre))[..., None])[
            ..., 0
        ]
        # Far from the optimum, a whole step may overshoot.
        found -= step / np.maximum(1, abs(step) @ [3, 1])[:, None]
        if abs(step).max() < 1e-4:
            break
    return np.column_stack([found[:, 0].clip(0.05), found[:, 1]])


def _thresholds(chances: Floats) -> Floats:
    """Return half of each column's best expected F1, which is where a tag starts to raise it."""
    hits = np.sort(chances, axis=0)[::-1].cumsum(axis=0)
    counts = np.arange(1, len(hits) + 1)[:, None]
    return (hits / (counts + hits[-1])).max(axis=0).clip(_LOWEST_THRESHOLD)
