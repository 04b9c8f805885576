"""Read what a Python caller holds: a frame of any library, records, texts, a tensor or an array."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import issparse

from marginlearn._base.arrays import as_array
from marginlearn._base.errors import InputError, listed
from marginlearn.data.formats.arrays import array_tables, as_cells, sparse_tables
from marginlearn.data.formats.arrow import arrow_frame
from marginlearn.data.formats.folders import is_image_name
from marginlearn.data.formats.json_lines import records_frame
from marginlearn.data.formats.table import Table, name_key


def object_tables(data: Any, expected: Mapping[str, str]) -> Iterator[Table]:
    """Yield the object as tables. The ``expected`` columns tell one row from one column."""
    if isinstance(data, Table):  # The server names its source and numbers its rows itself.
        yield data
        return
    is_lazy = hasattr(type(data), "collect_schema") and hasattr(type(data), "collect")
    data = as_array(data.collect() if is_lazy else data, keep_sparse=True)
    if isinstance(data, pd.Series) and _is_row(data, expected):
        data = [data.to_dict()]
    if isinstance(data, pd.DataFrame) or getattr(getattr(data, "dtype", None), "names", None):
        yield Table(pd.DataFrame(data).reset_index(drop=True), "the DataFrame")
    elif hasattr(data, "__arrow_c_stream__") and not _is_column(data):
        yield Table(arrow_frame(pa.table(data)), "the table")
    elif isinstance(data, Mapping):
        yield Table(_frame_of_mapping(data, expected), "the dict")
    elif issparse(data):
        yield from sparse_tables(data, "the matrix", len(expected))
    elif not _is_column(data):
        yield from array_tables(data)
    elif _starts_with(cells := as_column(data), Mapping):
        yield Table(records_frame(cells).reset_index(drop=True), "the records")
    elif _starts_with(cells, list | tuple) and (
        hasattr(cells[0], "_fields") or _starts_with(cells[0], str)
    ):
        yield Table(pd.DataFrame(cells.tolist(), dtype=object), "the rows")
    elif _starts_with(cells, str | PathLike):
        cells = pd.Series([str(cell) if isinstance(cell, PathLike) else cell for cell in cells])
        are_images = cells.head(100).astype("str").fillna("").map(is_image_name)
        kind = "image" if are_images.mean() > 0.5 else "text"
        yield Table(cells.to_frame(kind), "the list", own_item=(kind, kind))
    else:
        yield from array_tables(cells.tolist() if _starts_with(cells, np.ndarray | list) else data)


def as_column(values: Any) -> pd.Series:
    """Return one value a row as a series, in which whole numbers stay exact."""
    values = as_array(values)
    if getattr(values, "shape", ())[1:] == (1,):
        values = values.iloc[:, 0] if isinstance(values, pd.DataFrame) else np.ravel(values)
    elif len(getattr(values, "shape", ())) > 1:
        values = np.asarray(values)
    if isinstance(values, np.ndarray) and values.ndim > 1:
        return as_cells(values.reshape(len(values), -1))
    if isinstance(values, pd.Series | pd.Index | np.ndarray | pd.api.extensions.ExtensionArray):
        return pd.Series(values).reset_index(drop=True)
    if hasattr(values, "__arrow_c_stream__") or isinstance(values, pa.Array):
        return arrow_frame(pa.table({"values": pa.chunked_array(values)}))["values"]
    return pd.Series(list(values), dtype=object)


def _is_row(series: pd.Series, expected: Mapping[str, str]) -> bool:
    """Tell a frame's row from texts, whose index may by chance hold their column's name."""
    is_named = any(
        isinstance(key, str) and name_key(key) in expected for key in series.index[:1000]
    )
    return is_named and not ([*expected.values()] == ["text"] and series.dtype == "str")


def _frame_of_mapping(data: Mapping[Any, Any], expected: Mapping[str, str]) -> pd.DataFrame:
    """Read a dict of columns, or one record if some value is a single cell."""
    data = {str(name): as_array(value) for name, value in data.items()}
    if all(isinstance(value, pd.Series) for value in data.values()):
        return pd.DataFrame(data).reset_index(drop=True)  # Their indexes align them.
    vectors = [data[name] for name in data if expected.get(name_key(name)) == "vector"]
    is_one_vector = any(
        len(each) and np.isscalar(each[0]) and not isinstance(each[0], str) for each in vectors
    )
    if is_one_vector or not all(_is_column(value) or np.ndim(value) for value in data.values()):
        return records_frame([data]).reset_index(drop=True)
    if len({len(value) for value in data.values()}) > 1:
        sizes = listed(f"{name}: {len(value):,}" for name, value in data.items())
        raise InputError(
            f"The columns of the dict differ in length ({sizes}); give each a value for each row, "
            "or put a single record in a list."
        )
    return pd.DataFrame({name: as_column(value) for name, value in data.items()})


def _is_column(data: Any) -> bool:
    is_arrow = isinstance(data, pa.Array | pa.ChunkedArray)
    return (
        is_arrow or isinstance(data, list | tuple | range) or len(getattr(data, "shape", ())) == 1
    )


def _starts_with(cells: Iterable[Any], kind: Any) -> bool:
    return any(isinstance(cell, kind) for cell in itertools.islice(cells, 100))
