"""Read any supported input as a table, whole or in chunks. Cells of text files stay text here."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TypedDict

import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from marginlearn._base.checks import check_choice, check_integer
from marginlearn._base.errors import InputError, listed, option, option_name, quoted, suggestion
from marginlearn.compute._threads import row_blocks
from marginlearn.data import limits
from marginlearn.data.formats.arrays import array_tables, load_arrays, numpy_file_tables
from marginlearn.data.formats.folders import is_image_name, table_of_images
from marginlearn.data.formats.json_lines import json_frames
from marginlearn.data.formats.libsvm import LABEL, libsvm_frames
from marginlearn.data.formats.parquet import parquet_frames
from marginlearn.data.formats.records import (
    choose_separator,
    csv_records,
    drop_blank_columns,
    frames_of_records,
)
from marginlearn.data.formats.table import Table, joined
from marginlearn.data.formats.text import read_text, split_lines
from marginlearn.data.formats.workbooks import sheet_records

_FORMAT_OF_SUFFIX = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".libsvm": "libsvm",
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "jsonl"),
    **dict.fromkeys([".npy", ".npz"], "numpy"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "excel"),
}
_ARCHIVES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z")


class ReadOptions(TypedDict, total=False):
    """The options that override detection when a table is read."""

    format: str | None
    sep: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    header_row: int | None
    sheet: str | None


def read_table(data: Any, options: ReadOptions) -> Table:
    """Read a whole table into memory."""
    chunks = []
    for chunk in read_chunks(data, options):
        if (chunk.start + len(chunk.frame)) * chunk.frame.shape[1] > limits.CELLS:
            raise InputError(
                f"{chunk.source} has more than {limits.CELLS:,} cells, which is the limit; take a "
                "sample of its rows, or if it is sparse use LinearSVC in Python."
            )
        chunks.append(chunk)
    table = joined(chunks)
    return replace(table, frame=drop_blank_columns(table.frame))


def read_chunks(data: Any, options: ReadOptions) -> Iterator[Table]:
    """Yield a table in one or more chunks. It reads one ahead, to tell which is the last."""
    _check_options(options)
    marks: dict[str, Any] = {name: options.get(name) for name in ("decimal", "thousands")}
    start, table = 0, None
    for table, following in itertools.pairwise(itertools.chain(_tables(data, options), [None])):
        assert table is not None
        if table.frame.empty and following is None:
            raise InputError(f"{table.source} has no rows of data; check that it was saved whole.")
        frame = table.frame.set_axis(_column_names(table), axis=1)
        yield replace(table, frame=frame, start=start, is_last=following is None, **marks)
        start += len(frame)
    if table is None:
        source = data if isinstance(data, str | PathLike) else "The array"
        raise InputError(f"{source} has no rows of data; check that it was saved whole.")


def values_in_file(path: Path) -> Any:
    """Read labels, ids or groups from a NumPy file, or from text with one on each line."""
    if _FORMAT_OF_SUFFIX.get(path.suffix.lower()) == "numpy":
        return np.array(next(iter(load_arrays(path).values()), [])).squeeze()
    with path.open("rb") as file:
        lines = split_lines(read_text(file, path, None), path)
        return [line.strip() for line in lines if not line.isspace()]


def _tables(data: Any, options: ReadOptions) -> Iterator[Table]:
    if isinstance(data, str | PathLike):
        path = Path(data)
        if path.is_dir() or (is_image_name(path.name) and not options.get("format")):
            listing = table_of_images(path)
            for rows in row_blocks(len(listing.frame), limits.CHUNK_IMAGES):
                yield replace(listing, frame=listing.frame.iloc[rows])
        else:
            yield from _file_tables(path, options)
    elif isinstance(data, pd.DataFrame):
        yield Table(data.reset_index(drop=True), "the DataFrame")
    elif _is_list_of_texts(data):
        cells = pd.Series([str(cell) if isinstance(cell, PathLike) else cell for cell in data])
        kind = (
            "image"
            if cells.head(100).astype("str").fillna("").map(is_image_name).mean() > 0.5
            else "text"
        )
        yield Table(cells.to_frame(kind), "the list", own_item=(kind, kind))
    else:
        yield from array_tables(data)


def _file_tables(path: Path, options: ReadOptions) -> Iterator[Table]:
    with path.open("rb") as file:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _ARCHIVES:
            raise InputError(f"{path} is an archive; unpack it, or compress the table with gzip.")
        kind = options.get("format") or _FORMAT_OF_SUFFIX.get(suffix, "libsvm")
        try:
            for table in _parse(file, path, kind, options):
                yield replace(table, folder=path.parent)
        except (pa.ArrowException, CalamineError, OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"{path} cannot be read as {kind} ({error}); "
                f"save it again, or pass {option('format')}."
            ) from None


def _parse(file: BinaryIO, path: Path, kind: str, options: ReadOptions) -> Iterator[Table]:
    if kind == "numpy":
        return numpy_file_tables(path)
    texts = read_text(file, path, options.get("encoding"))
    traits: dict[str, Any] = {}
    if kind == "parquet":
        frames = parquet_frames(file)
    elif kind == "jsonl":
        frames, traits = json_frames(texts, path), {"gains_columns": True}
    elif kind == "libsvm":
        frames = libsvm_frames(split_lines(texts, path), path)
        traits = {"gains_columns": True, "is_libsvm": True, "own_label": LABEL}
    elif kind == "excel":
        records = sheet_records(file, path, options.get("sheet"), options.get("decimal") or ".")
        frames = frames_of_records(records, path, options.get("header_row"))
    else:
        start = next(texts, "")
        separator = choose_separator(start, options.get("sep"), "\t" if kind == "tsv" else ",")
        records = csv_records(split_lines(itertools.chain([start], texts), path), separator, path)
        frames = frames_of_records(records, path, options.get("header_row"))
        traits = {"separator": separator}
    return (Table(frame, str(path), **traits) for frame in frames)


def _column_names(table: Table) -> list[str]:
    names = [str(name).strip() for name in table.frame.columns.tolist()]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"{table.source} has more than one column named {listed(repeated)}; give each column "
            f"its own name in a header row, or point to that row with {option('header_row')}."
        )
    return names


def _check_options(options: ReadOptions) -> None:
    for name in options.keys() - ReadOptions.__optional_keys__:
        hint = suggestion(name, sorted(ReadOptions.__optional_keys__))
        raise TypeError(f"There is no keyword {quoted(name)}. {hint}")
    if options.get("format") is not None:
        formats = dict.fromkeys(_FORMAT_OF_SUFFIX.values())
        check_choice(option_name("format"), options["format"], formats)
    if options.get("header_row") is not None:
        check_integer(option_name("header_row"), options["header_row"], 1)
    if (decimal := options.get("decimal")) not in (None, ".", ","):
        raise InputError(f"{option_name('decimal')} must be '.' or ',', not {quoted(decimal)}.")
    thousands = options.get("thousands")
    if thousands is not None and (len(thousands) != 1 or thousands.isalnum()):
        raise InputError(
            f"{option_name('thousands')} must be one mark, such as ',', not {quoted(thousands)}."
        )
    if thousands == (decimal or "."):
        raise InputError(
            f"{quoted(thousands)} cannot mark both thousands and decimals; "
            f"set {option_name('decimal')} too."
        )


def _is_list_of_texts(data: Any) -> bool:
    is_flat = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    return is_flat and any(isinstance(cell, str | PathLike) for cell in itertools.islice(data, 100))
