"""Ready-made vectors: NumPy's files, and columns whose cells are lists of numbers."""

import json
import zipfile
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, counted, listed, quoted
from marginlearn.data._table import Table

_LABEL_NAMES = ("label", "labels", "y")


def table_of_array(data: Any, source: str) -> Table:
    """An array of images or other blocks is flattened, one row for each."""
    try:
        array = np.asarray(data, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The data must be a path, a DataFrame, a list of texts or a dense array of numbers; "
            "put mixed columns in a DataFrame."
        ) from None
    if array.ndim < 2:
        raise InputError(f"The shape of {source} is {array.shape}; give it one row for each item.")
    return Table(pd.DataFrame(_flat(array), copy=False), source, is_array=True)


def load_arrays(file: BinaryIO, path: Path) -> dict[str, Any]:
    try:
        loaded = np.load(file, allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is damaged, or holds pickled objects; "
            "save plain arrays of numbers or of str with numpy.save or numpy.savez."
        ) from None


def table_of_numpy_file(file: BinaryIO, path: Path) -> Table:
    """Several arrays are the columns of a table, and those with rows of numbers are vectors."""
    arrays = {name: each for name, each in load_arrays(file, path).items() if np.ndim(each)}
    if len(arrays) == 1 and (only := next(iter(arrays.values()))).dtype.kind in "biuf":
        return table_of_array(only, str(path))
    if len({len(each) for each in arrays.values()}) > 1:
        sizes = listed(f"{name}: {len(each):,}" for name, each in arrays.items())
        raise InputError(
            f"The arrays of {path} differ in length ({sizes}); "
            "save training and test rows in files of their own."
        )
    columns = {}
    for name, array in arrays.items():
        array = np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array
        columns[name] = array.ravel() if array.size == len(array) else as_cells(_flat(array))
    labels = [name for name in columns if name.lower() in _LABEL_NAMES]
    return Table(pd.DataFrame(columns), str(path), own_label=next(iter(labels), None))


def _flat(array: Any) -> Any:
    return array.reshape(len(array), np.prod(array.shape[1:]))


def as_cells(vectors: Floats) -> pd.Series:
    return pd.Series(list(vectors), dtype=object)


def holds_vectors(column: pd.Series) -> bool:
    """Text counts if it is written as a JSON list of numbers."""
    first = next(iter(column.head(100).dropna()), None)
    if isinstance(first, str):
        return first.startswith("[") and first.count(",") > 1 and _vector(first) is not None
    return isinstance(first, list | tuple | np.ndarray)


def read_vectors(table: Table, name: str, width: int | None) -> pd.Series:
    """All must be as long as ``width``, or as the first."""
    vectors = [_vector(cell) for cell in table.frame[name]]
    for position, vector in enumerate(vectors):
        if vector is None:
            raise InputError(
                f"Column {quoted(name)} has no list of finite numbers in {table.place(position)}; "
                f"mend the row, or pass --ignore {quoted(name)}."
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
