"""Turn a table's numbers, dates and categories into vectors."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import listed, quoted
from marginlearn.compute._threads import row_blocks

_NAMED = 8
_FAR_FROM_OVERFLOW = 1e30
_BLOCK_CELLS = 2**24  # so that working copies stay small beside a large table
# Every category has its own column, as long as the table stays within these sizes.
_MOST_CATEGORIES, _MOST_COLUMNS, _MOST_CELLS = 1000, 20_000, 500_000_000
# Past them, the categories are pooled down to these, but no feature to fewer than _LEAST_WIDTH.
_POOLED_COLUMNS, _POOLED_CELLS, _LEAST_WIDTH = 4096, 2**27, 16


@dataclass(frozen=True)
class TableEncoder:
    """Encodes the numbers first, and then each category as a column of 0 and 1.

    Two different categories lie √2 apart, which is also the typical distance between two
    standardised numbers. A missing number becomes its column's mean. If training had blanks there,
    a missing indicator follows the number, and puts a blank at that typical distance too.

    Vectors that were fitted in float32 have such ``means``, and stay in it, which halves a stored
    gallery.
    """

    numeric: list[str]
    means: Floats
    scales: Floats
    categories: dict[str, list[str]]  # in a pooled feature, the commonest first
    is_centred: bool  # Vectors are not, since a cosine or a divergence depends on the origin.
    indicators: dict[str, float]  # the value that marks a blank, for the numbers that have one
    pooled: dict[str, int]  # the width of each feature that has fewer columns than categories

    @classmethod
    def fit(cls, items: pd.DataFrame, *, standardize: bool) -> Self:
        """Find the columns' statistics. Without ``standardize``, numbers stay as they are."""
        numbers = items.select_dtypes("number")
        means, deviations, n_blank = statistics = np.empty((3, numbers.shape[1]))
        for block in row_blocks(len(means), 1 + _BLOCK_CELLS // max(1, len(numbers))):
            statistics[:, block] = _statistics(numbers.iloc[:, block].astype(np.float64))
        scales = np.divide(1, deviations, out=np.zeros_like(means), where=deviations > 0)
        indicators = {
            numbers.columns[place]: 1.0 if standardize else float(deviations[place]) or 1.0
            for place in np.flatnonzero(n_blank)
        }
        counts = {name: items[name].value_counts() for name in items if name not in numbers}
        most = _widest_feature([*map(len, counts.values())], len(means), len(items))
        pooled = {name: most for name, each in counts.items() if len(each) > most}
        categories = {
            name: each.sort_index().sort_values(ascending=False, kind="stable").index.tolist()
            if name in pooled
            else sorted(each.index)
            for name, each in counts.items()
        }
        if not standardize:
            is_small = np.all(abs(means) + deviations < _FAR_FROM_OVERFLOW)
            means = means.astype(np.float32 if _is_single(items) and is_small else np.float64)
            scales = np.ones_like(means)
        return cls(list(numbers), means.copy(), scales, categories, standardize, indicators, pooled)

    @cached_property
    def widths(self) -> dict[str, int]:
        """The number of columns of each feature, in their order."""
        widths = {name: 1 + (name in self.indicators) for name in self.numeric}
        return widths | {name: len(each) for name, each in self.categories.items()} | self.pooled

    @cached_property
    def width(self) -> int:
        return sum(self.widths.values())

    def transform(self, items: pd.DataFrame) -> Floats:
        """Encode items. A category that ``fit`` never saw is equally far from all that it did."""
        dtype = self.means.dtype if _is_single(items) else np.float64
        vectors = np.zeros((len(items), self.width), dtype)
        n_numbers = len(self.numeric) + len(self.indicators)
        for block in row_blocks(len(items), 1 + _BLOCK_CELLS // max(1, n_numbers)):
            vectors[block, :n_numbers] = self._scaled(self._numbers(items.iloc[block]))
        return self._marked(vectors, [own.get_indexer(items[n]) for n, own in self._known.items()])

    def transform_plain(self, numbers: Floats, categories: dict[str, list[str]]) -> Floats | None:
        """Encode cells that are read already, or return None if some category is not found."""
        codes = [[own.get(cell, -1) for cell in categories[n]] for n, own in self._codes.items()]
        if any(-1 in each for each in codes):
            return None
        vectors = np.zeros((len(numbers), self.width))
        vectors[:, : len(self.numeric) + len(self.indicators)] = self._scaled(numbers)
        return self._marked(vectors, [*map(np.array, codes)])

    def _scaled(self, numbers: Floats) -> Floats:
        numbers = np.where(is_blank := np.isnan(numbers), self.means, numbers)
        if self.is_centred:
            numbers -= self.means
            numbers *= self.scales
        if not self.indicators:
            return numbers
        marks = is_blank[:, self._indicated] * [*self.indicators.values()]
        return np.insert(numbers, self._indicated + 1, marks, axis=1)

    def _marked(self, vectors: Floats, all_codes: list[Ints]) -> Floats:
        """Write a 1 for each known category."""
        start = len(self.numeric) + len(self.indicators)
        for name, codes in zip(self.categories, all_codes, strict=True):
            if name in self.pooled:
                # The rare categories are dealt out to the second half of the columns, so that two
                # of them seldom become one.
                own = self.pooled[name] // 2
                codes = np.where(codes < own, codes, own + codes % (self.pooled[name] - own))
            vectors[codes >= 0, start + codes[codes >= 0]] = 1
            start += self.widths[name]
        return vectors

    def describe(self, name: str, values: Floats) -> str:
        """Read a standardised number or a category back from its columns, or return ""."""
        if name in self.categories:
            if name in self.pooled and values[self.pooled[name] // 2 :].any():
                return "(rare)"
            return self.categories[name][values.argmax()] if values.any() else ""
        place = self.numeric.index(name)
        value = self.means[place] + values[0] / (self.scales[place] or np.inf)
        return "" if values[1:].any() else f"{np.round(value, 9) + 0:.6g}"

    @cached_property
    def _known(self) -> dict[str, pd.Index]:
        return {name: pd.Index(each) for name, each in self.categories.items()}

    @cached_property
    def _codes(self) -> dict[str, dict[str, int]]:
        pairs = self.categories.items()
        return {name: {cell: code for code, cell in enumerate(cells)} for name, cells in pairs}

    @cached_property
    def _indicated(self) -> Ints:
        return pd.Index(self.numeric).get_indexer([*self.indicators])

    def blank_rows(self, items: pd.DataFrame) -> Ints:
        is_empty = [items[name].eq("").to_numpy() for name in self.categories]
        return np.flatnonzero(
            np.all([np.isnan(self._numbers(items)).all(axis=1), *is_empty], axis=0)
        )

    def _numbers(self, items: pd.DataFrame) -> Floats:
        # Picking an array's hundreds of columns by name would take longer than a search.
        chosen = items if items.columns.tolist() == self.numeric else items[self.numeric]
        return chosen.to_numpy(np.float64)

    def new_categories(self, items: Any) -> dict[str, list[str]]:
        """List as many unseen values as a warning needs. ``items`` maps names to cells."""
        given = {name: pd.Series(items[name]).unique() for name in self.categories}
        return {
            name: sorted(values[self._known[name].get_indexer(values) < 0])[: _NAMED + 1]
            for name, values in given.items()
        }

    def warn_of_new_categories(self, items: Any) -> None:
        for name, new in self.new_categories(items).items():
            if new:
                warnings.warn(
                    f"Column {quoted(name)} has values that the model never saw, which count as "
                    f"unknown: {listed(new[:_NAMED])}{' and more' if new[_NAMED:] else ''}.",
                    stacklevel=3,
                )


def _is_single(items: pd.DataFrame) -> bool:
    return set(items.dtypes) == {np.dtype(np.float32)}


def _widest_feature(sizes: list[int], n_numbers: int, n_rows: int) -> int:
    """Return how many columns one feature may take, given each one's number of categories."""
    width, widest = n_numbers + sum(sizes), max(sizes, default=0)
    if widest <= _MOST_CATEGORIES and width <= min(_MOST_COLUMNS, _MOST_CELLS // max(1, n_rows)):
        return widest
    room = min(_POOLED_COLUMNS, _POOLED_CELLS // n_rows)
    choices = range(_MOST_CATEGORIES, _LEAST_WIDTH, -1)
    return next((most for most in choices if np.minimum(sizes, most).sum() <= room), _LEAST_WIDTH)


def _statistics(numbers: pd.DataFrame) -> Floats:
    """Return the columns' means, standard deviations and numbers of blanks."""
    # Relative to the largest value, so that squares stay finite and a constant is exactly 1.
    largest = numbers.abs().max().replace(0, 1)
    relative = numbers / largest
    moments = [(each * largest).fillna(0) for each in (relative.mean(), relative.std(ddof=0))]
    return np.array([*moments, len(numbers) - numbers.count()])
