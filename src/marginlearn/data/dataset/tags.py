"""Read several labels a row: a list, or a text in which ; or | parts them."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels, as_array
from marginlearn._base.errors import InputError, counted, listed, option, quoted
from marginlearn.data.columns.cells import category_text, is_blank
from marginlearn.data.dataset.labels import as_text, is_name
from marginlearn.data.formats.objects import as_column
from marginlearn.data.formats.table import Table

_LISTS = list, tuple, set, frozenset, np.ndarray
_LOOKED_AT = 5000


def read_tags(table: Table, given: Any, known: Collection[str] = ()) -> list[Labels]:
    """Return each row's tags as text. ``given`` is a column's name, or a value for each row.

    Commas part tags only where nothing else does, and never one that is ``known``.
    """
    cells = table.frame[table.require(given)] if is_name(given) else tag_cells(given)
    if len(cells) != len(table.frame):
        raise InputError(
            f"{table.source} has {counted(len(table.frame), 'row')}, but tags has {len(cells):,}; "
            "give a column's name, or the tags of each row."
        )
    rows = _split(cells.tolist(), set(known))
    texts = _in_one_case(as_text(pd.Series([tag for row in rows for tag in row], dtype=object)))
    return [row[row != ""] for row in np.split(texts, np.cumsum([*map(len, rows)])[:-1])]


def tag_cells(given: Any) -> pd.Series:
    """Return values as one cell a row. In a matrix of 0 and 1, each column is a tag."""
    matrix = given.toarray() if hasattr(given, "toarray") else as_array(given)
    with suppress(ValueError, TypeError):  # Lists of different lengths are no matrix.
        marks = np.asarray(matrix)
        if marks.ndim == 2 and marks.shape[1] > 1 and np.isin(marks, [0, 1]).all():
            names = np.array(getattr(matrix, "columns", range(marks.shape[1])), object)
            return pd.Series([names[row == 1] for row in marks], dtype=object)
    return as_column(given)


def warn_if_tags(column: pd.Series) -> None:
    """Point out labels that are lists, whose parts come again in other company."""
    cells = pd.unique(column.iloc[:_LOOKED_AT].map(_hashable).to_numpy(object)).tolist()
    rows = _split(cells, None)
    several = [(cell, row) for cell, row in zip(cells, rows, strict=True) if len(row) > 1]
    counts = Counter(str(tag).strip() for row in rows for tag in row)
    is_repeated = sum(counts.values()) >= 1.3 * len(counts)
    if len(several) >= len(cells) / 10 and several and is_repeated:
        warnings.warn(
            f"Labels such as {quoted(';'.join(map(str, several[0][1])))} look like lists, and each "
            f"list is taken as one class; for several labels a row, use {option('tags')} instead.",
            stacklevel=2,
        )


def _in_one_case(tags: Labels) -> Labels:
    """Give tags that differ only in letter case their commonest spelling."""
    spellings = pd.Series(pd.Series(tags, dtype=object).value_counts().index, dtype=object)
    usual = spellings.groupby(category_text(spellings)).transform("first")
    if (is_rarer := usual != spellings).any():
        warnings.warn(
            f"Took the tags {listed(spellings[is_rarer])} for {listed(usual[is_rarer])}; "
            "if they are different, spell them so.",
            stacklevel=2,
        )
    return usual.to_numpy(object)[pd.Index(spellings).get_indexer(tags)]


def _hashable(cell: Any) -> Any:
    return tuple(map(str, cell)) if isinstance(cell, _LISTS) else cell


def _split(cells: list[Any], known: set[str] | None) -> list[list[Any]]:
    cells = [_parsed(cell) if isinstance(cell, str) else cell for cell in cells]
    has_marks = any(isinstance(cell, str) and re.search("[;|]", cell) for cell in cells)
    marks = re.compile(r"[;|\n]" if has_marks or known is None else r"[,\n]")

    def tags_in(cell: Any) -> list[Any]:
        if isinstance(cell, _LISTS):
            return [tag for tag in cell if not is_blank(tag)]
        if isinstance(cell, str) and cell.strip() not in (known or ()):
            return marks.split(cell)
        return [] if is_blank(cell) else [cell]

    return [*map(tags_in, cells)]


def _parsed(text: str) -> Any:
    """Read a list as Python, JSON, NumPy or PostgreSQL writes it into a cell."""
    if (whole := text.strip())[:1] + whole[-1:] not in ("[]", "{}"):
        return text
    inner = whole[1:-1]
    parts = re.findall(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[^,;\s][^,;]*""", inner)
    if re.fullmatch(r"[\d\s]+", inner):
        parts = inner.split()
    with suppress(SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return [_unquoted(part) if part[0] in "'\"" else part for part in parts]
    return text


def _unquoted(part: str) -> str:
    # JSON writes a character past U+FFFF as two escapes.
    return str(ast.literal_eval(part)).encode("utf-16", "surrogatepass").decode("utf-16")
