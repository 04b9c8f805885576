"""Leave out the last rows of a file, if they sum or average the others."""

import itertools
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.data.columns.cells import is_blank
from marginlearn.data.columns.numbers import parse_numbers
from marginlearn.data.formats.table import VALUE, Table, joined

_TOTAL = re.compile(r"(?i)\s*((grand |sub)?totals?|sum):?\s*")
_SUMMARY = re.compile(r"(?i)\s*((grand |sub)?totals?|sum|average|mean):?\s*")
_MOST_ROWS = 3  # of totals and averages
_COMPARED_COLUMNS = 30
# In fewer rows than this, a class may be called Total and have one row by chance.
_MIN_ROWS = 10


@dataclass
class _Column:
    """What is known of one column, from the rows above the last."""

    is_numeric: bool
    total: float = 0.0
    largest: float = 0.0
    n_numbers: int = 0
    n_terms: int = 0  # that are not zero
    has_blanks: bool = False
    has_summary_word: bool = False

    @np.errstate(over="ignore", invalid="ignore")  # A sum beyond all floats is no total.
    def add(self, table: Table, name: str) -> None:
        if not self.is_numeric:
            cells = table.frame[name]
            words = (cells if cells.dtype == object else cells.unique()).tolist()
            self.has_blanks |= any(map(is_blank, words))
            self.has_summary_word |= _says(_SUMMARY, words)
            return
        values = _numbers(table, name)
        numbers = values[~np.isnan(values)]
        self.total += numbers.sum()
        self.largest = max(self.largest, abs(numbers).max(initial=0))
        self.n_numbers += len(numbers)
        self.n_terms += int(np.count_nonzero(numbers))
        self.has_blanks |= len(numbers) < len(values)


def without_totals(chunks: Iterable[Table]) -> Iterator[Table]:
    """Yield the chunks, with the last one marked. That needs the next to have been read."""
    columns: dict[str, _Column] = {}
    held = None
    for chunk in chunks:
        if held is not None and len(chunk.frame) < min(_MOST_ROWS + 1, len(held.frame)):
            chunk = joined([held, chunk])
        elif held is not None:
            _add(columns, held)
            yield replace(held, is_last=False)
        held = chunk
    assert held is not None
    is_short = held.start + len(held.frame) <= _MOST_ROWS
    yield held if is_short or held.holds_vectors or held.is_listing else _end(columns, held)


def _add(columns: dict[str, _Column], table: Table) -> None:
    if table.holds_vectors or table.is_listing or table.frame.empty:
        return
    for name in table.frame.columns[:_COMPARED_COLUMNS]:
        if name not in columns:
            first = [cell for cell in table.frame[name].iloc[:20].tolist() if not is_blank(cell)]
            numbers = [
                c for c in first if isinstance(c, str | int | float) and VALUE.fullmatch(str(c))
            ]
            is_date = any(re.search(r"\d[-/:]\d", str(cell)) for cell in numbers)
            columns[name] = _Column(2 * len(numbers) > len(first) and not is_date)
        columns[name].add(table, name)


def _end(columns: dict[str, _Column], table: Table) -> Table:
    """Return the last chunk without its totals."""
    tail = table.frame.iloc[-_MOST_ROWS:, :_COMPARED_COLUMNS].to_numpy(object).tolist()
    n_named = len([*itertools.takewhile(lambda row: _says(_SUMMARY, row), reversed(tail))])
    # A caller may hold labels for each row of a frame, so it loses none, and is checked quickly.
    is_file = table.folder is not None
    if not (is_file or n_named or any(map(is_blank, tail[-1]))):
        return table
    end = len(table.frame) - max(1, n_named)
    _add(columns, above := replace(table, frame=table.frame.iloc[:end]))
    if not _sums_up(replace(table, frame=table.frame.iloc[[end]]), columns, table.start + end):
        return table
    places = table.places(np.arange(len(table.frame)) >= end)
    if not (is_file and end):
        warnings.warn(f"The numbers in {places} look like totals; if so, drop them.", stacklevel=2)
        return table
    warnings.warn(f"Skipped {places} as totals of the rows above.", stacklevel=2)
    return above


def _sums_up(row: Table, columns: dict[str, _Column], n_above: int) -> bool:
    """Weigh a row's name, its blanks, and how its numbers compare with those above."""
    cells = {name: row.frame[name].iloc[0] for name in columns if name in row.frame}
    words = [cell for name, cell in cells.items() if not columns[name].has_summary_word]
    has_gap = any(is_blank(cell) and not columns[name].has_blanks for name, cell in cells.items())
    # With few terms, one column may sum up by chance.
    found = [
        (_numbers(row, name)[0], columns[name]) for name in cells if columns[name].n_terms >= 3
    ]
    numbers = [(value, own) for value, own in found if abs(value) > 0]
    sums = [own for value, own in numbers if np.isclose(value, own.total, 1e-3, 0)]
    is_outsize = any(abs(value) > 2 * own.largest for value, own in numbers)
    if _says(_TOTAL, words) and (sums or (n_above >= _MIN_ROWS and (has_gap or is_outsize))):
        return True
    if _says(_SUMMARY, words):
        n_means = sum(np.isclose(v, own.total / own.n_numbers, 2e-3, 0) for v, own in numbers)
        return bool(n_means + has_gap >= 2 and 2 * n_means > len(numbers))
    has_many = len(sums) >= 3 or sum(own.n_terms for own in sums) >= 20
    are_most = len(sums) == len(numbers) or len(sums) + has_gap >= max(2, len(numbers) / 2)
    return has_many and are_most


def _numbers(table: Table, name: str) -> Floats:
    numbers = parse_numbers(table, name)
    if numbers.with_comma is not None and numbers.marks == {","}:
        return numbers.with_comma
    return numbers.values


def _says(words: re.Pattern[str], cells: list[Any]) -> bool:
    return any(isinstance(cell, str) and words.fullmatch(cell) for cell in cells)
