"""Read a few rows from Python whose cells need no parsing, in a tenth of pandas' time.

Whatever might call for a warning, an error or a conversion is left to the usual readers.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Labels
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.formats.table import Table, cell_text, name_key

_MOST_CELLS = 4096
_NUMBERS = {int, float, np.int64, np.float64}
_CATEGORIES = {str, bool, *_NUMBERS}


class PlainRows(NamedTuple):
    numbers: Floats  # a column for each feature that is one, with NaN where it is missing
    categories: dict[str, list[str]]  # in lower case, if they are ASCII
    ids: Labels


def read_plain_rows(schema: Schema, data: Any) -> PlainRows | None:
    """Read an array, a frame or records that have just the schema's names; or else return None."""
    if type(data) is Table:
        data = data.frame.to_numpy() if data.is_array else data.frame
    if type(data) is np.ndarray:
        return _of_array(schema, data)
    if schema.units or schema.numbered_from is not None or schema.array_width is not None:
        return None
    if (columns := _columns(data)) is None or (ids := _ids(schema, columns)) is None:
        return None
    numbers, categories = [], {}
    for name, kind in schema.features.items():
        types = {*map(type, cells := columns.get(name, [()]))} - {type(None)}
        if kind == "number" and types <= _NUMBERS:
            numbers.append(cells)
        elif kind == "category" and types <= _CATEGORIES and len(types - {str}) <= 1:
            categories[name] = [*map(_category, cells)]
        else:
            return None
    try:
        return _checked(np.array(numbers, np.float64).reshape(-1, len(ids)).T, categories, ids)
    except OverflowError:
        return None


def _of_array(schema: Schema, array: Any) -> PlainRows | None:
    width = len(schema.features)
    is_plain = (
        array.shape[1:] == (schema.array_width,) == (width,)
        and 0 < array.size <= _MOST_CELLS
        and array.dtype.char in "fdl"
        and set(schema.features.values()) == {"number"}
        and not np.isnan(array).any()
    )
    return _checked(array.astype(np.float64), {}, np.arange(len(array))) if is_plain else None


def _columns(data: Any) -> dict[str, Sequence[Any]] | None:
    if type(data) is pd.DataFrame and 0 < data.size <= _MOST_CELLS:
        names, cells = data.columns.tolist(), data.to_numpy(object).T.tolist()
    else:
        rows = [data] if type(data) is dict else data
        if type(rows) is not list or not rows or type(rows[0]) is not dict:
            return None
        if not 0 < len(rows) * len(names := [*rows[0]]) <= _MOST_CELLS:
            return None
        if any(type(row) is not dict or row.keys() != rows[0].keys() for row in rows):
            return None
        cells = [[row[name] for row in rows] for name in names]
    if {*map(type, names)} != {str} or len({*map(str.strip, names)}) < len(names):
        return None
    return dict(zip(names, cells, strict=True))


def _ids(schema: Schema, columns: dict[str, Sequence[Any]]) -> Labels | None:
    if schema.id is None or name_key(schema.id) not in map(name_key, columns):
        return np.arange(len(next(iter(columns.values()))))
    cells = columns.get(schema.id, [None])
    if all(type(cell) is int and abs(cell) < 2**63 for cell in cells):
        return np.array(cells, np.int64)
    is_text = all(
        type(cell) is str and cell.isprintable() and cell.strip() == cell for cell in cells
    )
    return np.array(cells, object) if is_text and all(cells) else None


def _category(cell: Any) -> str:
    text = "" if cell is None or cell != cell else cell_text(cell)
    return text.lower() if text.isascii() else text


def _checked(numbers: Floats, categories: dict[str, list[str]], ids: Labels) -> PlainRows | None:
    is_filled: Any = [
        (~np.isnan(numbers)).any(axis=1),
        *([*map(bool, c)] for c in categories.values()),
    ]
    is_sound = np.any(is_filled, axis=0).all() and not np.isinf(numbers).any()
    return PlainRows(numbers, categories, ids) if is_sound else None
