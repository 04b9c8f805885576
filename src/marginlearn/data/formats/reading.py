"""Choose the reader of a file, a folder or an object. Cells of text files stay text here."""

import itertools
import re
import unicodedata
import warnings
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
from python_calamine import CalamineError

from marginlearn._base.errors import InputError, listed, option, option_name
from marginlearn.data.faults import NoRowsError
from marginlearn.data.formats.arff import arff_frames
from marginlearn.data.formats.arrays import numpy_file_tables
from marginlearn.data.formats.delimited import delimited_records, detect_separator
from marginlearn.data.formats.folders import folder_tables, is_image_name
from marginlearn.data.formats.json_lines import json_frames
from marginlearn.data.formats.libsvm import LABEL, libsvm_frames, looks_like_libsvm
from marginlearn.data.formats.objects import object_tables
from marginlearn.data.formats.options import (
    FORMAT_OF_SUFFIX,
    ReadOptions,
    checked_options,
    format_remedy,
)
from marginlearn.data.formats.parquet import is_parquet_folder, parquet_frames
from marginlearn.data.formats.records import frames_of_records
from marginlearn.data.formats.sparse import SPARSE_ITEM
from marginlearn.data.formats.table import Table, name_key
from marginlearn.data.formats.text import read_text, split_lines
from marginlearn.data.formats.workbooks import sheet_records

_ARCHIVES = (".zip", ".tar", ".tgz", ".bz2", ".xz", ".7z")


def read_tables(data: Any, options: ReadOptions, expected: Collection[str]) -> Iterator[Table]:
    """Yield a table in one or more chunks. The ``expected`` names help to find its header.

    They may be a mapping that also gives each column's kind.
    """
    kinds = expected if isinstance(expected, Mapping) else dict.fromkeys(expected, "")
    keys = {name_key(name): kind for name, kind in kinds.items()}
    options, start = checked_options(options), 0
    is_path = isinstance(data, str | PathLike)
    marks: dict[str, Any] = {name: options.get(name) for name in ("decimal", "thousands")}
    source = data if is_path else "The array"
    for table in _path_tables(Path(data), options, keys) if is_path else object_tables(data, keys):
        source = table.source
        if not table.frame.empty:
            frame = table.frame.set_axis(_column_names(table), axis=1)
            yield replace(table, frame=frame, start=start, **marks)
            start += len(frame)
    if not start:
        raise NoRowsError(f"{source} has no rows of data; check that it was saved whole.")


def _path_tables(path: Path, options: ReadOptions, expected: dict[str, str]) -> Iterator[Table]:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    kind = options.get("format") or FORMAT_OF_SUFFIX.get(suffix)
    if path.is_dir():
        kind = "parquet" if is_parquet_folder(path) else None
    if kind is None and (path.is_dir() or is_image_name(path.name)):
        yield from folder_tables(path, options.get("encoding"))
        return
    if suffix in _ARCHIVES:
        raise InputError(f"{path} is an archive; unpack it, or compress the table with gzip.")
    path.stat()  # A missing file is no damaged one.
    try:
        if kind == "parquet":
            tables = (Table(frame, str(path)) for frame in parquet_frames(path))
            yield from (replace(table, folder=path.parent) for table in tables)
            return
        with path.open("rb") as file:
            for table in _file_tables(file, path, kind, options, expected):
                yield replace(table, folder=path.parent)
    except PermissionError:
        raise
    except (pa.ArrowException, CalamineError, OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read as {kind or 'text'} ({error}); "
            f"save it again, or pass {option('format')}."
        ) from None


def _file_tables(
    file: BinaryIO, path: Path, kind: str | None, options: ReadOptions, expected: dict[str, str]
) -> Iterator[Table]:
    if kind == "numpy":
        return numpy_file_tables(path, len(expected))
    if kind == "excel":
        records = sheet_records(
            file, path, options.get("sheet"), options.get("decimal") or ".", expected
        )
        return (
            Table(each, str(path)) for each in frames_of_records(records, path, options, expected)
        )
    texts = read_text(file, path, options.get("encoding"))
    start = next(texts, "")
    texts, traits = itertools.chain([start], texts), dict[str, Any]()
    kind = kind or (None if options.get("sep") else _format_of_text(start))
    if kind == "jsonl":
        frames, traits = json_frames(texts, path), {"gains_columns": True}
    elif kind == "arff":
        frames = arff_frames(split_lines(texts, path), path)
    elif kind == "libsvm":
        frames = libsvm_frames(split_lines(texts, path), path, len(expected))
        traits = {"is_libsvm": True, "own_label": LABEL, "own_item": SPARSE_ITEM}
    elif kind is None and _is_list_of_texts(start, path, options, expected):
        warnings.warn(f"Read each line of {path} as one text.", stacklevel=2)
        records = ([line] for line in split_lines(texts, path))
        frames = frames_of_records(records, path, {"no_header": True}, ())
        frames = (frame.set_axis(["text"], axis=1) for frame in frames)
        traits = {"own_item": ("text", "text")}
    else:
        separator = options.get("sep") or detect_separator(start, expected, kind == "csv")
        is_markup = start.lstrip().startswith("<") and not options.get("sep")
        if is_markup or (not (separator or kind) and not _is_txt(path)):
            raise InputError(
                f"The format of {path} is unknown; pass {option('sep')} if it is a table, or "
                f"{format_remedy()}."
            )
        quote = options.get("quote") or (None if separator or kind else "none")
        traits = {"separator": (separator := separator or "\t")}
        records = delimited_records(split_lines(texts, path), separator, quote, path)
        frames = frames_of_records(records, path, options, expected)
    return (Table(frame, str(path), **traits) for frame in frames)


def _format_of_text(start: str) -> str | None:
    if re.match(r"(?i)(\s|%[^\r\n]*+)*+@relation\b", start):
        return "arff"
    if re.match(r'\s*\[?\s*\{\s*"', start):
        return "jsonl"
    return "libsvm" if looks_like_libsvm(start) else None


def _is_txt(path: Path) -> bool:
    return path.name.lower().endswith((".txt", ".txt.gz"))


def _is_list_of_texts(
    start: str, path: Path, options: ReadOptions, expected: dict[str, str]
) -> bool:
    """Tell whether a .txt file holds a text in each line, and does not name its column.

    It does if it is given to a model of one text, or if it has sentences that nothing separates.
    """
    if not expected and " " in start.strip() and detect_separator(start, (), False) is None:
        expected = {"text": "text"}
    if [*expected.values()] != ["text"] or (name := next(iter(expected))).isdecimal():
        return False
    first = start.lstrip().partition("\n")[0].partition("\r")[0]
    is_named = name in (name_key(cell.strip('" ')) for cell in re.split("[,;|\t]", first))
    return _is_txt(path) and not (is_named or options.get("sep") or options.get("header_row"))


def _column_names(table: Table) -> list[str]:
    names = [str(name).strip() for name in table.frame.columns.tolist()]
    counts = Counter(unicodedata.normalize("NFC", name) for name in names)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise InputError(
            f"{table.source} has more than one column named {listed(repeated)}; give each column "
            f"its own name in a header row, or point to that row with {option_name('header_row')}."
        )
    return names
