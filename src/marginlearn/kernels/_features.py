"""Expand each numeric column into several, so that a linear metric can reshape its range.

A number enters standardised and softly clipped, as its rank, and as piecewise-linear quantile bins.
A column of two values enters once, and a constant one not at all.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints, power_of_two_scale
from marginlearn.compute._compiling import compiled

_SAMPLED_ROWS = 20_000
_RANK_KNOTS = 256
_MOST_BINS = 10
_MOST_FEATURES = 800  # Wider tables get fewer bins.
_CLIP = 3.0  # standard deviations


@dataclass(frozen=True)
class Features:
    """The fields are stored in the model file."""

    sources: (
        Ints  # the column of each feature. Numbers come first, then pairs of values, then bins.
    )
    starts: Floats  # a feature is (x − start) / width, before it is clipped
    widths: Floats
    n_numbers: int
    n_binary: int
    knots: list[Floats]  # for each number: some of its values, and their ranks
    means: Floats

    @classmethod
    def fit(cls, X: Floats, expand: bool) -> Self:
        """Without ``expand``, columns are only centred and brought to one common scale."""
        X = (
            X[np.random.default_rng(0).permutation(len(X))[:_SAMPLED_ROWS]]
            if len(X) > _SAMPLED_ROWS
            else X
        )
        if not expand:
            unit = power_of_two_scale(np.abs(X).max())
            spread = np.full(X.shape[1], np.sqrt((X * unit).var(axis=0).mean()) / unit or 1)
            return cls(
                np.arange(X.shape[1]),
                (X * unit).mean(axis=0) / unit,
                spread,
                0,
                0,
                [],
                np.zeros(X.shape[1]),
            )
        distinct = [np.unique(column, return_counts=True) for column in X.T]
        numbers = [j for j, (values, _) in enumerate(distinct) if len(values) > 2]
        binary = [j for j, (values, _) in enumerate(distinct) if len(values) == 2]
        n_bins = min(_MOST_BINS, _MOST_FEATURES // max(1, len(numbers)) - 2)
        parts = [(j, *_mean_and_deviation(X[:, j])) for j in numbers]
        parts += [(j, distinct[j][0][0], np.ptp(distinct[j][0])) for j in binary]
        for j in numbers if n_bins > 1 else []:
            edges = distinct[j][0]
            if len(edges) > n_bins + 1:
                edges = np.unique(
                    np.quantile(X[:, j], np.linspace(0, 1, n_bins + 1), method="nearest")
                )
            parts += [(j, low, width) for low, width in zip(edges, np.diff(edges), strict=False)]
        sources, starts, widths = map(np.array, zip(*(parts or [(0, 0.0, np.inf)]), strict=True))
        knots = [_rank_knots(*distinct[j]) for j in numbers]
        raw = cls(
            sources,
            starts,
            widths.clip(max=1e300),
            len(numbers),
            len(binary),
            knots,
            np.zeros(len(sources) + len(numbers)),
        )
        return replace(raw, means=raw.transform(X).mean(axis=0))

    @cached_property
    def columns(self) -> Ints:
        """The column of each feature. The ranks follow all others."""
        return np.append(self.sources, self.sources[: self.n_numbers])

    @cached_property
    def are_bins(self) -> Bools:
        positions = np.arange(len(self.columns))
        first = self.n_numbers + self.n_binary
        return (positions >= first) & (positions < len(self.sources)) & bool(self.knots)

    def __post_init__(self) -> None:
        # Compiled code checks no index, and these may come from a file.
        sizes = {
            len(self.sources),
            len(self.starts),
            len(self.widths),
            len(self.means) - self.n_numbers,
        }
        if len(sizes) > 1 or not self.n_numbers == len(self.knots) <= len(self.sources):
            raise ValueError("The features' arrays differ in length.")

    def transform(self, X: Floats, dtype: Any = np.float64) -> Floats:
        if not 0 <= self.sources.min() <= self.sources.max() < X.shape[1]:
            raise ValueError("The rows lack a column that the features read.")
        Z, n_expanded = np.empty((len(X), len(self.columns)), dtype), self.n_numbers + self.n_binary
        parts = self.sources, self.starts, 1 / self.widths, self._padded_knots, self.means
        expand = _expand_in_numpy if _expand.is_spared else _expand
        expand(np.ascontiguousarray(X), *parts, n_expanded > 0, Z)
        return Z

    @cached_property
    def _padded_knots(self) -> Floats:
        """Each number's knots, with the last repeated up to a power of two."""
        size = 2 ** max((each.shape[1] for each in self.knots), default=1).bit_length()
        padded = [np.pad(each, [(0, 0), (0, size - each.shape[1])], "edge") for each in self.knots]
        return np.reshape(padded, (-1, 2, size))


