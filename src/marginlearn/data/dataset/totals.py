"""Leave out the last rows of a file, if they sum or average the others."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.numbers import parse_numbers
from marginlearn.data.formats.table import Table, joined

_TOTAL = r"(grand |sub)?totals?:?|sum:?"
_SUMMARY = rf"{_TOTAL}|(average|mean):?"
_MOST_ROWS = 3  # of totals and averages
_COMPARED_COLUMNS = 30
# In fewer rows than this, a class may be called Total and have one row by chance.
_MIN_ROWS = 10


@dataclass
class _Statistics:
    """Of one column, over the rows above the last."""

    total: float = 0.0
    largest: float = 0.0
    n_numbers: int = 0
    n_terms: int = 0  # that are not zero
    has_blanks: bool = False
    has_summary_word: bool = False


def without_totals(chunks: Iterable[Table]) -> Iterator[Table]:
    """Yield the chunks, with the last one marked. That needs the next to have been read."""
    columns: dict[str, _Statistics] = {}
    held = None
    for chunk in chunks:
        if held is not None and len(chunk.frame) < min(_MOST_ROWS + 1, len(held.frame)):
            chunk = joined([held, chunk])
        elif held is not None:
            _add(columns, held)
            yield replace(held, is_last=False)
        held = chunk
    assert held is not None
    yield _checked_end(columns, held)


def _checked_end(columns: dict[str, _Statistics], table: Table) -> Table:
    if not _may_have_totals(table) or table.start + len(table.frame) <= _MOST_ROWS:
        return table
    tail = table.frame.iloc[-_MOST_ROWS:, :_COMPARED_COLUMNS]
    are_named = np.any([_is(tail[name], _SUMMARY) for name in tail], axis=0)
    n_named = len([*itertools.takewhile(bool, are_named[::-1])])
    end = len(table.frame) - max(1, n_named)
    _add(columns, replace(table, frame=table.frame.iloc[:end]))
    if not _sums_up(
        replace(table, frame=table.frame.iloc[end : end + 1]), columns, table.start + end
    ):
        return table
    places = table.places(np.arange(len(table.frame)) >= end)
    # A caller may hold labels for each row of a frame, and can drop the row with ease.
    if table.folder is None or not end:
        warnings.warn(f"The numbers in {places} look like totals; if so, drop them.", stacklevel=2)
        return table
    warnings.warn(f"Skipped {places} as totals of the rows above.", stacklevel=2)
    return replace(table, frame=table.frame.iloc[:end])


def _may_have_totals(table: Table) -> bool:
    return not (table.holds_vectors or table.is_listing)


@np.errstate(over="ignore", invalid="ignore")  # A sum beyond all floats is no total.
def _add(columns: dict[str, _Statistics], table: Table) -> None:
    if table.frame.empty or not _may_have_totals(table):
        return
    for name in table.frame.columns[:_COMPARED_COLUMNS]:
        own, cells = columns.setdefault(name, _Statistics()), table.frame[name]
        if cells.dtype == object and not pd.api.types.is_scalar(cells.iloc[0]):
            continue
        if (
            parse_numbers(replace(table, frame=table.frame[[name]][:20]), name).is_stray.mean()
            > 0.5
        ):
            words = column_text(cells.drop_duplicates() if cells.dtype != object else cells)
            own.has_blanks |= words.eq("").any()
            own.has_summary_word |= bool(_is(words, _SUMMARY).any())
            continue
        values = _numbers(table, name)
        numbers = values[~np.isnan(values)]
        own.total, own.largest = (
            own.total + numbers.sum(),
            max(own.largest, abs(numbers).max(initial=0)),
        )
        own.n_numbers, own.n_terms = (
            own.n_numbers + len(numbers),
            own.n_terms + int(np.count_nonzero(numbers)),
        )
        own.has_blanks |= len(numbers) < len(values)


def _sums_up(row: Table, columns: dict[str, _Statistics], n_rows: int) -> bool:
    """Weigh a row's name, its blanks, and how its numbers compare with those above."""
    cells = {name: row.frame[name] for name in columns if name in row.frame}
    names = [name for name in cells if not columns[name].has_summary_word]
    is_total, is_named = (
        any(_is(cells[n], words).any() for n in names) for words in (_TOTAL, _SUMMARY)
    )
    has_gap = any(column_text(cells[n]).eq("").all() and not columns[n].has_blanks for n in cells)
    # With few terms, one column may sum up by chance.
    found = [(_numbers(row, n)[0], columns[n]) for n in cells if columns[n].n_terms >= 3]
    numbers = [(value, own) for value, own in found if abs(value) > 0]
    sums = [own for value, own in numbers if np.isclose(value, own.total, 1e-3, 0)]
    n_means = sum(np.isclose(value, own.total / own.n_numbers, 2e-3, 0) for value, own in numbers)
    is_outsize = any(abs(value) > 2 * own.largest for value, own in numbers)
    if is_total and (sums or (n_rows >= _MIN_ROWS and (has_gap or is_outsize))):
        return True
    if is_named:
        return bool(n_means + has_gap >= 2 and 2 * n_means > len(numbers))
    has_many = len(sums) >= 3 or sum(own.n_terms for own in sums) >= 20
    return has_many and (
        len(sums) == len(numbers) or len(sums) + has_gap >= max(2, len(numbers) / 2)
    )


def _numbers(table: Table, name: str) -> np.ndarray:
    numbers = parse_numbers(table, name)
    is_by_comma = numbers.with_comma is not None and numbers.marks == {","}
    return numbers.with_comma if is_by_comma else numbers.values  # type: ignore[return-value]


def _is(cells: pd.Series, words: str) -> np.ndarray:
    if cells.dtype.kind != "O":
        return np.zeros(len(cells), bool)
    return column_text(cells).str.fullmatch(f"(?:{words})", case=False).to_numpy()
