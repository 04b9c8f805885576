"""Read a table of queries and the items that answer them."""

import re
import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, counted, listed, option, quoted
from marginlearn.data.columns.cells import named_cells
from marginlearn.data.dataset.labels import are_blank, as_table, as_text, positions_of, respelled
from marginlearn.data.dataset.pairs import read_grades
from marginlearn.data.formats.table import Table

QUERY = "query"
_QUERY_NAME = r"(?i)(search.?)?(query|queries|question|q|terms?)(.?text)?"
_GRADE_NAME = (
    r"(?i)(is.?|n.?)?(grade|rel|relevan(t|ce)|score|rating|label|weight|gain|count|judge?ment"
    r"|click(s|ed)?)(.?(grade|score|count|level))?|3"
)


class ClickColumns(NamedTuple):
    query: str
    id: str
    grade: str | None


class Clicks(NamedTuple):
    """The rows of the table that name a query and an answer to it."""

    rows: Ints
    items: Ints
    grades: Floats


def click_columns(table: Table, id: str | None, others: list[Any]) -> ClickColumns:
    """Find the columns by name, or else in the order of a query, an id and a grade.

    ``id`` is what the items' ids are called, and ``others`` are columns with other parts.
    """
    taken = {table.find(str(name)) for name in others}
    names = [name for name in table.frame.columns if name not in taken]
    grade = table.find("grade") or next((n for n in names if re.fullmatch(_GRADE_NAME, n)), None)
    query = table.find(QUERY) or next((n for n in names if re.fullmatch(_QUERY_NAME, n)), None)
    own = next(filter(None, map(table.find, [id or "id", "id"])), None)
    rest = [name for name in names if name not in (grade, query, own)]
    if table.holds_vectors or (None in (query, own) and len(rest) != [query, own].count(None)):
        table.check_several_columns()
        raise InputError(
            f"{table.source} has the columns {listed(table.frame.columns)}; name the one with the "
            "queries query, the one with their answers' ids id, and one with grades, if any, grade."
        )
    found = ClickColumns(query or rest.pop(0), own or rest.pop(0), grade)
    if grade is None and len(rest) == 1:
        warnings.warn(
            f"Column {quoted(rest[0])} of {table.source} is not used; if it says how well an item "
            "answers, name it grade.",
            stacklevel=2,
        )
    return found


def id_column_of(items: Table, clicks: Table, columns: ClickColumns) -> str | None:
    """Find the items' column that the clicks name. Without one, they name rows or files."""
    if items.holds_vectors or items.is_listing:
        return None
    if own := items.find(columns.id) or items.find("id"):
        return own
    wanted = pd.Index(as_text(clicks.frame[columns.id])).unique()
    for name, column in items.frame.items():
        if (cells := pd.Index(as_text(column))).is_unique and wanted.isin(cells).mean() > 0.9:
            raise InputError(
                f"The ids in {clicks.source} may be those in column {quoted(name)} of "
                f"{items.source}; if so, pass {option('id', name)}, and if they are row numbers, "
                "add a column id that has them."
            )
    return None


def read_clicks(table: Table, columns: ClickColumns, ids: Labels, where: str) -> Clicks:
    """Leave out rows with a grade of 0 or less, and with a warning those that name nothing."""
    items = positions_of(table.frame[columns.id], ids)
    has_query, has_id = (~are_blank(table.frame[name]) for name in (columns.query, columns.id))
    if (is_unknown := has_id & (items < 0)).any():
        # Beside a blank, pandas writes 7 as 7.0; and a spreadsheet writes 007 as 7.
        cells = as_text(table.frame[columns.id][is_unknown])
        items[is_unknown] = positions_of(respelled(cells, as_text(ids)), ids)
        is_unknown &= items < 0
    if is_unknown.any() and (items < 0).all():
        raise InputError(
            f"None of the ids in column {quoted(columns.id)} of {table.source} "
            f"({listed(pd.unique(as_text(table.frame[columns.id])), 3)}) is among those of {where} "
            f"({listed(ids, 3)}); check the columns' names, and {option('id')}."
        )
    grades: Floats = np.ones(len(items))
    if columns.grade is not None:
        grades = read_grades(as_table(table, columns.grade, "grade"))
    if not len(rows := np.flatnonzero(has_query & (items >= 0) & (grades > 0))):
        raise InputError(
            f"No row of {table.source} has a query, an id and a grade above 0; add some."
        )
    if is_unknown.any():
        warnings.warn(
            f"Left out {counted(int(is_unknown.sum()), 'row')} whose id is not among those of "
            f"{where}: {named_cells(table, columns.id, is_unknown)}.",
            stacklevel=2,
        )
    if (is_empty := ~(has_query & has_id)).any():
        warnings.warn(
            f"Left out {counted(int(is_empty.sum()), 'row')} with no query or no id: "
            f"{table.places(is_empty)}.",
            stacklevel=2,
        )
    return Clicks(rows, items[rows], grades[rows])
