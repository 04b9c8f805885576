"""Score predicted sets of tags."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Labels
from marginlearn.evaluation._scores import Score, _ratio


class TagScores:
    """Compares two matrices of booleans, with a row for each item and a column for each tag.

    A tag that is neither true nor predicted anywhere has no part in the macro F1.
    """

    def __init__(self, truth: Any, predicted: Any) -> None:
        self._true, self._given = (csr_array(each, dtype=float) for each in (truth, predicted))
        self._hits, self._both = self._true.multiply(self._given), self._true + self._given

    def overall(self) -> dict[str, Score]:
        return {"micro_f1": self._micro_f1, "macro_f1": self._macro_f1}

    def by_tag(self, names: Labels) -> dict[str, dict[str, float]]:
        """Return the precision, recall and size of each tag that is true or predicted somewhere."""
        counts = (each.sum(axis=0).tolist() for each in (self._hits, self._given, self._true))
        return {
            name: {"precision": hits / (given or 1), "recall": hits / (true or 1), "n": int(true)}
            for name, hits, given, true in zip(names, *counts, strict=True)
            if given or true
        }

    def _micro_f1(self, weights: Floats) -> Floats:
        return _ratio(2 * weights @ self._hits.sum(axis=1), weights @ self._both.sum(axis=1))

    def _macro_f1(self, weights: Floats) -> Floats:
        each = _ratio(2 * weights @ self._hits, weights @ self._both)
        return _ratio(np.nansum(each, axis=1), np.isfinite(each).sum(axis=1).astype(float))
