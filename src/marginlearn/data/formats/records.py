"""Make frames of the records of CSV text or of a sheet."""

import itertools
import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median_low

import numpy as np
import pandas as pd
import pyarrow as pa

from marginlearn._base.errors import InputError, counted, option
from marginlearn.data import limits
from marginlearn.data.faults import MOST_NAMED, named_rows
from marginlearn.data.formats.header import Row, split_header
from marginlearn.data.formats.options import ReadOptions
from marginlearn.data.formats.table import VALUE

_SAMPLED_ROWS = 200
_MOST_FOOTNOTES = 20
_NOTES = {
    "header": "Skipped {} of {}, where the header comes again.",
    "footnote": "Skipped {} of {} as notes below the table.",
    "unnamed": "In {} of {}, cells in columns without a name were left out; if a separator has "
    "split a text there, put the text in quotation marks.",
}


def frames_of_records(
    records: Iterable[list[str]], path: Path, options: ReadOptions, expected: Collection[str]
) -> Iterator[pd.DataFrame]:
    """Yield the rows of data in chunks, numbered as a spreadsheet numbers them."""
    numbered = itertools.islice(enumerate(records, 1), (options.get("header_row") or 1) - 1, None)
    blank: list[int] = []
    rows = _filled_rows(numbered, blank)
    if (first := next(rows, None)) is None:
        return
    limits.check_columns(path, _filled_width(first[1]))
    count = min(_SAMPLED_ROWS, 20 + 2**20 // len(first[1]))
    sample = [Row(*each) for each in [first, *itertools.islice(rows, count)]]
    header, sample = split_header(sample, path, options, expected)
    if not sample:
        return
    names = _names(header, sample)
    limits.check_columns(path, len(names))
    # In one flat list, for a list of lists would keep the garbage collector busy.
    numbers, flat, n_characters, most_rows = [], [], 0, limits.chunk_rows(len(names))
    number = 0
    for number, cells in _regular_rows(itertools.chain(sample, rows), header, len(names), path):
        numbers.append(number)
        flat += cells
        n_characters += len("".join(cells))
        if len(numbers) == most_rows or n_characters >= limits.CHUNK_CHARACTERS:
            yield _frame(flat, numbers, names)
            numbers, flat, n_characters = [], [], 0
    # Such a row may be a gap, or an item whose every cell is missing.
    if blank := [row for row in blank if sample[0].number < row < number]:
        warnings.warn(f"Skipped {named_rows(blank)} of {path} as empty.", stacklevel=2)
    if numbers:
        yield _frame(flat, numbers, names)


def drop_blank_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the columns that have no name and no value. This needs the whole table."""
    unnamed = [name for n, name in enumerate(frame, 1) if name == f"column {n}"]
    blank = [name for name in unnamed if frame[name].astype("str").str.strip().eq("").all()]
    return frame.drop(columns=blank) if blank else frame


def _filled_rows(
    rows: Iterable[tuple[int, list[str]]], blank: list[int]
) -> Iterator[tuple[int, list[str]]]:
    """Yield the rows with something in them. Add to ``blank`` those of nothing but separators."""
    for number, cells in rows:
        if "".join(cells).strip():
            yield number, cells
        elif (len(cells) > 1 or cells == [""]) and len(blank) < limits.CHUNK_ROWS:
            blank.append(number)


def _names(header: Row | None, sample: list[Row]) -> list[str]:
    if header is None:
        width = Counter(len(row.cells) for row in sample).most_common(1)[0][0]
        return [str(n) for n in range(1, width + 1)]
    usual = median_low(_filled_width(row.cells) for row in sample)
    cells = header.cells[: max(usual, _filled_width(header.cells))]
    # A column without a name, as pandas writes its index, is called by its position.
    return [name.strip() or f"column {n}" for n, name in enumerate(cells, 1)]


def _regular_rows(
    rows: Iterable[tuple[int, list[str]]], header: Row | None, width: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Yield rows of ``width`` cells. Warn of what is left out, and refuse other widths."""
    skipped: dict[str, list[int]] = defaultdict(list)
    ragged: dict[int, int] = {}
    lone: list[tuple[int, list[str]]] = []  # notes, if no full row follows
    last, names = 0, header.cells if header else []
    # Joined files repeat their header. But names such as a and b, or 0 and 1, may be data too.
    is_distinct = width > 1 and any(len(name) > 2 for name in names)
    is_repeatable = is_distinct and not any(map(VALUE.fullmatch, names))
    repeats = (names, [f"\ufeff{names[0]}", *names[1:]]) if is_repeatable else ()
    n_gaps = 0
    for number, cells in rows:
        if len(cells) == width and cells[-1] and not (lone or ragged) and cells not in repeats:
            last, n_gaps = number, n_gaps + (0 < last < number - 1)
            yield number, cells
            continue
        is_apart = len(cells) < width or bool(lone) or (last < number - 1 and not n_gaps)
        # Of two columns, one may just be blank.
        is_note = width > 2 or (width == 2 and re.match(r"```|#|\(\d+ rows", cells[0]))
        if (
            last
            and is_note
            and is_apart
            and _filled_width(cells) == 1
            and len(lone) < _MOST_FOOTNOTES
        ):
            lone.append((number, cells))
            continue
        for last, row in [*lone, (number, cells)]:
            n_filled = _filled_width(row)
            if len(row) < width or n_filled > max(width, len(names)):
                ragged[last] = len(row)
            elif row in repeats:
                skipped["header"].append(last)
            elif not ragged:
                if n_filled > width:
                    skipped["unnamed"].append(last)
                yield last, row[:width]
        lone = []
        if ragged and (len(ragged) > 10 * MOST_NAMED or number > min(ragged) + 10**6):
            break
    if ragged:
        raise _ragged_rows_error(path, header, width, ragged)
    skipped["footnote"] = [number for number, _ in lone]
    for kind, numbers in skipped.items():
        if numbers:
            warnings.warn(_NOTES[kind].format(named_rows(numbers), path), stacklevel=2)


def _frame(flat: list[str], numbers: list[int], names: list[str]) -> pd.DataFrame:
    by_column = np.arange(len(flat)).reshape(len(numbers), -1).T.ravel()
    cells = pa.array(flat, pa.large_string()).take(by_column)
    columns = [cells.slice(start, len(numbers)) for start in range(0, len(flat), len(numbers))]
    frame = pa.table(columns, [*map(str, range(len(names)))]).to_pandas(use_threads=False)
    return frame.set_axis(np.array(numbers)).set_axis(names, axis=1)


def _filled_width(cells: Sequence[str]) -> int:
    return next((n for n in range(len(cells), 0, -1) if cells[n - 1].strip()), 0)


def _ragged_rows_error(
    path: Path, header: Row | None, width: int, ragged: dict[int, int]
) -> InputError:
    (number, n_cells), *others = ragged.items()
    standard = f"the header in row {header.number} has" if header else "most rows have"
    more = f" and {named_rows(row for row, _ in others)}" if others else ""
    return InputError(
        f"Row {number} of {path} has {counted(n_cells, 'cell')}, but {standard} {width}; "
        f"mend it{more}, or pass {option('sep')}, {option('quote')} or {option('header_row')}."
    )
