"""Read columns whose cells are vectors: lists of numbers, or such lists in print."""

import re
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, as_array
from marginlearn._base.errors import InputError, counted, option, quoted
from marginlearn.data.columns.cells import is_blank
from marginlearn.data.formats.table import Table

_PRINTED = re.compile(r"\s*(?:array\(|tensor\()?\[+([^\[\]]*)\]+(?:,?\s*(?:\w+=[^\[\]]*)?\))?\s*")


def holds_vectors(column: pd.Series) -> bool:
    """Tell whether a column holds vectors, by its first cell that is not blank."""
    if column.dtype.kind != "O":
        return False
    first = as_array(next((cell for cell in column.head(1000) if not is_blank(cell)), None))
    if isinstance(first, str):
        return (vector := _vector(first.replace("...", "0"))) is not None and len(vector) > 2
    return isinstance(first, list | tuple | np.ndarray)


def vector_width(table: Table, name: str) -> int:
    """Return the usual length of a column's first vectors, or 0 if they are none."""
    filled = (cell for cell in table.frame[name] if not is_blank(cell))
    cells = (cell.replace("...", "0") if isinstance(cell, str) else cell for cell in filled)
    lengths = [
        len(each)
        for _, cell in zip(range(20), cells, strict=False)
        if (each := _vector(cell)) is not None
    ]
    return int(np.bincount(lengths).argmax()) if lengths else 0


def read_vectors(table: Table, name: str, width: int, may_be_blank: bool = False) -> pd.Series:
    """Parse a column of vectors of this length. A blank cell, if it may be, gives None."""
    cells = table.frame[name]
    vectors = [_vector(cell) for cell in cells]
    lengths = np.array([0 if each is None else len(each) for each in vectors])
    is_faulty = (lengths != (width := width or 1)) & ~(
        may_be_blank & cells.map(is_blank).to_numpy(bool)
    )
    if not is_faulty.any():
        return pd.Series(vectors, dtype=object)
    first, places = int(is_faulty.argmax()), table.places(is_faulty)
    if isinstance(cell := cells.iloc[first], str) and "..." in cell:
        raise InputError(
            f"Column {quoted(name)} has vectors that NumPy cut short with '...' in {places}; "
            "save them as lists, or as Parquet."
        )
    found = f" ({counted(lengths[first], 'number')} in the first)" if lengths[first] else ""
    raise InputError(
        f"Column {quoted(name)} has no list of {counted(width, 'finite number')} in {places}"
        f"{found}; make all vectors one way, or pass {option('ignore', name)}."
    )


def _vector(cell: Any) -> Floats | None:
    try:
        if isinstance(cell, str):
            listed = _PRINTED.fullmatch(cell)
            numbers = re.sub(r"np\.\w+\(|\)", "", listed[1]) if listed else ""
            cell = np.array(numbers.split("," if "," in numbers else None), np.float64)
        vector = np.asarray(as_array(cell))
    except ValueError:
        return None
    is_numbers = vector.ndim == 1 and len(vector) and vector.dtype.kind in "biuf"
    return vector if is_numbers and np.isfinite(vector).all() else None
