"""Refuse a last row that sums the others, or that calls itself a total."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn.data.formats.table import Table

_SUMMARY = re.compile(r"\s*((grand |sub)?totals?|sum|average|mean):?\s*", re.IGNORECASE)
# In fewer rows than this, a class may be called Total and have one row by chance.
_MIN_ROWS = 10


class TotalsDetector:
    """Running sums over a table's chunks, to detect a last row of totals."""

    def __init__(self) -> None:
        self._sums: Any = 0.0
        self._terms: Any = 0
        self._names: Counter[tuple[str, str]] = Counter()  # a column, and a cell such as "Total"

    @np.errstate(over="ignore", invalid="ignore")  # A sum beyond all floats is no total.
    def check(self, table: Table, numbers: Mapping[str, Floats]) -> None:
        """Add a chunk's numeric features to the sums. At the last chunk, test its last row."""
        above = [np.nan_to_num(each[:-1] if table.is_last else each) for each in numbers.values()]
        self._sums += np.array([each.sum() for each in above])
        self._terms += np.array([np.count_nonzero(each) for each in above])
        words = table.frame.drop(columns=list(numbers))
        for name, column in words.items():
            self._names.update((name, cell) for cell in _summary_names(column))
        if not table.is_last:
            return
        last = np.array([each[-1] for each in numbers.values()])
        # With few terms, one column may sum up by chance.
        is_filled = np.abs(last) > 0
        sums = np.isclose(last, self._sums, rtol=1e-3, atol=0)[is_filled & (self._terms >= 3)]
        is_named = any(
            isinstance(cell, str) and self._names[name, cell] == 1
            for name, cell in words.tail(1).astype(object).iloc[0].items()
        )
        is_long = table.start + len(table.frame) >= _MIN_ROWS
        has_many = len(sums) >= 3 or self._terms[is_filled].sum() >= 20
        if (is_named and (sums.any() or is_long)) or (len(sums) and sums.all() and has_many):
            raise InputError(
                f"The last row, {table.place(-1)}, looks like totals and not an item; delete it."
            )


def _summary_names(column: pd.Series) -> list[str]:
    if isinstance(column.dtype, pd.StringDtype):
        return column[column.str.fullmatch(_SUMMARY.pattern, case=False, na=False)].tolist()
    cells = column.tolist() if column.dtype.kind == "O" else []
    return [cell for cell in cells if isinstance(cell, str) and _SUMMARY.fullmatch(cell)]
