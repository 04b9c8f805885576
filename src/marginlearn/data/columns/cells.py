"""Read a column's cells as text, and name those that are not of the column's kind."""

import unicodedata
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools
from marginlearn._base.errors import quoted
from marginlearn.data.formats.table import MISSING, Table, cell_text

_NAMED_CELLS = 5


def column_text(column: pd.Series, decimal: str = ".") -> pd.Series:
    """Return every cell as text without surrounding spaces, and "" where it is missing."""
    if not isinstance(column.dtype, pd.StringDtype) and column.dtype.kind not in "iu":
        column = column.astype(object).map(partial(cell_text, decimal=decimal), na_action="ignore")
    return column.astype("str").fillna("").str.strip()


def normalized(text: pd.Series, form: Literal["NFC", "NFKC"] = "NFC") -> pd.Series:
    """Bring texts to one Unicode form. In pandas 3.0, ``str.normalize`` never composes."""
    if text.str.isascii().all():
        return text
    codes, cells = pd.factorize(text)
    forms = pd.array([unicodedata.normalize(form, cell) for cell in cells], "str")
    return pd.Series(forms.take(codes), text.index)


def category_text(column: pd.Series) -> pd.Series:
    """Normalise categories, so that letter case, Unicode form and a final ".0" do not count."""
    codes, cells = pd.factorize(column_text(column))
    text = normalized(pd.Series(cells), "NFKC").str.lower()
    return text.str.replace(r"^(\d+)\.0$", r"\1", regex=True).take(codes).set_axis(column.index)


def is_blank(cell: Any) -> bool:
    return not cell.strip() if isinstance(cell, str) else pd.isna(cell) is True


def are_stray(text: pd.Series, values: np.ndarray) -> Bools:
    """Find the cells that gave no value, and do not say that they are missing."""
    is_stray = np.isnan(values)
    is_stray[is_stray] = (
        ~text[is_stray].str.fullmatch(f"(?:{MISSING.pattern})", case=False).to_numpy()
    )
    return is_stray


def named_cells(table: Table, name: str, is_chosen: Bools) -> str:
    """Quote the first of these cells with its row, then a few that differ, and count the rest."""
    cells = column_text(table.frame[name][is_chosen])
    (_, first), *others = cells.drop_duplicates()[:_NAMED_CELLS].items()
    more = [f"{quoted(cell)} in row {row}" for row, cell in others]
    more += [f"{n:,} more"] if (n := len(cells) - 1 - len(others)) else []
    rest = f" (and {', '.join(more)})" if more else ""
    return f"{quoted(first)} in {table.place(int(is_chosen.argmax()))}{rest}"
