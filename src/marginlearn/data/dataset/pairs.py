"""Read the column that says how alike the items of each pair are."""

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, option, quoted
from marginlearn.data.columns.cells import category_text, named_cells
from marginlearn.data.columns.marks import NumberReader
from marginlearn.data.formats.table import Table

_SAME = ["1", "+1", "true", "t", "yes", "y", "same", "similar", "match", "duplicate"]
_DIFFERENT = ["0", "-1", "false", "f", "no", "n", "different", "dissimilar"]


def read_same(table: Table) -> Floats:
    """Read a table's only column as 1 for the same and 0 for different."""
    words = category_text(table.frame.iloc[:, 0]).str.removesuffix(".0")
    if (stray := ~words.isin(_SAME + _DIFFERENT)).any():
        raise InputError(
            f"{named_cells(table, table.frame.columns[0], stray.to_numpy())} says neither "
            f"same nor different; write 1 or 0, or pass the column to {option('score')} if it "
            "holds grades."
        )
    if {"1", "0", "-1"} <= set(words):
        raise InputError(
            f"{table.source} labels pairs as 1, 0 and -1; keep two of these, or pass "
            f"{option('score')}."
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
