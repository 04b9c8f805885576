"""Read a table of pairs or triplets, whose cells are the items themselves or their ids."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, listed, option, quoted
from marginlearn.data.columns.cells import (
    category_text,
    column_text,
    parse_numbers,
    stray_cell_error,
)
from marginlearn.data.columns.images import holds_image_names
from marginlearn.data.columns.vectors import holds_vectors, read_vectors
from marginlearn.data.dataset.labels import as_text, filled_column
from marginlearn.data.formats.table import Table

_SAME = ["1", "+1", "true", "t", "yes", "y", "same", "similar", "match", "duplicate"]
_DIFFERENT = ["0", "-1", "false", "f", "no", "n", "different", "dissimilar"]


def read_same(table: Table) -> Floats:
    """Read a table's only column as 1 for the same and 0 for different."""
    words = category_text(table.frame.iloc[:, 0]).str.removesuffix(".0")
    if (stray := ~words.isin(_SAME + _DIFFERENT)).any():
        raise InputError(
            f"{quoted(words[stray].iloc[0])} in {table.place(int(stray.argmax()))} says neither "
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
    values = parse_numbers(table, name).values
    if (stray := np.isnan(values)).any():
        raise stray_cell_error(table, name, "number", stray, "fix it, or delete the row")
    return values


def member_columns(table: Table, members: Sequence[str]) -> list[str]:
    names = [table.require(name) for name in members]
    if len(set(names)) < len(names):
        raise InputError(f"The columns {listed(names)} are not all different; name each once.")
    return names


def rows_by_id(table: Table, members: Sequence[str], ids: Labels, where: str) -> Ints:
    known, columns = pd.Index(as_text(pd.Series(ids))), []
    for name in member_columns(table, members):
        cells = column_text(filled_column(table, name, f"id in column {quoted(name)}"))
        columns.append(known.get_indexer(cells))
        if (unknown := columns[-1] < 0).any():
            first = int(unknown.argmax())
            raise InputError(
                f"The id {quoted(cells.iloc[first])} in {table.place(first)} is not among those of "
                f"{where} ({listed(known, 3)}); add the item, or check {option('items')} and "
                f"{option('id')}."
            )
    return np.column_stack(columns)


def look_like_ids(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"\S*\d\S*").mean() > 0.9)


def inline_kind(table: Table, members: Sequence[str]) -> str:
    columns = [table.frame[name] for name in member_columns(table, members)]
    if holds_vectors(columns[0]):
        return "vector"
    if holds_image_names(columns[0]):
        return "image"
    cells = column_text(pd.concat(columns))
    if look_like_ids(cells):
        raise InputError(
            f"The cells of {listed(members)} look like ids, such as {quoted(cells.iloc[0])}; pass "
            f"the table that they name to {option('items')}, or {option('text', members[0])} if "
            "they are text."
        )
    return "text"


def inline_items(table: Table, members: Sequence[str], kind: str) -> tuple[Table, Ints, Labels]:
    """Return a table of the distinct items, each cell's row in it, and their ids.

    A text or a path is its own id. Vectors are counted.
    """
    names = member_columns(table, members)
    if kind == "vector":
        width = len(read_vectors(table, names[0], None)[0])
        columns = [read_vectors(table, name, width) for name in names]
    else:
        columns = [
            column_text(filled_column(table, name, f"{kind} in column {quoted(name)}"))
            for name in names
        ]
    cells = np.column_stack([column.to_numpy(object) for column in columns]).ravel()
    keys = [cell.astype(float).tobytes() for cell in cells] if kind == "vector" else cells
    codes = pd.factorize(np.array(keys, dtype=object))[0]
    firsts = np.unique(codes, return_index=True)[1]
    frame = pd.DataFrame({kind: cells[firsts]}, index=table.frame.index[firsts // len(names)])
    items = Table(frame, table.source, own_item=(kind, kind), folder=table.folder)
    ids = np.arange(len(firsts)) if kind == "vector" else cells[firsts]
    return items, codes.reshape(-1, len(names)), ids
