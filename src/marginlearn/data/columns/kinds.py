"""Decide what a feature column holds, or that it looks like no feature at all."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import option, quoted
from marginlearn._base.settings import check_choice
from marginlearn.data.columns.cells import category_text, column_text
from marginlearn.data.columns.dates import DATE_LIKE, MONTH_FIRST, ORDERS, date_kind, detect_orders
from marginlearn.data.columns.images import holds_image_names
from marginlearn.data.columns.numbers import Numbers, is_word, parse_numbers
from marginlearn.data.columns.vectors import holds_vectors, vector_width
from marginlearn.data.formats.table import Table

KINDS = ("number", "category", "date", *ORDERS, "text", "image", "vector")

# A column of more distinct numbers than this is a measurement, whatever else stands in it.
_FEW_VALUES = 12
# In fewer rows than this, a column may be all different by chance.
_MIN_ROWS = 10

_QUANTITY = r"[<>~≤≥(+-]?=? ?[$€£¥]? ?-?[\d.,]+ ?([$€£¥%)]| \D{1,8}|\D{2,4})?"
# "column 1" is what the reader calls a first column without a name: an index that was saved.
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|uid|uuid|guid|hash|crc\d*|checksum)$)|[a-z](I[dD]|Hash)$")
_SERIAL_NAME = re.compile(
    r"(?i)(^|[^a-z])(no\.?|nr\.?|number)$|^(index|key|#|row|column 1|unnamed: \d+)$"
)


@dataclass(frozen=True)
class Kind:
    name: str | None  # one of KINDS, or None for a column that is left out
    doubt: str = ""  # what else the column looks like, and the options that would settle it
    unit: str = ""
    decimal: str | None = None  # the mark of numbers that are not written plainly
    is_strict: bool = False  # see `days_since_1970`


def declared_kind(table: Table, name: str, kind: str) -> Kind:
    """Check the kind that the user gave a column, and detect what it leaves open."""
    check_choice(f"The kind of column {quoted(name)}", kind, KINDS)
    if kind == "number":
        return _number(parse_numbers(table, name))
    if kind != "date":
        return Kind(kind, is_strict=kind in ORDERS)
    text = column_text(table.frame[name])
    if detect_orders(text, ".") == {MONTH_FIRST}:
        return Kind(MONTH_FIRST, is_strict=True)
    return Kind(date_kind(detect_orders(text)))


def infer_kind(table: Table, name: str) -> Kind:
    """Find a column's kind. Cells that do not fit it are refused later, when it is read."""
    column = table.frame[name]
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Kind("category")
    if holds_vectors(column):
        if vector_width(table, name):
            return Kind("vector")
        return Kind(None, _doubt(name, "lists of words", ["text"], "category"))
    if column.dtype.kind == "O" and holds_image_names(column) and column.nunique() > _FEW_VALUES:
        return Kind(None, _doubt(name, "paths of images", ["image", "id"], "category"))
    numbers = parse_numbers(table, name)
    values = numbers.values[np.isfinite(numbers.values)]
    if is_word(numbers.unit) and len(np.unique(values)) <= _FEW_VALUES:  # such as 2WD and 4WD
        return _kind_of_words(name, column)
    if not numbers.is_stray.any():
        if table.holds_vectors or not len(values):
            return Kind("number" if len(values) else None)
        kind = _number(numbers)
        return kind if kind.unit or kind.decimal else _kind_of_numbers(name, values)
    words = category_text(column[numbers.is_stray]).value_counts()
    if words[words.index.str.fullmatch(DATE_LIKE)].sum() * 2 >= words.sum() > len(values):
        return declared_kind(table, name, "date")
    if _is_nearly_numeric(values, words):
        return _number(numbers)
    return _kind_of_words(name, column)


