"""Read columns whose cells are vectors: lists of numbers."""

import json
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, counted, option, quoted
from marginlearn.data.formats.table import Table


def holds_vectors(column: pd.Series) -> bool:
    """Tell whether a column holds vectors, as lists or as JSON text."""
    first = next(iter(column.head(100).dropna()), None)
    if isinstance(first, str):
        return first.startswith("[") and first.count(",") > 1 and _vector(first) is not None
    return isinstance(first, list | tuple | np.ndarray)


def read_vectors(
    table: Table, name: str, width: int | None, may_be_blank: bool = False
) -> pd.Series:
    """Parse a column of vectors, which must all be as long as ``width``, or as the first."""
    vectors = [_vector(cell) for cell in table.frame[name]]
    is_blank = table.frame[name].isna().to_numpy() | [
        isinstance(c, str) and not c for c in table.frame[name]
    ]
    for position, vector in enumerate(vectors):
        if vector is None and may_be_blank and is_blank[position]:
            continue
        if vector is None:
            raise InputError(
                f"Column {quoted(name)} has no list of finite numbers in {table.place(position)}; "
                f"mend the row, or pass {option('ignore', name)}."
            )
        if len(vector) != (width := width or len(vector)):
            raise InputError(
                f"Column {quoted(name)} has {counted(len(vector), 'number')} in "
                f"{table.place(position)}, and should have {width:,}; make all vectors one way."
            )
    return pd.Series(vectors, dtype=object)


def _vector(cell: Any) -> Floats | None:
    try:
        vector = np.asarray(json.loads(cell) if isinstance(cell, str) else cell)
    except ValueError:
        return None
    is_numbers = vector.ndim == 1 and len(vector) and vector.dtype.kind in "biuf"
    return vector if is_numbers and np.isfinite(vector).all() else None
