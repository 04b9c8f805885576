"""Find the row that names a table's columns, from its first rows and the expected names."""

import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from statistics import median
from typing import Literal, NamedTuple

from marginlearn._base.errors import option, quoted
from marginlearn.data.faults import named_rows
from marginlearn.data.formats.options import ReadOptions
from marginlearn.data.formats.table import MISSING, VALUE, name_key

_MOST_TITLE_ROWS = 50
_COMPARED_COLUMNS = 50


class Row(NamedTuple):
    number: int
    cells: list[str]


def split_header(
    rows: list[Row], path: Path, options: ReadOptions, expected: Collection[str]
) -> tuple[Row | None, list[Row]]:
    """Return the header, if there is one, and the rows of data. A warning tells of any guess."""
    if options.get("header_row"):
        return rows[0], _without_units(rows[1:], path)
    start = _count_titles(rows, () if options.get("no_header") else expected)
    if options.get("no_header"):  # Then a row as wide as the others is data, however empty.
        start = next(
            (n for n in range(start) if len(rows[n].cells) == len(rows[start].cells)), start
        )
    if start:
        warnings.warn(
            f"Skipped {named_rows(row.number for row in rows[:start])} of {path} as a title "
            f"({_shown(rows[0])}); pass {option('header_row')} to choose the header.",
            stacklevel=2,
        )
    first, *below = rows = rows[start:]
    if options.get("no_header"):
        return None, rows
    first = _aligned(first, below, path)
    reading = _first_row_reading(first.cells, [row.cells for row in below], expected)
    remedy = (
        f"pass {option('no_header', True)} or {option('header_row', first.number)} to say which"
    )
    if reading == "data":
        warnings.warn(
            f"Row {first.number} of {path} was read as data and not as a header, so the columns "
            f"are named 1, 2, 3 and so on; {remedy}.",
            stacklevel=2,
        )
        return None, rows
    if reading == "doubtful":
        warnings.warn(
            f"Row {first.number} of {path} was read as the header, but may be data "
            f"({_shown(first)}); {remedy}.",
            stacklevel=2,
        )
    return first, _without_units(below, path)


def _aligned(header: Row, below: list[Row], path: Path) -> Row:
    """Mend a header with one cell more than the rows, as NumPy writes, or one less, as R does."""
    cells, extra = header.cells, {len(row.cells) - len(header.cells) for row in below}
    if extra == {-1} and cells[0] == "#":
        return header._replace(cells=cells[1:])
    has_row_names = len({row.cells[0] for row in below}) == len(below) > 2
    is_filled = any(row.cells[-1].strip() for row in below)
    if extra != {1} or not (has_row_names and is_filled) or any(map(VALUE.fullmatch, cells)):
        return header
    if any(not re.fullmatch(r"\d+|.*[^\W\d].*", row.cells[0]) for row in below):
        return header
    warnings.warn(
        f"The header of {path} is one name short, so the first column was taken for the names of "
        "the rows, as R writes them.",
        stacklevel=2,
    )
    return header._replace(cells=["", *cells])


