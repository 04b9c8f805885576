"""Decide what a feature column holds, and refuse what would be silently misread."""

import re
import warnings

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import check_choice
from marginlearn._base.errors import InputError, option, option_name, quoted
from marginlearn.data.columns.cells import (
    category_text,
    column_text,
    options_that_parse,
    parse_dates,
    parse_numbers,
    stray_cell_error,
)
from marginlearn.data.columns.dates import DATE_LIKE, ORDERS, date_kind, detect_orders
from marginlearn.data.columns.images import holds_image_names
from marginlearn.data.columns.vectors import holds_vectors
from marginlearn.data.formats.table import Table

KINDS = ("number", "category", "date", *ORDERS, "text", "image", "vector")

# A column of more distinct numbers than this is a measurement, whatever else stands in it.
_FEW_VALUES = 12
# In fewer rows than this, a column may be all different by chance.
_MIN_ROWS = 10

_AMOUNT = r"[(+-]?[$€£¥] ?-?[\d.,' ]+\)?|-?[\d.,' ]+\s?[$€£¥%]|\([\d.,]+\)|'-?[\d.,]+"
_UNIT = r"^[<>~]? ?-?[\d.,]+\s?(\D{1,6})$"
# "column 1" is what the reader calls a first column without a name: an index that was saved.
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uid|uuid|no\.?|nr\.?|number)$|^(index|key|#|row|column 1|unnamed: \d+)$)"
    r"|[a-z]I[dD]$"
)


def declared_kind(table: Table, name: str, kind: str) -> str:
    """Check the kind that the user gave a column. For dates, detect the order of day and month."""
    check_choice(f"The kind of column {quoted(name)}", kind, KINDS)
    return date_kind(detect_orders(column_text(table.frame[name]))) if kind == "date" else kind


def infer_kind(table: Table, name: str) -> str | None:
    """Return one of ``KINDS``, or None for a column with nothing in it."""
    column = table.frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return declared_kind(table, name, "category")
    if holds_vectors(column):
        return "vector"
    if column.dtype.kind == "O" and holds_image_names(column) and column.nunique() > _FEW_VALUES:
        raise InputError(
            f"Column {quoted(name)} names image files; pass {option('image', name)} "
            f"to read them, or {option('id', name)}, {_ignore_or_kind(name)}."
        )
    numbers = parse_numbers(table, name)
    values = numbers.values[np.isfinite(numbers.values)]
    if not numbers.stray.any():
        if not table.holds_vectors:
            _check_not_an_id(name, values)
        return "number" if len(values) else None
    words = category_text(column[numbers.stray])
    if words.str.fullmatch(DATE_LIKE).mean() >= 0.5 and len(words) > len(values):
        kind = declared_kind(table, name, "date")
        if (stray := parse_dates(table, name, kind).stray).any():
            remedy = f"pass {_ignore_or_kind(name, 'day-first-date')}"
            raise stray_cell_error(table, name, kind, stray, remedy)
        return kind
    if options_that_parse(words) or _is_nearly_numeric(values, words):
        raise stray_cell_error(
            table, name, "number", numbers.stray, f"fix it, or pass {_ignore_or_kind(name)}"
        )
    _check_no_formatted_numbers(table, name, words)
    _check_categories_repeat(name, category_text(column))
    return declared_kind(table, name, "category")


def _ignore_or_kind(name: str, kind: str = "category") -> str:
    return f"{option('ignore', name)} or {_kind_option(name, kind)}"


def _kind_option(name: str, kind: str) -> str:
    return option("kind", {name: kind}, typed=quoted(f"{name}={kind}"))


def _is_nearly_numeric(values: Floats, words: pd.Series) -> bool:
    """Tell measurements with stray text from categories such as 2, 3, 4 and "5 or more"."""
    if len(np.unique(values)) > _FEW_VALUES:
        return len(values) > len(words) / 20
    words_are_common = len(words) >= len(values) / 16 and words.value_counts().min() >= 3
    return len(values) >= len(words) and not (words_are_common and not (values % 1).any())


def _check_no_formatted_numbers(table: Table, name: str, words: pd.Series) -> None:
    """Refuse a column of numbers with currency signs, percent signs or units."""
    is_formatted = words.str.fullmatch(_AMOUNT) | words.str.fullmatch(r"-?\d[\d.]*,\d+")
    if words.nunique() > _FEW_VALUES:
        # One unit throughout, where codes such as seat 9B have several.
        units = words.str.extract(_UNIT, expand=False)
        is_formatted |= units.isin(units.mode()[:1])
    if is_formatted.mean() >= 0.5:
        row = is_formatted.idxmax()
        raise InputError(
            f"Column {quoted(name)} has numbers with signs or units, such as "
            f"{quoted(table.frame[name][row])} in row {row} of {table.source}; "
            f"save them as plain numbers, or pass {_ignore_or_kind(name)}."
        )


def _check_categories_repeat(name: str, categories: pd.Series) -> None:
    filled = categories[categories != ""]
    n_values = filled.nunique()
    most_values = (0.7 if len(filled) > 100 else 0.9) * len(filled)
    if len(filled) >= _MIN_ROWS and n_values > most_values:
        raise InputError(
            f"Column {quoted(name)} has {n_values:,} different values in {len(filled):,} rows, so "
            f"it looks like an ID or free text; pass {option('id', name)}, "
            f"{option('text', name)}, {_ignore_or_kind(name)}."
        )


def _check_not_an_id(name: str, values: Floats) -> None:
    """Refuse whole numbers that look like ids, or warn if that is less certain."""
    if len(values) < _MIN_ROWS or (values % 1).any():
        return
    distinct = np.unique(values)
    all_differ, is_named_id = len(distinct) == len(values), bool(_ID_NAME.search(name))
    span = distinct[-1] - distinct[0] + 1
    if all_differ and (is_named_id or (span == len(values) and len(values) >= 2 * _MIN_ROWS)):
        raise InputError(
            f"Column {quoted(name)} has a different whole number in every row, so it looks like "
            f"an ID; pass {option('id', name)}, {_ignore_or_kind(name, 'number')}."
        )
    # Measurements seldom avoid every repeat in a range this tight, or all have seven digits.
    is_long = distinct[0] >= 1e6 and distinct[-1] < 10 * distinct[0]
    is_serial = all_differ and (len(values) ** 2 > 20 * span or is_long)
    if is_serial or (is_named_id and len(distinct) > _FEW_VALUES):
        warnings.warn(
            f"Column {quoted(name)} looks like an ID, but is used as a number; pass it to "
            f"{option_name('id')}, {option_name('group')} or {option_name('ignore')}, "
            f"or confirm it with {_kind_option(name, 'number')}.",
            stacklevel=2,
        )