def _number(numbers: Numbers) -> Kind:
    is_unusual = numbers.is_unusual is not None and numbers.is_unusual.any()
    proven = min(numbers.marks) if is_unusual and len(numbers.marks) == 1 else None
    return Kind("number", unit=numbers.unit, decimal=proven)


def _is_nearly_numeric(values: Floats, words: pd.Series) -> bool:
    """Tell measurements with stray text from codes, and from categories such as 3, 4, "5 or more".

    ``words`` counts the cells that are no numbers.
    """
    are_whole = not (values % 1).any()
    if len(np.unique(values)) <= _FEW_VALUES:
        words_are_common = words.sum() >= len(values) / 16 and words.min() >= 3
        return len(values) >= words.sum() and not (words_are_common and are_whole)
    codes = words[words.index.str.contains(r"\d") & ~words.index.str.fullmatch(_QUANTITY)]
    has_codes = len(codes) > (4 if are_whole else _FEW_VALUES) and codes.sum() > len(values) / 50
    return len(values) > words.sum() / 20 and not has_codes


def _kind_of_words(name: str, column: pd.Series) -> Kind:
    counts = category_text(column).value_counts().drop("", errors="ignore")
    n_values, n_filled = len(counts), counts.sum()
    is_distinct = n_filled >= _MIN_ROWS and n_values > (0.7 if n_filled > 100 else 0.9) * n_filled
    n_words = counts.index[:1000].str.count(" ").to_numpy().mean() + 1
    if is_distinct or (n_words > 6 and n_values > max(100, n_filled / 5)):
        likeness = "free text" if n_words > 4 else "an ID or free text"
        return Kind(None, _doubt(name, likeness, ["text", "id"][: 1 + (n_words <= 4)], "category"))
    return Kind("category")


def _kind_of_numbers(name: str, values: Floats) -> Kind:
    """Leave out whole numbers that look like ids or hashes, or use them if that is less certain."""
    if len(values) < _MIN_ROWS or (values % 1).any():
        return Kind("number")
    distinct = np.unique(values)
    all_differ, span = len(distinct) == len(values), distinct[-1] - distinct[0] + 1
    is_named, is_serial = bool(_ID_NAME.search(name)), bool(_SERIAL_NAME.search(name))
    is_counting = span == len(values) >= 2 * _MIN_ROWS
    if (all_differ and (is_named or is_serial or is_counting)) or _are_hashes(distinct):
        return Kind(None, _doubt(name, "an ID or a hash", ["id"], "number"))
    if is_named and len(distinct) > _FEW_VALUES:
        return Kind(None, _doubt(name, "an ID", ["group"], "category"))
    # Measurements seldom avoid every repeat in a range this tight, or all have seven digits.
    is_long = distinct[0] >= 1e6 and distinct[-1] < 10 * distinct[0]
    if (all_differ and (len(values) ** 2 > 20 * span or is_long)) or (
        is_serial and len(distinct) > _FEW_VALUES
    ):
        return Kind("number", _doubt(name, "an ID", ["id", "group"], "number"))
    return Kind("number")


def _are_hashes(distinct: Floats) -> bool:
    """Tell whether numbers spread evenly over all that 31 to 64 bits hold, signed or not."""
    bits = np.ceil(np.log2(max(1, np.abs(distinct).max())))
    if bits not in (31, 32, 53, 63, 64) or len(distinct) < 2 * _MIN_ROWS:
        return False
    evenly = np.linspace(-1 if distinct[0] < 0 else 0, 1, len(distinct))
    return bool(
        np.abs(distinct / 2**bits - evenly).max() < 2 * (1 - evenly[0]) / np.sqrt(len(distinct))
        and (distinct % 10).any()
    )


def _doubt(name: str, likeness: str, keywords: list[str], kind: str) -> str:
    as_kind = option("kind", {name: kind}, typed=quoted(f"{name}={kind}"))
    options = ", ".join(option(keyword, name) for keyword in keywords)
    return f"{quoted(name)} looks like {likeness} ({options} or {as_kind})"
