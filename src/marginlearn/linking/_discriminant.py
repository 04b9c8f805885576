"""A second opinion on unlabelled pairs: Fisher's linear discriminant on which fields agree.

A logistic regression learns only near its boundary. The discriminant also learns from sure matches
which fields seldom differ, and which differ together, as the parts of an address do after a move.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.linking._features import RECORD, Feature

_USUAL_AGREEMENT, _PSEUDO_COUNT = (0.9, 0.3), 5  # of matches and of others
_RIDGE = 0.01
# With fewer fields, a family of like products cannot be told from duplicates in this way.
_LEAST_FIELDS = 5


class Agreement(NamedTuple):
    """For each pair and field, how well it agrees, and whether both records have it."""

    fields: list[int]
    degree: Floats
    is_filled: Floats

    @classmethod
    def of(cls, X: Floats, features: Sequence[Feature]) -> Self:
        fields = sorted({field for field, _ in features} - {RECORD})
        is_filled, differs = (
            X[:, [features.index((field, name)) for field in fields]]
            for name in ("filled", "differs")
        )
        return cls(fields, is_filled - differs, is_filled)

    @property
    def mean(self) -> Floats:
        """The share of each pair's fields that agree. One with few filled cannot score high."""
        counts = self.is_filled.sum(axis=1)
        usual = np.quantile(counts, 0.75) if len(counts) else 0
        return (self.degree * self.is_filled).sum(axis=1) / np.maximum(counts, max(usual, 3))

    def log_odds(self, rows: Ints, y: Floats) -> Floats:
        """Fit the discriminant to these rows' soft labels, and score them. Blanks have no say."""
        degree, is_filled = self.degree[rows].astype(float), self.is_filled[rows]
        if degree.shape[1] < _LEAST_FIELDS:
            return np.zeros(len(rows))
        means, covariance = [], _RIDGE * np.eye(degree.shape[1])
        for weights, usual in zip((y, 1 - y), _USUAL_AGREEMENT, strict=True):
            total = weights @ (degree * is_filled) + _PSEUDO_COUNT * usual
            means.append(total / (weights @ is_filled + _PSEUDO_COUNT))
            residuals = (degree - means[-1]) * is_filled
            covariance += (residuals.T * weights) @ residuals / (weights.sum() + 1) / 2
        direction = np.linalg.solve(covariance, means[0] - means[1])
        centred = (degree - (means[0] + means[1]) / 2) * is_filled
        return centred @ direction + np.log((y.sum() + 1) / (len(y) - y.sum() + 1))
