"""Read tables of pairs, and the column that says how alike the items of each pair are."""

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


def read_pair_table(given: Any, options: ReadOptions) -> Table | None:
    """Read a table of pairs of ids, or return None if it has no rows.

    The options were given for other tables, and this one may have been written by us. So they are
    used only if it cannot be read without them.
    """
    is_rows = isinstance(given, list | tuple) and not any(isinstance(r, dict) for r in given[:1])
    if is_rows or isinstance(given, np.ndarray):  # Ids are no vectors, and must not become floats.
        given = pd.DataFrame(given, dtype=object)
    try:
        pair_columns(table := read_table(given, {}, PAIR_COLUMNS))
    except NoRowsError:
        return None
    except InputError:
        if not any(options.values()):
            raise
        return read_table(given, options, PAIR_COLUMNS)
    return table


def pair_columns(table: Table) -> list[str]:
    """Find the columns of the left id, the right id and, if there is one, the label."""
    named, columns = [table.find(name) for name in PAIR_COLUMNS], table.frame.columns.tolist()
    if named[0] and named[1] and (named[2] or len(columns) <= 3):
        others = [name for name in columns if name not in named[:2]]
        return [named[0], named[1], *([named[2]] if named[2] else others)]
    if len(columns) in (2, 3) and not table.is_sparse:
        return columns
    table.check_several_columns()
    raise InputError(
        f"{table.source} has the columns {listed(columns)}; give pairs as just three, a left id, "
        "a right id and 1 or 0, or name those left, right and same."
    )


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
