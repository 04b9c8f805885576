"""Decide what a feature column holds, and refuse what would be silently misread."""

import re
import warnings

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, quoted
from marginlearn.data._cells import (
    Parsed,
    category_text,
    column_text,
    flags_that_read,
    parse_dates,
    parse_numbers,
    stray_cell_error,
)
from marginlearn.data._dates import DATE_LIKE
from marginlearn.data._table import Table

_MAX_CATEGORIES = 1000
# A column of more distinct numbers than this is a measurement, whatever else stands in it.
_FEW_VALUES = 20
# In fewer rows than this, a column may be all different by chance.
_ROWS_TO_JUDGE = 10

_AMOUNT = r"[(+-]?[$€£¥] ?-?[\d.,' ]+\)?|-?[\d.,' ]+\s?[$€£¥%]|\([\d.,]+\)|'-?[\d.,]+"
_WITH_UNIT = r"[<>~]? ?-?[\d.,]+\s?\D{0,6}"
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uid|uuid)$|^(index|key|no\.?|nr\.?|#|row|unnamed: \d+)$)|[a-z]I[dD]$"
)


def infer_kind(table: Table, name: str) -> str | None:
    """Return "number", "date" or "category", or None for a column with nothing in it."""
    column = table.frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return _checked_categories(name, category_text(column))
    numbers = parse_numbers(table, name)
    if not numbers.stray.any():
        if np.isnan(numbers.values).all():
            return None
        if not table.is_array:
            _check_not_an_id(name, numbers.values)
        return "number"
    remedy = f"fix it or pass --ignore {quoted(name)}"
    words = category_text(column[numbers.stray])
    if (
        words.str.fullmatch(DATE_LIKE).mean() >= 0.5
        and len(words) > np.isfinite(numbers.values).sum()
    ):
        if (stray := parse_dates(table, name).stray).any():
            raise stray_cell_error(table, name, "date", stray, remedy)
        return "date"
    if flags_that_read(words) or _is_nearly_numeric(numbers, words):
        raise stray_cell_error(table, name, "number", numbers.stray, remedy)
    _check_no_dressed_numbers(table, name, words)
    return _checked_categories(name, category_text(column))


def _is_nearly_numeric(numbers: Parsed, words: pd.Series) -> bool:
    """Tell measurements with stray text from categories such as 2, 3, 4 and "5 or more"."""
    values = numbers.values[np.isfinite(numbers.values)]
    if len(np.unique(values)) > _FEW_VALUES:
        return len(values) > len(words) / 20
    words_are_common = len(words) >= len(values) / 4 and words.value_counts().min() >= 3
    return len(values) >= len(words) and not (words_are_common and not (values % 1).any())


def _check_no_dressed_numbers(table: Table, name: str, words: pd.Series) -> None:
    dressed = words.str.fullmatch(_AMOUNT) | words.str.fullmatch(r"-?\d[\d.]*,\d+")
    if words.nunique() > _FEW_VALUES:
        dressed |= words.str.fullmatch(_WITH_UNIT)
    if dressed.mean() >= 0.5:
        row = dressed.idxmax()
        raise InputError(
            f"Column {quoted(name)} has numbers with signs or units, such as "
            f"{quoted(table.frame[name][row])} in row {row} of {table.source}; "
            f"save them as plain numbers, or pass --ignore {quoted(name)}."
        )


def _checked_categories(name: str, categories: pd.Series) -> str:
    filled = categories[categories != ""]
    n_values, option = filled.nunique(), quoted(name)
    mostly_distinct = n_values > (0.5 if len(filled) > 100 else 0.9) * len(filled)
    if len(filled) >= _ROWS_TO_JUDGE and mostly_distinct:
        raise InputError(
            f"Column {option} has {n_values:,} different values in {len(filled):,} rows, so it "
            f"looks like an ID or free text; pass --id {option} or --ignore {option}."
        )
    if n_values > _MAX_CATEGORIES:
        raise InputError(
            f"Column {option} has {n_values:,} categories, and the limit is {_MAX_CATEGORIES:,}; "
            f"merge the rare ones, or pass --ignore {option}."
        )
    return "category"


def _check_not_an_id(name: str, values: Floats) -> None:
    if len(values) < _ROWS_TO_JUDGE or (values % 1).any():
        return
    distinct, option = np.unique(values), quoted(name)
    all_differ, is_named_id = len(distinct) == len(values), bool(_ID_NAME.search(name))
    span = distinct[-1] - distinct[0] + 1
    if all_differ and (is_named_id or (span == len(values) and len(values) >= 2 * _ROWS_TO_JUDGE)):
        raise InputError(
            f"Column {option} has a different whole number in every row, so it looks like an ID; "
            f"pass --id {option} or --ignore {option}."
        )
    # Measurements seldom avoid every repeat in a range this tight, or all have seven digits.
    is_serial = len(values) ** 2 > 20 * span or (
        distinct[0] >= 1e6 and distinct[-1] < 10 * distinct[0]
    )
    if (all_differ and is_serial) or (is_named_id and len(distinct) > _FEW_VALUES):
        warnings.warn(
            f"Column {option} looks like an ID, but is used as a number; "
            "if it is one, pass it to --id, --group or --ignore.",
            stacklevel=2,
        )


def check_decimal_points(table: Table, name: str) -> None:
    """Where semicolons separate cells, 1.234 among whole numbers may well mean 1234."""
    if table.separator != ";" or table.decimal or table.thousands:
        return
    text = column_text(table.frame[name])
    dotted = text.str.contains(r"\d\.\d")
    grouped = text[dotted].str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
    if dotted.any() and grouped.all() and not text.str.fullmatch(r"-?\d{4,}").any():
        first = int(dotted.argmax())
        raise InputError(
            f"In column {quoted(name)}, the point of {quoted(text.iloc[first])} in "
            f"{table.place(first)} could mark decimals or thousands; "
            "pass --decimal . or else --decimal , --thousands ."
        )


def check_no_totals(table: Table, numbers: list[Floats]) -> None:
    """Refuse a last row that sums the others, or that calls itself a total."""
    sums = [
        np.isclose(values[-1], np.nansum(values[:-1]), rtol=1e-3, atol=0)
        for values in numbers
        if abs(values[-1]) > 0 and np.count_nonzero(np.nan_to_num(values[:-1])) >= 3
    ]
    named = [
        name
        for name, cell in table.frame.iloc[-1].items()
        if isinstance(cell, str)
        and re.fullmatch(r"(?i)\s*(grand )?(totals?|sum):?\s*", cell)
        and (table.frame[name] == cell).sum() == 1
    ]
    many_rows = len(table.frame) >= _ROWS_TO_JUDGE
    if (named and (any(sums) or many_rows)) or (len(sums) >= (1 if many_rows else 3) and all(sums)):
        raise InputError(
            f"The last row, {table.place(-1)}, looks like totals and not an item; delete it."
        )
