"""Conformal prediction intervals, from out-of-fold predictions of numbers.

A row's score is its absolute residual over the mean one at predictions of that size. An interval
reaches as far as a quantile of the scores, and so is wider where the model errs more.
"""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import counted, option_name

USUAL_COVERAGE = 0.9
# With so many rows to a knot, fitting the spreads on the scored residuals hardly shrinks them.
_ROWS_PER_KNOT, _MOST_KNOTS = 100, 8
_LEAST_SPREAD = 0.05  # of the mean residual


@dataclass(frozen=True)
class Intervals:
    knots: Floats  # predictions, rising
    spreads: Floats  # the mean absolute residual at each
    scores: Floats  # sorted

    @classmethod
    def fit(cls, predictions: Floats, truth: Floats) -> Self:
        """Calibrate on predictions by fits that had not seen these rows. There may be none."""
        residuals = np.abs(truth - predictions)
        if not residuals.any():
            return cls(np.zeros(1), np.ones(1), residuals)
        count = np.clip(len(truth) // _ROWS_PER_KNOT, 1, _MOST_KNOTS)
        edges = np.quantile(predictions, np.arange(1, count) / count, method="lower")
        bins = np.unique(edges.searchsorted(predictions), return_inverse=True)[1]
        knots, spreads = (
            np.bincount(bins, each) / np.bincount(bins) for each in (predictions, residuals)
        )
        fitted = cls(knots, spreads.clip(_LEAST_SPREAD * residuals.mean()), residuals)
        return replace(fitted, scores=np.sort(residuals / fitted.spread(predictions)))

    def spread(self, predictions: Floats) -> Floats:
        """Interpolate between the knots. Beyond them a spread may go on growing, but not shrink."""
        found = np.interp(predictions, self.knots, self.spreads)
        if len(self.knots) > 1:
            first, last = (np.diff(self.spreads) / np.diff(self.knots).clip(1e-300))[[0, -1]]
            found += min(first, 0) * np.minimum(predictions - self.knots[0], 0)
            found += max(last, 0) * np.maximum(predictions - self.knots[-1], 0)
        return found

    def reach(self, coverage: float) -> float:
        """Return how many spreads an interval takes on each side; infinity if rows are too few."""
        rank = max(1, math.ceil(round(coverage * (len(self.scores) + 1), 9)))
        if rank <= len(self.scores):
            return float(self.scores[rank - 1])
        warnings.warn(
            f"{counted(len(self.scores), 'validation row')} cannot show a coverage of "
            f"{coverage:g}, so low and high are infinite; fit on more rows, or lower "
            f"{option_name('coverage')}.",
            stacklevel=3,
        )
        return np.inf
