"""Read CSV text and sheets: records of cells, the first of which names the columns."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import clevercsv
import numpy as np
import pandas as pd
import pyarrow as pa

from marginlearn._base.errors import InputError, counted, option, option_name, quoted
from marginlearn.data import limits

_SNIFFED_CHARACTERS = 10_000
_SNIFFED_ROWS = 50


def choose_separator(start: str, given: str | None, usual: str) -> str:
    """Check the given separator, or else detect one from the start of the text."""
    if given is not None:
        separator = {"\\t": "\t", "tab": "\t"}.get(given, given)
        if len(separator) != 1 or separator in '"\r\n':
            raise InputError(
                f"{option_name('sep')} must be one character or 'tab', not {quoted(given)}."
            )
        return separator
    sample = start[:_SNIFFED_CHARACTERS]
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=[",", ";", "\t", "|"])
    return (dialect and dialect.delimiter) or usual


def csv_records(lines: Iterable[str], separator: str, path: Path) -> Iterator[list[str]]:
    # The module's own limit, which is the whole process's, is shorter than many a document.
    csv.field_size_limit(max(csv.field_size_limit(), limits.LINE_CHARACTERS))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    line = 0
    try:
        for record in reader:
            line = reader.line_num
            yield record
    except csv.Error as error:
        raise InputError(
            f"Line {line + 1} of {path} cannot be split into cells ({error}); "
            f"look for a stray quotation mark, or pass {option('sep')}."
        ) from None


def frames_of_records(
    records: Iterable[list[str]], path: Path, header_row: int | None
) -> Iterator[pd.DataFrame]:
    """Yield records in chunks. The first that is not blank is the header, and sets the width."""
    numbered = itertools.islice(enumerate(records, 1), (header_row or 1) - 1, None)
    rows = ((n, cells, size) for n, cells in numbered if (size := len("".join(cells).strip())))
    header_number, header, _ = next(rows, (0, [], 0))
    width, first = _filled_width(header), list(itertools.islice(rows, _SNIFFED_ROWS))
    limits.check_columns(path, width)
    # A column without a name, as pandas writes its index, is called by its position.
    names = [name.strip() or f"column {n}" for n, name in enumerate(header[:width], 1)]
    # In one flat list, for a list of lists would keep the garbage collector busy.
    numbers, flat, n_characters = [], [], 0
    most_rows = limits.chunk_rows(width)
    for number, cells, size in itertools.chain(first, rows):
        if len(cells) != width:
            if len(cells) < width or _filled_width(cells) > width:
                widths = {row: _filled_width(each) for row, each, _ in first}
                raise _ragged_row_error(path, header_number, width, widths, number, len(cells))
            del cells[width:]
        numbers.append(number)
        flat += cells
        n_characters += size
        if len(numbers) == most_rows or n_characters >= limits.CHUNK_CHARACTERS:
            yield _frame(flat, numbers, names)
            numbers, flat, n_characters = [], [], 0
    if numbers:
        yield _frame(flat, numbers, names)


def drop_blank_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that have no name and no value. This needs the whole table."""
    unnamed = [name for n, name in enumerate(frame, 1) if name == f"column {n}"]
    blank = [name for name in unnamed if frame[name].astype("str").str.strip().eq("").all()]
    return frame.drop(columns=blank) if blank else frame


def _frame(flat: list[str], numbers: list[int], names: list[str]) -> pd.DataFrame:
    by_column = np.arange(len(flat)).reshape(len(numbers), -1).T.ravel()
    cells = pa.array(flat, pa.large_string()).take(by_column)
    columns = [cells.slice(start, len(numbers)) for start in range(0, len(flat), len(numbers))]
    frame = pa.table(columns, [*map(str, range(len(names)))]).to_pandas(use_threads=False)
    return frame.set_axis(np.array(numbers)).set_axis(names, axis=1)


def _filled_width(cells: Sequence[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _ragged_row_error(
    path: Path, header_number: int, width: int, widths: dict[int, int], number: int, n_cells: int
) -> InputError:
    # A spreadsheet that separates by semicolons leaves the commas of a lone column unquoted.
    tab = option("sep", "tab", typed="tab")
    lone = f" If it is one column of text, pass {tab}." if width == 1 else ""
    usual = Counter(widths.values()).most_common(1)[0][0]
    if usual > 2 * width or (width == 1 and usual > 1):
        names_row = next(row for row in widths if widths[row] == usual)
        return InputError(
            f"Row {header_number} of {path} has {counted(width, 'cell')} where most rows have "
            f"{usual}, so it looks like a title; pass {option('header_row', names_row)}, "
            f"or {option('sep')}.{lone}"
        )
    return InputError(
        f"Row {number} of {path} has {counted(n_cells, 'cell')}, but the header in row "
        f"{header_number} has {width}; mend the row, "
        f"or pass {option('sep')} or {option('header_row')}.{lone}"
    )
