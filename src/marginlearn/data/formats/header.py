"""Find the row that names a table's columns, from its first rows and the expected names."""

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
    if start:
        warnings.warn(
            f"Skipped {named_rows(row.number for row in rows[:start])} of {path} as a title "
            f"({_shown(rows[0])}); pass {option('header_row')} to choose the header.",
            stacklevel=2,
        )
    first, *below = rows = rows[start:]
    if options.get("no_header"):
        return None, rows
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
    if any(
        not VALUE.fullmatch(keys[n]) and first[n].strip() not in _column(below, n) for n in named
    ):
        return "names"
    numbers = [key for key in keys if VALUE.fullmatch(key)]
    if numbers and not (below or named):
        return "data"
    start = int(numbers[0]) if numbers and numbers[0].isdecimal() and len(numbers[0]) < 5 else -1
    # pandas names columns 0, 1, 2; other tables have a column a year.
    is_counting = len(numbers) > 1 and (start in (0, 1) or start >= 1900)
    is_counting &= numbers == [str(start + n) for n in range(len(numbers))]
    are_positions = bool(expected) and all(name.isdecimal() and len(name) < 4 for name in expected)
    if (is_counting and len(numbers) > 4) or (
        not are_positions and 1 < len(expected) == len(named)
    ):
        return "names"
    columns = {n for n in range(len(first)) if min(n, len(first) - n) <= _COMPARED_COLUMNS}
    votes = Counter(_cell_reading(first[n].strip(), _column(below, n)) for n in columns)
    if (
        is_counting
        and (are_positions or votes["data"] == len(numbers))
        and len(named) == len(expected)
    ):
        is_odd = any(
            "." in cell for n in columns for cell in _column(below, n) if VALUE.fullmatch(cell)
        )
        return "names" if is_odd else "doubtful"
    if not votes["word"] and (are_positions or (votes["data"] and not votes["name"])):
        return "data"
    return "doubtful" if votes["data"] >= max(1, votes["name"] + 2 * votes["word"]) else "names"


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
    if len(rows) < 4 or any(VALUE.fullmatch(cell.strip()) for cell in rows[0].cells):
        return rows
    below, cells = [row.cells for row in rows[1:]], rows[0].cells[:_COMPARED_COLUMNS]
    votes = Counter(_cell_reading(cell.strip(), _column(below, n)) for n, cell in enumerate(cells))
    # One word among a row's other cells may as well be a slip.
    if votes["data"] or votes["word"] < (
        2 if len(_column([[each] for each in cells], 0)) > 1 else 1
    ):
        return rows
    warnings.warn(
        f"Skipped row {rows[0].number} of {path}, which looks like units or more names "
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
