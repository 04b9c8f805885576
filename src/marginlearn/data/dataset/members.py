"""Read the columns that name the members of pairs or triplets: the items, or their ids."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import InputError, listed, option, quoted
from marginlearn.data.columns.cells import column_text, named_cells
from marginlearn.data.columns.images import folder_of, holds_image_names
from marginlearn.data.columns.vectors import holds_vectors, read_vectors, vector_width
from marginlearn.data.dataset.labels import as_text, filled_column, positions_of
from marginlearn.data.faults import all_of
from marginlearn.data.formats.table import Table


def member_columns(table: Table, members: Sequence[str]) -> list[str]:
    names = all_of(partial(table.require, name) for name in members)
    if len(set(names)) < len(names):
        raise InputError(f"The columns {listed(names)} are not all different; name each once.")
    return names


def rows_by_id(table: Table, members: Sequence[str], ids: Labels, where: str) -> Ints:
    def rows(name: str) -> Ints:
        found = positions_of(filled_column(table, name, f"id in column {quoted(name)}"), ids)
        if (found < 0).any():
            raise InputError(
                f"The id {named_cells(table, name, found < 0)} is not among those of {where} "
                f"({listed(ids, 3)}); add the item, or check {option('items')} and {option('id')}."
            )
        return found

    return np.column_stack(all_of(partial(rows, name) for name in member_columns(table, members)))


def _look_like_ids(cells: pd.Series) -> bool:
    return bool(cells.str.fullmatch(r"\S*\d\S*").mean() > 0.9)


def _inline_kind(table: Table, members: Sequence[str]) -> str:
    columns = [table.frame[name] for name in member_columns(table, members)]
    if holds_vectors(columns[0]):
        return "vector"
    if holds_image_names(columns[0]):
        return "image"
    cells = column_text(pd.concat(columns))
    if _look_like_ids(cells):
        raise InputError(
            f"The cells of {listed(members)} look like ids, such as {quoted(cells.iloc[0])}; pass "
            f"the table that they name to {option('items')}, or {option('text', members[0])} if "
            "they are text."
        )
    return "text"


def inline_items(
    table: Table, members: Sequence[str], kinds: Mapping[str, str]
) -> tuple[Table, Ints, Labels]:
    """Return a table of the distinct items, each cell's row in it, and their ids.

    A text or a path is its own id. Vectors are counted.
    """
    names, declared = member_columns(table, members), {table.require(n): kinds[n] for n in kinds}
    kind = next((declared[n] for n in names if n in declared), "") or _inline_kind(table, names)
    if kind == "vector":
        width = vector_width(table, names[0])
        columns = [read_vectors(table, name, width) for name in names]
    else:
        columns = [
            column_text(filled_column(table, name, f"{kind} in column {quoted(name)}"))
            for name in names
        ]
    cells = np.column_stack([column.to_numpy(object) for column in columns]).ravel()
    keys = [cell.astype(float).tobytes() for cell in cells] if kind == "vector" else as_text(cells)
    codes = pd.factorize(np.array(keys, dtype=object))[0]
    firsts = np.unique(codes, return_index=True)[1]
    frame = pd.DataFrame({kind: cells[firsts]}, index=table.frame.index[firsts // len(names)])
    items = Table(frame, table.source, own_item=(kind, kind), folder=table.folder)
    ids = np.arange(len(firsts)) if kind == "vector" else cells[firsts]
    return items, codes.reshape(-1, len(names)), ids


def members_are_ids(table: Table, names: list[str], kind: str, known: Labels, stored: Any) -> bool:
    """Tell known ids, some of which may be mistyped, from items such as the ``stored`` texts."""
    if kind == "vector":
        return not holds_vectors(table.frame[names[0]])
    cells = pd.Series(as_text(pd.concat([table.frame[name] for name in names])))
    ids, texts = pd.Series(as_text(known)), pd.Series(stored, dtype="str")
    if kind == "image":
        return cells.isin(ids).any() and folder_of(table, names[0]) is None
    is_known = cells.isin(ids) & ~cells.isin(texts)
    if is_known.mean() >= 0.5 or (_look_like_ids(cells) and not _look_like_ids(texts)):
        return True
    if ids.str.isdigit().all():  # A few texts may well be numbers.
        return False
    first = cells.iloc[0]
    nearest = process.extractOne(
        first, ids, scorer=OSA.distance, processor=str.casefold, score_cutoff=len(first) // 6
    )
    return bool(is_known.any() or (nearest and len(first) < 50 and not texts.eq(first).any()))
