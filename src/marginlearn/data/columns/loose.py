"""Read a column in which any cell may be mistyped, as in records that are to be linked."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import quoted
from marginlearn.data.columns.cells import column_text, named_cells
from marginlearn.data.columns.dates import (
    DATE_LIKE,
    ORDERS,
    date_kind,
    days_since_1970,
    detect_orders,
)
from marginlearn.data.columns.marks import NumberReader
from marginlearn.data.columns.numbers import is_word, parse_numbers
from marginlearn.data.formats.table import MISSING, Table

_SAMPLE = 2000
_USUAL_SHARE = 0.8  # of the filled cells, for a column to be of their kind
_EXACT_DIGITS = 15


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


def read_loosely(table: Table, name: str) -> LooseColumn:
    """Detect whether most cells are numbers or dates, and parse those that are."""
    codes, cells = pd.factorize(column_text(table.frame[name], table.decimal or "."))
    cells = pd.Series(cells)
    texts = cells.mask(cells.str.fullmatch(f"(?:{MISSING.pattern})", case=False), "")
    # One row for each distinct cell, under the number of the first row that has it.
    firsts = np.unique(codes, return_index=True)[1]
    distinct = replace(table, frame=texts.set_axis(table.frame.index[firsts]).to_frame(name))
    filled = codes[(texts != "").to_numpy()[codes]]
    sample = replace(table, frame=distinct.frame.iloc[filled[:: len(filled) // _SAMPLE + 1]])
    if not len(filled):
        return LooseColumn("text", codes, cells, texts, np.full(len(texts), np.nan))
    if sample.frame[name].str.fullmatch(DATE_LIKE, case=False).mean() >= _USUAL_SHARE:
        days = _days(distinct, name)
        spelt = pd.Series(np.floor(days).astype("datetime64[D]").astype(str)).str.replace("-", "")
        return LooseColumn("date", codes, cells, texts.where(np.isnan(days), spelt), days)
    numbers = parse_numbers(sample, name)
    if numbers.is_stray.mean() <= 1 - _USUAL_SHARE and not is_word(numbers.unit):
        values = _numbers(distinct, name)
        spelt = pd.Series(values).astype("str").str.removesuffix(".0")
        return LooseColumn("number", codes, cells, texts.where(np.isnan(values), spelt), values)
    return LooseColumn("text", codes, cells, texts, np.full(len(texts), np.nan))


def _numbers(table: Table, name: str) -> Floats:
    numbers, cells = parse_numbers(table, name), table.frame[name]
    # As floats, long codes would lose their last digits.
    is_text = numbers.is_stray | cells.str.fullmatch(rf"\d{{{_EXACT_DIGITS + 1},}}").to_numpy()
    if numbers.with_comma is None:
        return np.where(is_text, np.nan, numbers.values)
    table = replace(table, frame=cells.mask(is_text, "").to_frame())
    return NumberReader({name: numbers.unit}).read(table, {name: name}, "")[name]


def _days(table: Table, name: str) -> Floats:
    """Parse dates in the order of day and month that most of those beyond doubt have."""
    cells = table.frame[name].reset_index(drop=True)
    orders = detect_orders(cells, "./-")
    if len(orders) > 1:
        counts = [np.isfinite(days_since_1970(cells, each, True)).sum() for each in ORDERS]
        orders = {ORDERS[int(np.argmax(counts))]}
    days = days_since_1970(cells, date_kind(orders), is_strict=bool(orders))
    if not (is_unread := np.isnan(days) & (cells != "").to_numpy()).any():
        return days
    readings = [days_since_1970(cells[is_unread], each, True) for each in ORDERS]
    is_unread[is_unread] = np.isfinite(readings).any(axis=0)
    if is_unread.any():
        warnings.warn(
            f"In column {quoted(name)}, {named_cells(table, name, is_unread)} names no single "
            "day, so it is compared as text; write dates as YYYY-MM-DD.",
            stacklevel=2,
        )
    return days
