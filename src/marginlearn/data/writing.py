"""Write results as tables or arrays, a part at a time. The parts have the same columns."""

import csv
import itertools
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn._base.files import atomic_write, check_writable
from marginlearn.data.columns.numbers import PLAIN_NUMBER

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json", ".jsonl")
VECTOR_SUFFIXES = (".npy", *TABLE_SUFFIXES)

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(PLAIN_NUMBER)


def check_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """Check an output's suffix and permissions. No suffix, as in /dev/stdout, means CSV."""
    if path.suffix and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}; end the name with one of {', '.join(suffixes)}.")
    check_writable(path)


def write_table(parts: Iterable[pd.DataFrame], path: Path, separator: str | None = None) -> None:
    with atomic_write(path) as file:
        match path.suffix.lower():
            case ".parquet":
                _write_parquet(parts, file)
            case ".json":
                file.writelines(_json_list(parts))
            case ".jsonl":
                file.writelines(f"{row}\n".encode() for row in _json_objects(parts))
            case suffix:
                file.writelines(as_csv(parts, separator or ("\t" if suffix == ".tsv" else ",")))


def write_vectors(parts: Iterable[Floats], path: Path) -> None:
    if path.suffix.lower() != ".npy":
        write_table((pd.DataFrame(each).add_prefix("dim_") for each in parts), path)
        return
    with atomic_write(path) as file:
        n_rows = 0
        for vectors in map(np.ascontiguousarray, parts):
            header = np.lib.format.header_data_from_array_1_0(vectors)
            if not n_rows:
                np.lib.format.write_array_header_1_0(file, header)
            file.write(vectors.data)
            n_rows += len(vectors)
        # NumPy pads its header so that the number of rows can grow in place.
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": (n_rows, vectors.shape[1])})


def as_csv(parts: Iterable[pd.DataFrame], separator: str = ",") -> Iterator[bytes]:
    """Yield UTF-8 CSV, with any text escaped that a spreadsheet would run as a formula."""
    for number, part in enumerate(parts):
        lines: list[str] = []
        # The csv module quotes a lone carriage return only if rows end with one too.
        writer = csv.writer(SimpleNamespace(write=lines.append), "excel", delimiter=separator)
        writer.writerows([] if number else [part.columns])
        writer.writerows(zip(*(_escaped_cells(column) for _, column in part.items()), strict=True))
        yield "".join([f"{line[:-2]}\n" for line in lines]).encode()


def _escaped_cells(column: pd.Series) -> list[Any]:
    if column.dtype.kind != "O":
        return _cells(column)
    return [
        f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
        for cell in column.astype("str").fillna("").tolist()
    ]


def _cells(column: pd.Series) -> list[Any]:
    return column.to_numpy(object, na_value=None).tolist()


def _json_cells(column: pd.Series) -> list[Any]:
    """Return the cells with null for an infinity, which JSON lacks."""
    return _cells(column.mask(np.isinf(column)) if column.dtype == np.float64 else column)


def _json_objects(parts: Iterable[pd.DataFrame]) -> Iterator[str]:
    encode = json.JSONEncoder(ensure_ascii=False).encode
    for part in parts:
        names = part.columns.tolist()
        for row in zip(*(_json_cells(part[name]) for name in names), strict=True):
            yield encode(dict(zip(names, row, strict=True)))


def _json_list(parts: Iterable[pd.DataFrame]) -> Iterator[bytes]:
    yield b"["
    for number, row in enumerate(_json_objects(parts)):
        yield f"{', ' if number else ''}{row}".encode()
    yield b"]"


def _write_parquet(parts: Iterable[pd.DataFrame], file: BinaryIO) -> None:
    tables = (pa.Table.from_pandas(part, preserve_index=False, nthreads=1) for part in parts)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table)
