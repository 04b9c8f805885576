"""A table as the user sees it: named columns, and rows that messages can point to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, listed, option, option_name, quoted, suggestion


class AmbiguousFormatError(InputError):
    """An error for rows that can be read in two ways. Later rows may resolve it."""


@dataclass(frozen=True)
class Table:
    """A whole table, or a chunk of its rows.

    ``frame``'s index holds row numbers: a spreadsheet's for a file that has a header row.
    """

    frame: pd.DataFrame
    source: str
    decimal: str | None = None
    thousands: str | None = None
    separator: str | None = None
    is_array: bool = False
    is_libsvm: bool = False  # Then columns that do not occur are zero.
    is_listing: bool = False  # of image files, whose names are the index and the ids
    own_label: str | None = None  # the label column, in a format that says which it is
    own_item: tuple[str, str] | None = None  # name and kind of a sole feature named by the reader
    folder: Path | None = None  # that its paths are relative to
    start: int = 0  # how many rows came before this chunk
    is_last: bool = True
    gains_columns: bool = False  # Rows name their own cells, so later ones may bring more columns.

    @property
    def holds_vectors(self) -> bool:
        """Whether the rows are plain vectors, which have no id column and no row of totals."""
        return self.is_array or self.is_libsvm

    def find(self, name: str) -> str | None:
        """Return the column of this name, or the one that differs only in case and spacing."""
        if name in self.frame.columns:
            return name
        alike = self._columns_by_normalized_name.get(_normalized(name), [])
        if len(alike) > 1:
            raise InputError(
                f"{self.source} has no column {quoted(name)}, but has {listed(alike)}; "
                "spell the name exactly."
            )
        return alike[0] if alike else None

    def require(self, name: object) -> str:
        """Return the column that `find` does, or raise with the likely cause."""
        found = self.find(str(name))
        if found is None:
            if re.search(rf"\b{re.escape(str(name))}\b", self.frame.columns[0], re.IGNORECASE):
                self.check_several_columns()
            self.check_not_below_a_title(str(name))
            hint = suggestion(name, self.frame.columns)
            raise InputError(f"{self.source} has no column {quoted(name)}. {hint}")
        return found

    def check_several_columns(self) -> None:
        if len(self.frame.columns) == 1 and self.separator is not None:
            raise InputError(
                f"{self.source} has a single column, {quoted(self.frame.columns[0])}; "
                f"if it should have more, pass their separator to {option_name('sep')}."
            )

    def check_not_below_a_title(self, name: str) -> None:
        """Raise if a missing column's name is in one of the first rows, below a title."""
        if self.holds_vectors or self.folder is None:
            return
        wanted = _normalized(name)
        for row, cells in self.frame.head(20).iterrows():
            if any(isinstance(cell, str) and _normalized(cell) == wanted for cell in cells):
                raise InputError(
                    f"{self.source} names the column {quoted(name)} in row {row}, below what looks "
                    f"like a title; pass {option('header_row', row)}."
                )

    def place(self, position: int) -> str:
        """Describe a row for a message, such as "row 3 of a.csv"."""
        if self.is_listing:
            return str(Path(self.folder or "", self.frame.index[position]))
        return f"row {self.frame.index[position]} of {self.source}"

    def and_more(self, count: int) -> str:
        """Return the phrase that follows the first of ``count`` faults in a message."""
        return f" and {'' if self.is_last else 'at least '}{count - 1:,} more" if count > 1 else ""

    @cached_property
    def _columns_by_normalized_name(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for name in self.frame.columns:
            columns.setdefault(_normalized(name), []).append(name)
        return columns


def cell_text(value: Any, decimal: str = ".") -> str:
    """Format a typed cell as a spreadsheet shows it: 3.0 is "3"."""
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0").replace(".", decimal)
    return str(value)


def joined(chunks: Sequence[Table]) -> Table:
    """Concatenate consecutive chunks into one table."""
    last, frames = chunks[-1], [chunk.frame for chunk in chunks]
    if len(chunks) == 1:
        return last
    if last.is_libsvm:
        zeros = last.frame.select_dtypes("number").columns
        frames = [
            each.reindex(columns=zeros.union(each.columns, sort=False), fill_value=0.0)
            for each in frames
        ]
    frame = pd.concat(frames)
    # pandas forgets that a column holds categories if its parts have different ones.
    categorical = last.frame.select_dtypes("category").columns
    if len(categorical):
        frame = frame.astype(dict.fromkeys(categorical, "category"))
    return replace(last, frame=frame, start=chunks[0].start)


def _normalized(name: str) -> str:
    return " ".join(name.replace("_", " ").casefold().split())
