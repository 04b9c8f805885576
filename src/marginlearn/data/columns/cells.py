"""Read a column's cells as numbers, dates or text."""

import itertools
import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from marginlearn._base.arrays import Bools, Floats
from marginlearn._base.errors import InputError, option, quoted, together
from marginlearn.data.columns.dates import days_since_1970
from marginlearn.data.formats.table import Table, cell_text

# These mean "missing" only among numbers and dates. As a label or a category, NA is a name.
_MISSING = "n/?a|#n/a|nan|nat|null|none|<na>|[?.\N{EN DASH}\N{EM DASH}]|-{0,2}"


@dataclass(frozen=True)
class Parsed:
    """A column's cells as floats, and which of them failed to parse."""

    values: Floats  # NaN where a cell is missing or invalid
    stray: Bools  # the invalid cells: neither missing nor of the column's kind


def column_text(column: pd.Series, decimal: str = ".") -> pd.Series:
    """Return every cell as text without surrounding spaces, and "" where it is missing."""
    if not isinstance(column.dtype, pd.StringDtype):
        column = column.astype(object).map(
            lambda cell: cell_text(cell, decimal), na_action="ignore"
        )
    return column.astype("str").fillna("").str.strip()


def category_text(column: pd.Series) -> pd.Series:
    """Normalise categories, so that letter case, Unicode form and a final ".0" do not count."""
    text = column_text(column).str.normalize("NFKC").str.lower()
    return text.str.replace(r"^(\d+)\.0$", r"\1", regex=True)


def number_pattern(decimal: str = ".", thousands: str | None = None) -> str:
    """Return the regular expression for a number with these decimal and thousands marks."""
    point, whole = re.escape(decimal), "[0-9]+"
    if thousands:
        whole = f"([0-9]+|[1-9][0-9]{{0,2}}({re.escape(thousands)}[0-9]{{3}})+)"
    return f"[+-]?({whole}({point}[0-9]*)?|{point}[0-9]+)([eE][+-]?[0-9]+)?"


def parse_numbers(table: Table, name: str) -> Parsed:
    column, decimal = table.frame[name].infer_objects(), table.decimal or "."
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_any_real_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return Parsed(np.where(np.isinf(values), np.nan, values), np.isinf(values))
    if isinstance(column.dtype, pd.StringDtype) and decimal == "." and not table.thousands:
        # Arrow takes just what the pattern does, and NaN and infinity, in a tenth of the time.
        with suppress(pa.ArrowInvalid):
            values = np.asarray(pa.array(column.array).cast(pa.float64()))
            if np.isfinite(values).all():
                return Parsed(values, np.zeros(len(values), bool))
    text = _ascii_marks(column_text(column, decimal))
    numbers = text.where(text.str.fullmatch(number_pattern(decimal, table.thousands)))
    if table.thousands:
        numbers = numbers.str.replace(table.thousands, "")
    values = numbers.str.replace(decimal, ".").astype("float64[pyarrow]")
    return _parsed(text, values.to_numpy(np.float64, na_value=np.nan))


def parse_dates(table: Table, name: str, kind: str) -> Parsed:
    text = column_text(table.frame[name])
    return _parsed(text, days_since_1970(text, kind))


def _ascii_marks(text: pd.Series) -> pd.Series:
    """Replace the typographic spaces and minus signs that spreadsheets put into numbers."""
    spaces = "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
    return text.str.replace(spaces, " ", regex=True).str.replace("\N{MINUS SIGN}", "-")


def _parsed(text: pd.Series, values: Floats) -> Parsed:
    stray = ~np.isfinite(values)
    values = np.where(stray, np.nan, values)
    stray[stray] = ~text[stray].str.lower().str.fullmatch(f"({_MISSING})").to_numpy()
    return Parsed(values, stray)


def stray_cell_error(table: Table, name: str, kind: str, stray: Bools, remedy: str) -> InputError:
    """Make the error for the first invalid cell, naming any option that would parse it."""
    first, count = int(stray.argmax()), int(stray.sum())
    cells = column_text(table.frame[name][stray])
    cell = f"{quoted(cells.iloc[0])} in {table.place(first)}"
    if kind != "number":
        return InputError(
            f"Column {quoted(name)} holds dates, but {cell} names no single day; "
            f"write it as YYYY-MM-DD. Otherwise, {remedy}."
        )
    if marks := options_that_parse(cells):
        return InputError(f"Column {quoted(name)} has numbers written like {cell}; pass {marks}.")
    others = table.and_more(count)
    return InputError(f"Column {quoted(name)} is numeric except for {cell}{others}; {remedy}.")


def options_that_parse(cells: pd.Series) -> str:
    """Name the options under which all of these cells are numbers, or return "" if none do."""
    cells = _ascii_marks(cells)

    def fits(decimal: str, thousands: str | None) -> bool:
        return bool(cells.str.fullmatch(number_pattern(decimal, thousands)).all())

    if fits(".", None):
        return "" if np.isinf(cells.astype(float)).any() else mark_options(decimal=".")
    if fits(",", None):
        other = f" or else {mark_options(thousands=',')}" if fits(".", ",") else ""
        return mark_options(decimal=",") + other
    for decimal, thousands in itertools.product(".,", ",. '\N{RIGHT SINGLE QUOTATION MARK}"):
        if decimal != thousands and fits(decimal, thousands):
            return mark_options(decimal=decimal, thousands=thousands)
    return ""


def mark_options(**marks: str) -> str:
    """Name ``decimal`` or ``thousands`` with its mark, in quotes that every shell accepts."""
    return together(*(option(name, mark, typed=f'"{mark}"') for name, mark in marks.items()))
