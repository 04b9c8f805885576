"""Open whatever holds a user's items as a `Table`. Cells of text files stay text here."""

import csv
import io
import itertools
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

import charset_normalizer
import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from marginlearn._base.checks import check_choice, check_integer
from marginlearn._base.errors import InputError, counted, listed, quoted, suggestion
from marginlearn.data._cells import cell_text
from marginlearn.data._images import holds_image_names, is_image_name, table_of_images
from marginlearn.data._json import parse_json
from marginlearn.data._libsvm import LABEL, parse_libsvm
from marginlearn.data._table import Table
from marginlearn.data._vectors import load_arrays, table_of_array, table_of_numpy_file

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
_ENCODINGS = ["utf_32", "utf_16", "utf_8", "cp1252"]  # The first two need a byte-order mark.
_SNIFFED_CHARACTERS = 10_000
_BATCH_ROWS = 20_000


class ReadOptions(TypedDict, total=False):
    """What overrides detection when a table is read."""

    format: str | None
    sep: str | None
    decimal: str | None
    thousands: str | None
    encoding: str | None
    header_row: int | None
    sheet: str | None


def read_table(data: Any, options: ReadOptions) -> Table:
    _check_options(options)
    if isinstance(data, str | PathLike):
        path = Path(data)
        if path.is_dir() or (is_image_name(path.name) and not options.get("format")):
            return table_of_images(path)
        table = replace(_read_file(path, options), folder=path.parent)
    elif isinstance(data, pd.DataFrame):
        table = Table(data.reset_index(drop=True), "the DataFrame")
    elif _is_list_of_texts(data):
        cells = pd.Series([str(cell) if isinstance(cell, PathLike) else cell for cell in data])
        kind = "image" if holds_image_names(cells) else "text"
        table = Table(cells.to_frame(kind), "the list", own_item=(kind, kind))
    else:
        table = table_of_array(data, "the array")
    frame, source = table.frame, table.source
    frame.columns = [str(name).strip() for name in frame.columns]
    if repeated := [name for name, count in Counter(frame.columns).items() if count > 1]:
        raise InputError(
            f"{source} has more than one column named {listed(repeated)}; give each column its "
            "own name in a header row, or point to that row with --header-row."
        )
    if frame.empty:
        raise InputError(f"{source} has no rows of data; check that it was saved whole.")
    return replace(table, decimal=options.get("decimal"), thousands=options.get("thousands"))


def _check_options(options: ReadOptions) -> None:
    for name in options.keys() - ReadOptions.__optional_keys__:
        hint = suggestion(name, sorted(ReadOptions.__optional_keys__))
        raise TypeError(f"There is no keyword {quoted(name)}. {hint}")
    if options.get("format") is not None:
        check_choice("--format", options["format"], dict.fromkeys(_FORMAT_OF_SUFFIX.values()))
    if options.get("header_row") is not None:
        check_integer("--header-row", options["header_row"], 1)
    if options.get("decimal") not in (None, ".", ","):
        raise InputError(f"--decimal must be '.' or ',', not {quoted(options['decimal'])}.")
    thousands = options.get("thousands")
    if thousands is not None and (len(thousands) != 1 or thousands.isalnum()):
        raise InputError(f"--thousands must be one mark, such as ',', not {quoted(thousands)}.")
    if thousands == (options.get("decimal") or "."):
        raise InputError(
            f"{quoted(thousands)} cannot mark both thousands and decimals; set --decimal too."
        )


def _is_list_of_texts(data: Any) -> bool:
    is_flat = isinstance(data, list | tuple) or getattr(data, "ndim", None) == 1
    return is_flat and any(isinstance(cell, str | PathLike) for cell in itertools.islice(data, 100))


def values_in_file(path: Path) -> Any:
    """The labels, ids or groups of an array's rows: a NumPy file, or text with one on each line."""
    with path.open("rb") as file:
        if _FORMAT_OF_SUFFIX.get(path.suffix.lower()) == "numpy":
            return next(iter(load_arrays(file, path).values())).squeeze()
        return [line for line in _decode(file.read(), path, None).splitlines() if line.strip()]


def _read_file(path: Path, options: ReadOptions) -> Table:
    with path.open("rb") as file:
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        if suffix in _ARCHIVES:
            raise InputError(f"{path} is an archive; unpack it, or compress the table with gzip.")
        kind = options.get("format") or _FORMAT_OF_SUFFIX.get(suffix, "libsvm")
        try:
            if kind == "parquet":
                return Table(_read_parquet(file), str(path))
            if kind == "numpy":
                return table_of_numpy_file(file, path)
            if kind == "excel":
                return Table(
                    _frame_of_records(_sheet_records(file, path, options), path, options), str(path)
                )
            content = file.read()
            if path.suffix.lower() == ".gz":
                content = pa.input_stream(pa.py_buffer(content), compression="gzip").read()
        except (pa.ArrowException, CalamineError, OSError) as error:
            raise InputError(
                f"{path} cannot be read as {kind} ({error}); save it again, or pass --format."
            ) from None
    text = _decode(content, path, options.get("encoding"))
    if kind == "libsvm":
        return Table(parse_libsvm(text, str(path)), str(path), is_libsvm=True, own_label=LABEL)
    if kind == "jsonl":
        return Table(parse_json(text, str(path)), str(path))
    separator = _separator(text, kind, options)
    frame = _frame_of_records(_text_records(text, separator, path), path, options)
    return Table(frame, str(path), separator=separator)


