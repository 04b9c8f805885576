"""Turn a table's numbers, dates and categories into vectors."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import listed, quoted
from marginlearn.compute._threads import row_blocks

_NAMED = 8
_FAR_FROM_OVERFLOW = 1e30
_BLOCK_CELLS = 2**24  # so that working copies stay small beside a large table


@dataclass(frozen=True)
class TableEncoder:
    """Encodes the numbers first, and then each category as a column of 0 and 1.

    A missing number becomes its column's mean. Two different categories lie √2 apart, which is
    also the typical distance between two standardised numbers. Vectors that were fitted in float32
    have such ``means``, and stay in it, which halves a stored gallery.
    """

    numeric: list[str]
    means: Floats
    scales: Floats
    categories: dict[str, list[str]]
    is_centred: bool  # Vectors are not, since a cosine or a divergence depends on the origin.

    @classmethod
    def fit(cls, items: pd.DataFrame, *, standardize: bool) -> Self:
        """Find the columns' statistics. Without ``standardize``, numbers stay as they are."""
        numbers = items.select_dtypes("number")
        means, deviations = np.empty((2, numbers.shape[1]))
        for block in row_blocks(len(means), 1 + _BLOCK_CELLS // max(1, len(numbers))):
            means[block], deviations[block] = _moments(numbers.iloc[:, block].astype(np.float64))
        scales = np.divide(1, deviations, out=np.zeros_like(means), where=deviations > 0)
        categories = {name: sorted(items[name].unique()) for name in items if name not in numbers}
        if standardize:
            return cls(list(numbers), means, scales, categories, is_centred=True)
        if _is_single(items) and np.all(abs(means) + deviations < _FAR_FROM_OVERFLOW):
            means = means.astype(np.float32)
        return cls(list(numbers), means, np.ones_like(means), categories, is_centred=False)

    @property
    def width(self) -> int:
        return len(self.numeric) + sum(map(len, self.categories.values()))

    def transform(self, items: pd.DataFrame) -> Floats:
        """Encode items. A category that ``fit`` never saw is equally far from all that it did."""
        dtype = self.means.dtype if _is_single(items) else np.float64
        vectors, start = np.zeros((len(items), self.width), dtype), len(self.numeric)
        for block in row_blocks(len(items), 1 + _BLOCK_CELLS // max(1, start)):
            numbers = self._numbers(items.iloc[block])
            numbers = np.where(np.isnan(numbers), self.means, numbers)
            if self.is_centred:
                numbers -= self.means
                numbers *= self.scales
            vectors[block, :start] = numbers
        for name, categories in self.categories.items():
            codes = pd.Index(categories).get_indexer(items[name])
            vectors[codes >= 0, start + codes[codes >= 0]] = 1
            start += len(categories)
        return vectors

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
        return {
            name: sorted(set(pd.Series(items[name]).unique()) - {*known})[: _NAMED + 1]
            for name, known in self.categories.items()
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


def _moments(numbers: pd.DataFrame) -> tuple[Floats, Floats]:
    # Relative to the largest value, so that squares stay finite and a constant is exactly 1.
    largest = numbers.abs().max().replace(0, 1)
    relative = numbers / largest
    return (relative.mean() * largest).fillna(0), (relative.std(ddof=0) * largest).fillna(0)
