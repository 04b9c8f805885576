"""Read tables of pairs, and the column that says how alike the items of each pair are."""

import re
import warnings
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, listed, option, quoted
from marginlearn.data.columns.cells import category_text, named_cells
from marginlearn.data.columns.marks import NumberReader
from marginlearn.data.dataset.reading import read_table
from marginlearn.data.faults import NoRowsError
from marginlearn.data.formats.options import ReadOptions
from marginlearn.data.formats.table import Table

PAIR_COLUMNS = ("left", "right", "same")

_SAME = ["1", "+1", "true", "t", "yes", "y", "same", "similar", "match", "duplicate"]
_DIFFERENT = ["0", "-1", "false", "f", "no", "n", "different", "dissimilar"]
_ANSWERS = ["1", "0", "true", "false", "yes", "no"]  # that no column is named
_LABEL_NAME = r"(?i)(is.?)?(same|label|match|duplicate|answer)"
_OPPOSITE_NAME = r"(?i)differ|distinct|mismatch|^no[nt]?[ _-]"
_RIGHT_NAME = r"(?i)(^|[ _-])(right|rtable)($|[ _-])"


def read_pair_table(given: Any, options: ReadOptions) -> Table | None:
    """Read a table of pairs of ids, or return None if it has no rows.

    The options were given for other tables, and this one may have been written by us. So they are
    used only if it cannot be read without them.
    """
    is_rows = isinstance(given, list | tuple) and not any(isinstance(r, dict) for r in given[:1])
    if is_rows or isinstance(given, np.ndarray | pd.MultiIndex):
        given = pd.DataFrame(list(given), dtype=object)  # Ids must not become floats.
    try:
        return _with_header_settled(given, {})
    except NoRowsError:
        return None
    except InputError:
        if not any(options.values()):
            raise
        return _with_header_settled(given, options)


def _with_header_settled(given: Any, options: ReadOptions) -> Table:
    """Read a first row that ends in an answer as data. In pairs, a header is often left out."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"Row \d+ of .* was read as (data|the header)")
        table = read_table(given, options, PAIR_COLUMNS)
        last = table.frame.columns[-1].lower()
        if isinstance(given, str | PathLike) and table.frame.shape[1] == 3 and last in _ANSWERS:
            table = read_table(given, options | {"no_header": True})
    pair_columns(table)
    return table


def pair_columns(table: Table) -> list[str]:
    """Find the columns of the left id, the right id and, if there is one, the label.

    Names settle it where they can, and the order does the rest.
    """
    named, columns = [table.find(name) for name in PAIR_COLUMNS], table.frame.columns.tolist()
    if None not in named:
        return [*map(str, named)]
    if len(columns) not in (2, 3) or table.is_sparse:
        table.check_several_columns()
        raise InputError(
            f"{table.source} has the columns {listed(columns)}; give pairs as just three, a left "
            "id, a right id and 1 or 0, or name those left, right and same."
        )
    if len(columns) == 3:
        columns.sort(key=lambda name: bool(re.fullmatch(_LABEL_NAME, name)))
        if re.search(_OPPOSITE_NAME, columns[2]):
            raise InputError(
                f"In {table.source}, a 1 under {quoted(columns[2])} could mean either; name the "
                "column same, and write 1 for a match."
            )
    if re.search(_RIGHT_NAME, columns[0]) and not re.search(_RIGHT_NAME, columns[1]):
        columns[:2] = columns[1], columns[0]
    return columns


def read_same(table: Table, remedy: str | None = None) -> Floats:
    """Read a table's only column as 1 for the same and 0 for different."""
    remedy = remedy or f"pass the column to {option('score')} if it holds grades"
    words = category_text(table.frame.iloc[:, 0]).str.removesuffix(".0")
    if (stray := ~words.isin(_SAME + _DIFFERENT)).any():
        raise InputError(
            f"{named_cells(table, table.frame.columns[0], stray.to_numpy())} says neither "
            f"same nor different; write 1 or 0, or {remedy}."
        )
    if {"1", "0", "-1"} <= set(words):
        raise InputError(
            f"{table.source} labels pairs as 1, 0 and -1; keep two of these, or {remedy}."
        )
    return words.isin(_SAME).to_numpy(np.float64)


def read_grades(table: Table) -> Floats:
    """Read a table's only column as numbers."""
    name = table.frame.columns[0]
    values = NumberReader({}).read(table, {name: name}, "fix that, or delete the row")[name]
    if (is_missing := np.isnan(values)).any():
        raise InputError(
            f"Column {quoted(name)} has no grade in {table.places(is_missing)}; "
            "fill it in, or delete the row."
        )
    return values