def _count_titles(rows: list[Row], expected: Collection[str]) -> int:
    """Count the first rows that are mostly empty, or that lie above the expected names."""
    n_filled = [sum(1 for cell in row.cells if cell.strip()) for row in rows]
    usual, start = median(n_filled[len(rows) // 2 :]), 0
    while start < min(len(rows) - 1, _MOST_TITLE_ROWS) and n_filled[start] <= usual / 2:
        cells = rows[start].cells
        if n_filled[start] == usual - 1 == len(cells) - 1 and not cells[0].strip():
            break  # The header of a saved index and one column.
        start += 1
    words = {name for name in expected if not VALUE.fullmatch(name)}
    if not words or words <= {*map(name_key, rows[start].cells)}:
        return start
    found = [words.intersection(map(name_key, row.cells)) for row in rows]
    # What stands in several rows is a value, and no name.
    counts = Counter(name for names in found for name in names)
    hits = [sum(counts[name] == 1 for name in names) for names in found[:_MOST_TITLE_ROWS]]
    return hits.index(max(hits)) if max(hits) > len(found[start]) else start


def _first_row_reading(
    first: list[str], below: list[list[str]], expected: Collection[str]
) -> Literal["names", "data", "doubtful"]:
    """Compare each cell of the first row with those below it."""
    keys, below = [*map(name_key, first)], [row for row in below if row != first]
    named = [n for n, key in enumerate(keys) if key in expected]
    has_all_names = len(named) >= len(expected)
    are_positions = bool(expected) and all(
        _small_number(name) <= len(first) + 1 for name in expected
    )
    if has_all_names and len(expected) > 1 and not are_positions:
        return "names"
    if any(
        not VALUE.fullmatch(keys[n]) and first[n].strip() not in _column(below, n) for n in named
    ):
        return "names"
    values = [key for key in keys if VALUE.fullmatch(key)]
    if values and not (below or named):
        return "data"
    places = [n for n in range(len(first)) if min(n, len(first) - n) <= _COMPARED_COLUMNS]
    columns = {n: _column(below, n) for n in places}
    votes = Counter(_cell_reading(first[n].strip(), cells) for n, cells in columns.items())
    if _are_counting(values):
        if len(values) > 4:
            return "names"
        if has_all_names and (are_positions or votes["data"] == len(values)):
            cells = (cell for each in columns.values() for cell in each if VALUE.fullmatch(cell))
            return "names" if any("." in cell for cell in cells) else "doubtful"
    if not votes["word"] and (are_positions or (votes["data"] and not votes["name"])):
        return "data"
    return "doubtful" if votes["data"] >= max(1, votes["name"] + 2 * votes["word"]) else "names"


def _are_counting(values: list[str]) -> bool:
    """Tell whether values run 0, 1, 2 as pandas' names do, or from 1, or through years."""
    numbers = [*map(_small_number, values)]
    is_start = len(numbers) > 1 and (numbers[0] <= 1 or 1900 <= numbers[0] < math.inf)
    return is_start and all(b - a == 1 for a, b in itertools.pairwise(numbers))


def _small_number(text: str) -> float:
    return int(text) if text.isdecimal() and len(text) < 6 else math.inf


def _cell_reading(cell: str, below: list[str]) -> Literal["word", "name", "data", ""]:
    """Say what a cell looks like. A word above numbers is surer than a name above texts."""
    if MISSING.fullmatch(cell) or not below:
        return ""
    if _are_values(below):
        return "data" if VALUE.fullmatch(cell) else "word"
    if _shape(cell) in map(_shape, below):
        return "data"
    if len({*below}) <= len(below) / 2:
        return "name"
    if median(len(each.split()) for each in below) >= 4:
        return "data" if len(cell.split()) > 3 else "name"
    return "name" if all(re.search(r"\d", each) for each in below) and cell.isalpha() else ""


def _without_units(rows: list[Row], path: Path) -> list[Row]:
    """Drop a first row that has words above numbers, and nothing like data."""
    cells = [cell.strip() for cell in rows[0].cells[:_COMPARED_COLUMNS]] if rows[3:] else []
    if len(cells) < 2 or any(map(VALUE.fullmatch, cells)):
        return rows
    below = [row.cells for row in rows[1:]]
    votes = Counter(_cell_reading(cell, _column(below, n)) for n, cell in enumerate(cells))
    # One word among a row's other cells may as well be a slip.
    n_filled = sum(1 for cell in cells if not MISSING.fullmatch(cell))
    are_units = not votes["data"] and votes["word"] >= (2 if n_filled > 1 else 1)
    if not (are_units or re.fullmatch("[-=:+]{6,}", "".join(cells))):  # or a ruled line
        return rows
    warnings.warn(
        f"Skipped row {rows[0].number} of {path}, which looks like a part of the header "
        f"({_shown(rows[0])}).",
        stacklevel=2,
    )
    return rows[1:]


def _column(rows: list[list[str]], position: int) -> list[str]:
    cells = (row[position].strip() for row in rows if position < len(row))
    return [cell for cell in cells if not MISSING.fullmatch(cell)]


def _are_values(cells: list[str]) -> bool:
    return sum(1 for cell in cells if VALUE.fullmatch(cell)) >= 0.8 * len(cells)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "0", cell)


def _shown(row: Row) -> str:
    return quoted(", ".join(filter(None, map(str.strip, row.cells))))
