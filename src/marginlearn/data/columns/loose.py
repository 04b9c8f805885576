"""Read a column in which any cell may be mistyped, as in records that are to be linked."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import quoted
from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.dates import DATE_LIKE, ORDERS, days_since_1970
from marginlearn.data.columns.marks import NumberReader
from marginlearn.data.columns.numbers import is_word, parse_numbers
from marginlearn.data.formats.table import MISSING, Table

_SAMPLE = 2000
_USUAL_SHARE = 0.8  # of the filled cells, for a column to be of their kind
_EXACT_DIGITS = 15
_EXCEL_1970 = 25569  # Excel's number for 1970-01-01
_YEAR_LAST = r"^\D*\d\d?[./-]\d"
_UNPUNCTUATED = ("%Y%m%d", "%d%m%Y", "%m%d%Y", "%d%b%Y")


@dataclass(frozen=True)
class LooseColumn:
    """A column's distinct cells. Those that are not of its kind have only their text."""

    kind: str  # number, date or text
    codes: Ints  # each row's cell
    cells: pd.Series  # as they were typed
    texts: pd.Series  # in one spelling for each number or date, and "" for a blank
    values: Floats  # numbers, or days since 1970

    def take(self, rows: Ints) -> Self:
        kept, codes = np.unique(self.codes[rows], return_inverse=True)
        cells, texts = (each.take(kept).reset_index(drop=True) for each in (self.cells, self.texts))
        return type(self)(self.kind, codes, cells, texts, self.values[kept])

    def dated_like(self, other: "LooseColumn", place: str) -> "LooseColumn":
        """Read the cells as dates, in the way that gives most of the days in the other's.

        That settles the order of day and month, and finds dates that were saved as numbers.
        ``place`` names this column, for a warning.
        """
        cells = self.cells.where(is_filled := self.texts != "", "")
        is_settled = self.kind == "date" and not cells.str.contains(_YEAR_LAST).any()
        if other.kind != "date" or is_settled or not is_filled.any():
            return self
        known, best, most = np.floor(other.values[np.isfinite(other.values)]), None, 0
        for days in chain(_readings(cells), _unpunctuated_readings(cells)):
            n_known = np.isin(np.floor(days), known).sum()
            if n_known > most and np.isfinite(days[is_filled]).mean() >= _USUAL_SHARE:
                best, most = days, n_known
        if best is None and self.kind != "date":
            warnings.warn(
                f"{place} is compared with dates, but {quoted(cells[is_filled].iloc[0])} and its "
                "like cannot be read as any of them; write dates as YYYY-MM-DD.",
                stacklevel=2,
            )
        return self if best is None else self._dated(best)

    def _dated(self, days: Floats) -> "LooseColumn":
        is_day = np.isfinite(days)
        spelt = np.where(is_day, np.floor(days), 0).astype("datetime64[D]").astype(str)
        texts = self.cells.where(self.texts != "", "").mask(
            is_day, pd.Series(spelt).str.replace("-", "")
        )
        return replace(self, kind="date", texts=texts, values=days)


def read_loosely(table: Table, name: str) -> LooseColumn:
    """Detect whether most cells are numbers or dates, and parse those that are."""
    codes, cells = pd.factorize(column_text(table.frame[name], table.decimal or "."))
    cells = pd.Series(cells)
    texts = cells.mask(cells.str.fullmatch(f"(?:{MISSING.pattern})", case=False), "")
    column = LooseColumn("text", codes, cells, texts, np.full(len(texts), np.nan))
    if not len(filled := codes[(texts != "").to_numpy()[codes]]):
        return column
    # One row for each distinct cell, under the number of the first row that has it.
    firsts = np.unique(codes, return_index=True)[1]
    distinct = replace(table, frame=texts.set_axis(table.frame.index[firsts]).to_frame(name))
    sample = replace(table, frame=distinct.frame.iloc[filled[:: len(filled) // _SAMPLE + 1]])
    if sample.frame[name].str.fullmatch(DATE_LIKE, case=False).mean() >= _USUAL_SHARE:
        # Where both orders read all dates, the wrong one too keeps equal days equal.
        return column._dated(max(_readings(texts), key=lambda days: np.isfinite(days).sum()))
    if sample.frame[name].str.contains(r"\d").mean() < _USUAL_SHARE:
        return column
    numbers = parse_numbers(sample, name)
    if numbers.is_stray.mean() > 1 - _USUAL_SHARE or is_word(numbers.unit):
        return column
    values = _numbers(distinct, name)
    spelt = pd.Series(values).astype("str").str.removesuffix(".0")
    return replace(column, kind="number", texts=texts.where(np.isnan(values), spelt), values=values)


def _numbers(table: Table, name: str) -> Floats:
    numbers, cells = parse_numbers(table, name), table.frame[name]
    # As floats, long codes would lose their last digits.
    is_text = numbers.is_stray | cells.str.fullmatch(rf"\d{{{_EXACT_DIGITS + 1},}}").to_numpy()
    if numbers.with_comma is None:
        return np.where(is_text, np.nan, numbers.values)
    table = replace(table, frame=cells.mask(is_text, "").to_frame())
    return NumberReader({name: numbers.unit}).read(table, {name: name}, "")[name]


def _readings(texts: pd.Series) -> Iterator[Floats]:
    """Yield the days in each order of day and month that may matter."""
    # A year of two digits lies from 1930 to 2029, as in a spreadsheet.
    texts = texts.str.replace(r"^(\d\d?[ ./-]\w+[ ./-])([3-9]\d)\b", r"\g<1>19\2", regex=True)
    for order in ORDERS[: 1 + texts.str.contains(_YEAR_LAST).any()]:
        yield days_since_1970(texts, order, is_strict=True)


def _unpunctuated_readings(texts: pd.Series) -> Iterator[Floats]:
    """Yield the days in spellings that, by themselves, would be numbers or codes."""
    is_serial = texts.str.fullmatch(r"\d{4,5}(\.\d+)?")
    yield texts.where(is_serial).astype(float).to_numpy() - _EXCEL_1970
    padded = texts.where(texts.str.len() >= 7).str.zfill(8)  # A number has lost its first zero.
    for spelling in _UNPUNCTUATED:
        dates = pd.to_datetime(padded, format=spelling, errors="coerce")
        yield ((dates - pd.Timestamp(0, unit="s")) / pd.Timedelta(days=1)).to_numpy(float)
