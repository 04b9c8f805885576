"""Read a Parquet file, or a folder of parts, whose cells keep their types."""

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from marginlearn._base.errors import InputError, listed
from marginlearn.data.formats.arrow import arrow_frame, flattened
from marginlearn.data.formats.folders import is_image_name, natural_sort_key
from marginlearn.data.formats.parquet_limits import batches, checked_chunk_rows

_SUFFIXES = (".parquet", ".pq", ".parq")


def is_parquet_folder(path: Path) -> bool:
    """Tell a folder of parts from one of images or texts, which may hold a table about them."""
    lead = 0
    for file in _visible_files(path):
        if is_image_name(file.name):
            return False
        lead += 2 * (file.suffix.lower() in _SUFFIXES) - (file.suffix.lower() == ".txt")
    return lead > 0


def parquet_frames(path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows in chunks, which all have the same columns."""
    # Only after this does Arrow know pandas' periods and intervals.
    pa.array(pd.PeriodIndex([], freq="D"))
    parts = _parts(path) if path.is_dir() else [path]
    sizes = checked_chunk_rows(parts, path)
    schema = _common_schema(parts, path) if len(parts) > 1 else None
    partitions = _partitions(parts, path)
    start = 1
    for number, (part, size) in enumerate(zip(parts, sizes, strict=True)):
        for table in _tables(part, size):
            if schema is not None:
                table = _conformed(table, schema)
            for key, values in partitions.items():
                if key not in table.column_names:
                    table = table.append_column(key, pa.repeat(values[number], len(table)))
            frame = arrow_frame(table)
            yield frame.set_axis(pd.RangeIndex(start, start + len(frame)))
            start += len(frame)


def _visible_files(folder: Path) -> Iterator[Path]:
    """Yield the files in a folder and below, apart from the writer's own, such as _SUCCESS."""
    for file in folder.rglob("*"):
        names = file.relative_to(folder).parts
        if not any(re.fullmatch(r"\..*|_[^=]*", name) for name in names) and file.is_file():
            yield file


def _parts(folder: Path) -> list[Path]:
    """List a folder's parts, with part 2 before part 10."""
    if (folder / "_delta_log").exists():
        raise InputError(
            f"{folder} is a Delta table, whose parts may hold deleted rows; "
            "export it as plain Parquet."
        )
    parts = [file for file in _visible_files(folder) if file.suffix.lower() in _SUFFIXES]
    names = " ".join(str(part.relative_to(folder)) for part in parts)
    if len(splits := sorted({*re.findall(r"\b(train|test|val)(?:id|idation)?[\W_]", names)})) > 1:
        warnings.warn(
            f"Read the parts of {folder} named {listed(splits)} as one table; "
            "to keep them apart, name a file or a subfolder.",
            stacklevel=2,
        )
    return sorted(parts, key=lambda part: natural_sort_key(str(part)))


def _partitions(parts: list[Path], folder: Path) -> dict[str, pa.Array]:
    """Read folder names such as year=2024 as columns, with a value for each part."""
    columns: dict[str, list[str | None]] = {}
    for number, part in enumerate(parts):
        for name in part.relative_to(folder).parts[:-1]:
            key, equals, value = map(unquote, name.partition("="))
            if equals and value != "__HIVE_DEFAULT_PARTITION__":
                columns.setdefault(key, [None] * len(parts))[number] = value
    arrays = {key: pa.array(values) for key, values in columns.items()}
    for key, texts in arrays.items():
        with suppress(pa.ArrowInvalid):
            if (numbers := texts.cast(pa.int64())).cast(pa.string()) == texts:  # but not 007
                arrays[key] = numbers
    return arrays


def _tables(part: Path, size: int) -> Iterator[pa.Table]:
    """Yield a file's rows, with pandas' named index first: to the user it is a column."""
    indexes = (parquet.read_schema(part).pandas_metadata or {}).get("index_columns", [])
    start = 0
    for batch in batches(part, size):
        table = _with_index(flattened(batch), indexes, start)
        start += len(batch)
        yield table


def _with_index(table: pa.Table, indexes: list[Any], start: int) -> pa.Table:
    for index in indexes:
        if isinstance(index, dict) and index["name"] is not None:  # A range is only described.
            rows = index["start"] + index["step"] * np.arange(start, start + len(table))
            return table.add_column(0, str(index["name"]), [rows])
    names = table.column_names
    return table.select(sorted(range(len(names)), key=lambda n: names[n] not in indexes))


def _common_schema(parts: list[Path], folder: Path) -> pa.Schema:
    """Find the columns of all parts, each with a type that holds all its values, or else text."""
    types: dict[str, list[pa.DataType]] = {}
    firsts = [table.schema for part in parts if (table := next(_tables(part, 1), None))]
    for schema in firsts:
        for field in schema:
            types.setdefault(field.name, []).append(field.type)
    if partial := [name for name, found in types.items() if len(found) < len(firsts)]:
        warnings.warn(
            f"Some parts of {folder} lack {listed(partial)}, which was read as blank there; "
            "check that they are parts of one table.",
            stacklevel=2,
        )
    return pa.schema({name: _common_type(set(found)) for name, found in types.items()})


def _common_type(types: set[pa.DataType]) -> pa.DataType:
    with suppress(pa.ArrowTypeError):
        schemas = [pa.schema({"": each}) for each in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    return pa.large_string()


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    blank = pa.nulls(len(table))
    return pa.table(
        [columns.get(each.name, blank).cast(each.type) for each in schema], schema.names
    )