@compiled(error_model="numpy")
def _expand(
    X: Floats,
    sources: Ints,
    starts: Floats,
    factors: Floats,
    knots: Floats,
    means: Floats,
    is_clipped: bool,
    Z: Floats,
) -> None:
    low, high = (0.0, 1.0) if is_clipped else (-1e6, 1e6)
    for i in range(len(X)):
        for k in range(len(knots), len(sources)):
            Z[i, k] = min(max((X[i, sources[k]] - starts[k]) * factors[k], low), high) - means[k]
        for k in range(len(knots)):
            x, values, ranks = X[i, sources[k]], knots[k, 0], knots[k, 1]
            z = min(max((x - starts[k]) * factors[k], -1e6), 1e6)
            Z[i, k] = z / np.sqrt(1 + (z / _CLIP) ** 2) - means[k]
            below, step = 0, len(values) // 2
            while step:  # A bisection without branches, which would be guessed wrong half the time.
                below, step = below + step * (values[below + step] < x), step // 2
            above = min(below + 1, len(values) - 1)
            gap = values[above] - values[below]
            share = min(max((x - values[below]) / gap, 0.0), 1.0) if gap else 0.0
            rank = ranks[below] + share * (ranks[above] - ranks[below])
            Z[i, len(sources) + k] = rank - means[len(sources) + k]


@np.errstate(all="ignore")
def _expand_in_numpy(
    X: Floats,
    sources: Ints,
    starts: Floats,
    factors: Floats,
    knots: Floats,
    means: Floats,
    is_clipped: bool,
    Z: Floats,
) -> None:
    """Do what `_expand` does, to the last bit."""
    scaled, n_numbers = (X[:, sources] - starts) * factors, len(knots)
    z = scaled[:, :n_numbers].clip(-1e6, 1e6)
    parts = [z / np.sqrt(1 + (z / _CLIP) ** 2)]
    parts.append(scaled[:, n_numbers:].clip(*((0, 1) if is_clipped else (-1e6, 1e6))))
    for x, (values, ranks) in zip(X.T[sources[:n_numbers]], knots, strict=True):
        below = (values.searchsorted(x) - 1).clip(0)
        above = (below + 1).clip(max=len(values) - 1)
        gap = values[above] - values[below]
        share = np.where(gap, ((x - values[below]) / gap).clip(0, 1), 0)
        parts.append(ranks[below] + share * (ranks[above] - ranks[below]))
    Z[:] = np.column_stack(parts) - means


def _mean_and_deviation(column: Floats) -> tuple[float, float]:
    unit = power_of_two_scale(np.abs(column).max())
    return (column * unit).mean() / unit, (column * unit).std() / unit


def _rank_knots(values: Floats, counts: Ints) -> Floats:
    """Return some values with their mid-ranks, scaled to the variance of a standardised column."""
    ranks = (counts.cumsum() - counts / 2) / counts.sum()
    kept = np.unique(
        np.searchsorted(ranks, np.linspace(0, 1, _RANK_KNOTS)).clip(max=len(ranks) - 1)
    )
    kept = (
        np.union1d(kept, (kept - 1).clip(0))
        if len(values) > _RANK_KNOTS
        else np.arange(len(values))
    )
    return np.array([values[kept], ranks[kept] * np.sqrt(12)])
