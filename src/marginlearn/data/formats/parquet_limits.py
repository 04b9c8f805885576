"""Measure what Parquet files expand to, before the memory is taken."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import compute, parquet

from marginlearn._base.errors import InputError
from marginlearn.data import limits
from marginlearn.data.formats.arrow import flattened

# Each limit is a count that any file may have, and beyond that a count for each of its bytes.
# A table with thousands of sparse or constant columns has about 1,000 values to a byte.
LIMITS = {"rows": (2**24, 100), "values": (2**26, 5000), "bytes of text": (2**28, 5000)}
ROW_VALUES = 10_000_000
_CHUNK_BYTES = 2**27


def batches(part: Path, size: int, **selection: Any) -> Iterator[pa.RecordBatch]:
    with _open(part) as file:
        yield from file.iter_batches(size, use_threads=False, **selection)


def checked_chunk_rows(parts: list[Path], source: Path) -> list[int]:
    """Refuse parts that expand too much, and return how many rows of each to read at a time."""
    packed = sum(part.stat().st_size for part in parts)
    allowed = {what: max(least, ratio * packed) for what, (least, ratio) in LIMITS.items()}
    totals = dict.fromkeys(LIMITS, 0)

    def count(what: str, amount: int) -> None:
        totals[what] += amount
        if totals[what] > allowed[what]:
            raise InputError(
                f"{source} unpacks to more than {allowed[what]:,} {what}, which is the limit for "
                f"its {packed:,} bytes; if it is sound, save it without dictionaries and "
                "compression, or as CSV."
            )

    sizes, texts, most_text = [], [], 0
    for part in parts:
        metadata, size, names = parquet.read_metadata(part), limits.CHUNK_ROWS, set()
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            columns = [group.column(n) for n in range(group.num_columns)]
            n_rows, n_values = max(1, group.num_rows), sum(each.num_values for each in columns)
            count("rows", n_rows)
            count("values", n_values)
            if n_values > ROW_VALUES * n_rows:
                raise InputError(
                    f"A row of {part} has more than {ROW_VALUES:,} values, which is the limit; "
                    "give each item a row of its own."
                )
            n_bytes = 0
            for column in columns:
                if column.physical_type.endswith("BYTE_ARRAY") and column.num_values:
                    count("bytes of text", column.total_uncompressed_size)
                    names.add(column.path_in_schema)
                    n_bytes += column.total_uncompressed_size
                    n_bytes += column.num_values * _longest(part, metadata, number, column)
            if n_bytes > allowed["bytes of text"] * n_rows:  # Even one row is too much to count.
                count("bytes of text", n_bytes)
            fitting = max(1, _CHUNK_BYTES * n_rows // max(1, n_bytes))
            size = min(size, fitting, limits.chunk_rows(n_values // n_rows))
            most_text += n_bytes
        sizes.append(size)
        texts.append(sorted(names))
    # No header says how often a dictionary's longest entry occurs. If that matters, count.
    if most_text > allowed["bytes of text"]:
        totals["bytes of text"] = 0
        for part, size, paths in zip(parts, sizes, texts, strict=True):
            for batch in batches(part, size, columns=paths):
                count("bytes of text", sum(map(_expanded_bytes, flattened(batch).columns)))
    return sizes


def _open(part: Path, **options: Any) -> parquet.ParquetFile:
    # Through a buffer, or a whole row group would be held, however large it is.
    return parquet.ParquetFile(part, buffer_size=2**16, pre_buffer=False, **options)


def _longest(part: Path, metadata: parquet.FileMetaData, group: int, column: Any) -> int:
    """Measure the longest entry of a column's dictionary, which comes with its first row."""
    path = [column.path_in_schema]
    is_coded = column.has_dictionary_page and "DELTA_BYTE_ARRAY" not in column.encodings
    with _open(part, metadata=metadata, read_dictionary=path if is_coded else None) as file:
        cells = _leaves(next(file.iter_batches(1, [group], path, use_threads=False)).column(0))
    if pa.types.is_dictionary(cells.type):
        return compute.max(compute.binary_length(cells.dictionary)).as_py() or 0
    return cells.nbytes // max(1, len(cells))


def _expanded_bytes(column: pa.ChunkedArray) -> int:
    cells = _leaves(column.chunk(0))
    if pa.types.is_dictionary(cells.type):
        return compute.sum(compute.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    return column.nbytes


def _leaves(cells: pa.Array) -> pa.Array:
    while pa.types.is_nested(cells.type):
        cells = cells.field(0) if pa.types.is_struct(cells.type) else cells.values
    return cells
