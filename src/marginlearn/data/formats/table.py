"""A table as the user sees it: named columns, and rows that messages can point to."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools
from marginlearn._base.errors import InputError, listed, option_name, quoted, suggestion
from marginlearn.data.faults import named_rows
from marginlearn.data.formats.options import format_remedy

# These mean "missing" only among numbers and dates. As a label or a category, NA is a name.
MISSING = re.compile(
    r"n/?a|nan|nat|null|none|<na>|\\N|#(n/a|div/0!|value!|ref!|num!|null!|name\?)|-{0,2}|"
    "[?.\N{EN DASH}\N{EM DASH}]",
    re.IGNORECASE,
)
# Roughly a number, a date or a time, which is enough to tell it from a name.
VALUE = re.compile(r"[-−+($€£¥ ]*[.,]?\d([\d\s.,:/'+-]|(?<=\d)[eET](?=[\d+-]))*[Z%)€]?")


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
    is_libsvm: bool = False
    array_width: int | None = None  # of an array, dense or sparse
    is_listing: bool = False  # of a folder's files, whose names are the index and the ids
    own_label: str | None = None  # the label column, in a format that says which it is
    own_item: tuple[str, str] | None = None  # name and kind of a sole feature named by the reader
    folder: Path | None = None  # that its paths are relative to
    start: int = 0  # how many rows came before this chunk
    is_last: bool = True
    gains_columns: bool = False  # Rows name their own cells, so later ones may bring more columns.

    @property
    def is_array(self) -> bool:
        return self.array_width is not None

    @property
    def is_sparse(self) -> bool:
        return self.own_item is not None and self.own_item[1] == "sparse"

    @property
    def holds_vectors(self) -> bool:
        """Whether the rows are plain vectors, which have no id column and no row of totals."""
        return self.is_array or self.is_libsvm

    @property
    def numbered_from(self) -> int | None:
        """0 or 1 if the columns are only counted, as by pandas or for a file without a header."""
        names = self.frame.columns
        if self.is_libsvm or names[0] not in ("0", "1"):
            return None
        counted = [str(int(names[0]) + n) for n in range(len(names))]
        return int(names[0]) if names.tolist() == counted else None

    def find(self, name: str) -> str | None:
        """Return the column of this name, or the one that differs only in case and spacing."""
        if name in self.frame.columns:
            return name
        alike = self._columns_by_key.get(name_key(name), [])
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
            if not self.frame.columns[0].isidentifier():  # One word is no header of several.
                self.check_several_columns()
            hint = suggestion(name, self.frame.columns)
            raise InputError(f"{self.source} has no column {quoted(name)}. {hint}")
        return found

    def check_several_columns(self) -> None:
        if len(self.frame.columns) == 1 and self.separator is not None:
            raise InputError(
                f"{self.source} has a single column, {quoted(self.frame.columns[0])}; "
                f"if it should have more, pass their separator to {option_name('sep')}, "
                f"or {format_remedy()}."
            )

    def place(self, position: int) -> str:
        """Describe a row for a message, such as "row 3 of a.csv"."""
        if self.is_listing:
            return str(Path(self.folder or "", self.frame.index[position]))
        return f"row {self.frame.index[position]} of {self.source}"

    def places(self, is_chosen: Bools) -> str:
        """Describe some rows for a message, such as "rows 3, 5 of a.csv"."""
        rows = self.frame.index[is_chosen]
        return f"{listed(rows) if self.is_listing else named_rows(rows)} of {self.source}"

    @cached_property
    def _columns_by_key(self) -> dict[str, list[str]]:
        columns: dict[str, list[str]] = {}
        for name in self.frame.columns:
            columns.setdefault(name_key(name), []).append(name)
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
    frame = pd.concat(frames)
    # pandas forgets that a column holds categories if its parts have different ones.
    categorical = last.frame.select_dtypes("category").columns
    if len(categorical):
        frame = frame.astype(dict.fromkeys(categorical, "category"))
    return replace(last, frame=frame, start=chunks[0].start)


def name_key(name: str) -> str:
    """Spell a column's name without what does not count: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFC", name).replace("_", " ").casefold().split())