def _read_parquet(file: io.BufferedReader) -> pd.DataFrame:
    frame = pd.read_parquet(file)
    # pandas hides a named index in the file's metadata; to the user it is a column.
    frame = frame.reset_index(drop=None in frame.index.names, allow_duplicates=True)
    return frame.set_axis(frame.index + 1)


def _decode(content: bytes, path: Path, encoding: str | None) -> str:
    if encoding is None:
        # A table is not prose, so how language-like it looks says nothing: judged by that, even
        # valid UTF-8 can lose to a one-byte code. The first encoding that fits is taken.
        matches = charset_normalizer.from_bytes(content, cp_isolation=_ENCODINGS, threshold=np.inf)
        encoding = min((each.encoding for each in matches), key=_ENCODINGS.index, default="utf_8")
        if encoding == "cp1252":
            warnings.warn(
                f"{path} is not Unicode, and was read as Western European (cp1252); "
                "pass --encoding to confirm that or to name another.",
                stacklevel=2,
            )
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be decoded ({error}); name its --encoding.") from None
    if "\0" in text:
        raise InputError(
            f"{path} holds NUL characters, so it is not plain text; "
            "pass --format, or --encoding utf-16-le."
        )
    return text


def _separator(text: str, kind: str, options: ReadOptions) -> str:
    if (given := options.get("sep")) is not None:
        separator = {"\\t": "\t", "tab": "\t"}.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(f"--sep must be one character or 'tab', not {quoted(given)}.")
        return separator
    sample = text[:_SNIFFED_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or ("\t" if kind == "tsv" else ",")


def _text_records(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for record in reader:
            line = reader.line_num
            yield record
    except csv.Error as error:
        raise InputError(
            f"Line {line + 1} of {path} cannot be split into cells ({error}); "
            "look for a stray quotation mark, or pass --sep."
        ) from None


def _sheet_records(
    file: io.BufferedReader, path: Path, options: ReadOptions
) -> Iterator[list[str]]:
    book = CalamineWorkbook.from_filelike(file)
    name = options.get("sheet")
    if name is None:
        filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
        name = (filled or book.sheet_names)[0]
        if len(filled) > 1:
            message = f"Read sheet {quoted(name)} of {path}; pass --sheet for {listed(filled[1:])}."
            warnings.warn(message, stacklevel=2)
    elif name not in book.sheet_names:
        raise InputError(
            f"{path} has no sheet {quoted(name)}. {suggestion(name, book.sheet_names)}"
        )
    decimal = options.get("decimal") or "."
    for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False):
        yield [cell_text(cell, decimal) for cell in row]


def _frame_of_records(
    records: Iterable[list[str]], path: Path, options: ReadOptions
) -> pd.DataFrame:
    """Take the first record that is not blank as the header, and hold the others to its width."""
    numbered = itertools.islice(enumerate(records, 1), (options.get("header_row") or 1) - 1, None)
    rows = ((number, cells) for number, cells in numbered if "".join(cells).strip())
    header_number, header = next(rows, (0, []))
    width = _filled_width(header)
    batches = []
    while batch := list(itertools.islice(rows, _BATCH_ROWS)):
        for number, cells in batch:
            if len(cells) != width:
                if len(cells) < width or _filled_width(cells) > width:
                    raise _ragged(path, header_number, width, batch, number, cells)
                del cells[width:]
        numbers, cells_by_row = zip(*batch, strict=True)
        batches.append(pd.DataFrame(list(cells_by_row), index=numbers, dtype="str"))
    if not batches:
        return pd.DataFrame()
    frame = pd.concat(batches)
    kept = [n for n in range(width) if header[n].strip() or frame[n].str.strip().ne("").any()]
    # A column without a name, as pandas writes its index, is called by its position.
    return frame[kept].set_axis([header[n].strip() or f"column {n + 1}" for n in kept], axis=1)


def _filled_width(cells: Sequence[str]) -> int:
    return max((position for position, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _ragged(
    path: Path,
    header_number: int,
    width: int,
    rows: list[tuple[int, list[str]]],
    number: int,
    cells: list[str],
) -> InputError:
    # A spreadsheet that separates by semicolons leaves the commas of a lone column unquoted.
    lone = " If it is one column of text, pass --sep tab." if width == 1 else ""
    widths = [_filled_width(cells) for _, cells in rows[:50]]
    usual = Counter(widths).most_common(1)[0][0]
    if usual > 2 * width or (width == 1 and usual > 1):
        names_row = rows[widths.index(usual)][0]
        return InputError(
            f"Row {header_number} of {path} has {counted(width, 'cell')} where most rows have "
            f"{usual}, so it looks like a title; pass --header-row {names_row}, or --sep.{lone}"
        )
    return InputError(
        f"Row {number} of {path} has {counted(len(cells), 'cell')}, but the header in row "
        f"{header_number} has {width}; mend the row, or pass --sep or --header-row.{lone}"
    )
