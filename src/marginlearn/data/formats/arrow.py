"""Convert Arrow tables to pandas, with every value as exact as it was."""

import re
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa

# With NumPy's integers, one null would turn a column of long ids into rounded floats.
_NULLABLE = {pa.bool_(): pd.BooleanDtype()} | {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{kind}{bits}" for kind in ("Int", "UInt") for bits in (8, 16, 32, 64))
}
_TEXT = dict.fromkeys([pa.string(), pa.large_string()], pd.api.types.pandas_dtype("str"))
_BINARY = (pa.binary(), pa.large_binary(), pa.binary_view())
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


def arrow_frame(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert a table to a DataFrame, whose integers and booleans are nullable."""
    table = flattened(table)
    plain = pa.table(
        [_plain(column) for column in table.columns], list(map(str, range(table.num_columns)))
    )
    frame = plain.to_pandas(use_threads=False, types_mapper=(_NULLABLE | _TEXT).get)
    for name, kind in zip(plain.column_names, plain.schema.types, strict=True):
        if kind in _BINARY:
            frame[name] = frame[name].map(_decoded, na_action="ignore")
    return frame.set_axis(table.column_names, axis=1)


def flattened(table: pa.Table | pa.RecordBatch) -> pa.Table:
    """Give each field of a struct a column, such as a.b, and drop an index that has no name."""
    table = pa.table(table)
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    names = table.column_names
    return table.select([n for n, name in enumerate(names) if not _UNNAMED_INDEX.fullmatch(name)])


def _plain(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cast a column to a type that pandas converts well."""
    if pa.types.is_dictionary(column.type):
        # pandas takes no null or repeated categories, and older pyarrow no unsigned codes.
        parts = [_plain(part.dictionary).take(part.indices) for part in column.chunks]
        return pa.chunked_array(parts).dictionary_encode() if parts else column
    if column.type in (*_BINARY, pa.string_view()):
        with suppress(pa.ArrowInvalid):
            return column.cast(pa.large_string())
        return column.cast(pa.large_binary())
    if pa.types.is_nested(column.type) and "_view" in str(column.type):  # Polars' lists of text
        return pa.chunked_array([column.to_pylist()])
    return column


def _decoded(cell: bytes) -> Any:
    """Decode a cell if it is UTF-8, whatever the rest of its chunk holds."""
    with suppress(UnicodeDecodeError):
        return cell.decode()
    return cell
