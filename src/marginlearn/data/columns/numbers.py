"""Parse numbers as people write them: with either decimal mark, grouped digits, signs and units."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from marginlearn._base.arrays import Bools, Floats
from marginlearn.data.columns.cells import are_stray, column_text
from marginlearn.data.formats.table import Table

PLAIN_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# With a point for decimals. India groups in twos before the last three.
_GROUPED = r"[+-]?[1-9][0-9]{0,2}((,[0-9]{3})+|(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?"
_MAY_BE_GROUPED = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"
_COMMON_BLANKS = pa.array(
    ["", "NA", "N/A", "NaN", "nan", "NULL", "null", "None", "?"], pa.large_string()
)
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF"
_DECORATED = re.compile(
    rf"(?P<open>\()?'?(?P<sign>[+-]?)(?:(?P<before>{_CURRENCY}) *(?P<inner>[(-]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,' _]*\d)?(?:[eE][+-]?\d+)?)(?P<minus>-?) ?"
    r"(?P<after>(?:[^\W\d_]|[%°$€£¥₹₩₽₺₪])[^\d()]{0,7})?(?P<close>\))?"
)
_ACCOUNTING_ZERO = re.compile(f"({_CURRENCY}) *-|- *({_CURRENCY})")
_TO_ASCII = str.maketrans(
    "\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{MINUS SIGN}\u2019", "   -'"
) | {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # and the full-width forms


@dataclass(frozen=True)
class Numbers:
    """A column's cells as floats, with NaN where one is missing or stray."""

    values: Floats
    is_stray: Bools  # neither missing nor a number
    marks: frozenset[str] = frozenset()  # the decimal marks that some cell proves
    with_comma: Floats | None = None  # set if a cell such as 1,461 has a second reading
    doubtful_marks: str = ""  # that such cells have
    is_unusual: Bools | None = None  # written in a way that no option announced
    unit: str = ""

    @property
    def has_two_readings(self) -> Bools:
        return (
            np.abs(self.values - (self.values if self.with_comma is None else self.with_comma)) > 0
        )


def is_word(unit: str) -> bool:
    """Tell a unit such as kg, which may also be the end of a code, from a sign such as $ or %."""
    return not re.fullmatch(f"|%|{_CURRENCY}", unit)


def parse_numbers(table: Table, name: str, unit: str | None = None) -> Numbers:
    """Parse each cell by itself. If ``unit`` is given, cells with another are stray."""
    column = table.frame[name]
    column = column.infer_objects() if column.dtype == object else column
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if types.is_any_real_numeric_dtype(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        return Numbers(np.where(np.isinf(values), np.nan, values), np.isinf(values))
    if isinstance(column.dtype, pd.StringDtype) and (plain := _plain_numbers(column, table)):
        return plain
    codes, cells = pd.factorize(column_text(column, table.decimal or "."))
    written = pd.Series(cells)
    text, units = _undecorated(written, table.thousands)
    point, comma = (_floats(text, mark, table) / np.where(units == "%", 100, 1) for mark in ".,")
    values = np.where(np.isnan(point), comma, point)
    unit, is_other = _one_unit(units, values, np.bincount(codes), unit)
    point[is_other] = comma[is_other] = values[is_other] = np.nan
    proofs = {".": np.isnan(comma) & ~np.isnan(point), ",": np.isnan(point) & ~np.isnan(comma)}
    has_two = np.abs(point - comma) > 0
    usual = written.str.replace("\N{MINUS SIGN}", "-")
    if table.decimal or table.thousands:  # Its marks are no news to whoever passed it.
        usual = usual.str.replace(f"[.,{table.thousands or ''}\xa0\u202f]", "", regex=True)
    is_unusual = ~usual.str.fullmatch(PLAIN_NUMBER)
    return Numbers(
        values[codes],
        are_stray(written, values)[codes],
        frozenset(mark for mark, proves in proofs.items() if proves.any()),
        np.where(has_two, comma, values)[codes] if has_two.any() else None,
        "".join(mark for mark in ".," if text[has_two].str.contains(mark, regex=False).any()),
        (is_unusual.to_numpy() & ~np.isnan(values))[codes],
        unit,
    )


def _plain_numbers(column: pd.Series, table: Table) -> Numbers | None:
    """Parse a column of plain numbers and blanks, in a tenth of the time; or else return None."""
    cells = pa.array(column.array)
    try:
        numbers = pc.if_else(pc.is_in(cells, _COMMON_BLANKS), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    values, none = np.asarray(numbers), np.zeros(len(cells), bool)
    if np.count_nonzero(~np.isfinite(values)) > numbers.null_count:
        return None
    for part in (cells[:50], cells):
        dotted = part.filter(pc.match_substring(part, "."))
        if pc.any(pc.invert(pc.match_substring_regex(dotted, f"^{_MAY_BE_GROUPED}$"))).as_py():
            return None if table.decimal == "," else Numbers(values, none, frozenset("."))
    if not len(dotted) or table.decimal == ".":
        return Numbers(values, none)
    has_point = np.asarray(pc.match_substring(cells, ".").fill_null(False))
    with_comma = np.where(has_point, np.round(values * 1000), values)
    return (
        Numbers(with_comma, none)
        if table.decimal
        else Numbers(values, none, frozenset(), with_comma, ".")
    )


def _undecorated(text: pd.Series, thousands: str | None) -> tuple[pd.Series, np.ndarray]:
    """Take signs, units and spaces between thousands off each number, and return the units too."""
    grouped = re.compile(rf"[1-9]\d{{0,2}}([{re.escape(thousands or ' ')} ']\d{{3}})+([.,]\d+)?")
    is_bare = text.str.fullmatch("[0-9eE+.,-]*[0-9.]")
    rows = np.flatnonzero(text.str.contains(r"\d|\$|[^\x00-\x7f]") & ~is_bare)
    text, units = text.copy(), np.full(len(text), "", object)
    if len(rows):
        parts = [_number_and_unit(cell.translate(_TO_ASCII), grouped) for cell in text.iloc[rows]]
        text.iloc[rows], units[rows] = map(list, zip(*parts, strict=True))
    return text, units


def _number_and_unit(cell: str, grouped: re.Pattern[str]) -> tuple[str, str]:
    if zero := _ACCOUNTING_ZERO.fullmatch(cell):
        return "0", zero[1] or zero[2]
    if not (parts := _DECORATED.fullmatch(cell)) or (parts["before"] and parts["after"]):
        return "", ""
    sign, digits = (
        "".join(filter(None, parts.group("open", "sign", "inner", "minus"))),
        parts["digits"],
    )
    if sign not in (["("] if parts["close"] else ["", "+", "-"]):
        return "", ""
    digits = re.sub("[ '_]", "", digits) if grouped.fullmatch(digits) else digits
    return "-" * (sign in ("(", "-")) + digits, parts["before"] or parts["after"] or ""


def _floats(text: pd.Series, decimal: str, table: Table) -> Floats:
    """Parse with this decimal mark, unless an option names the other."""
    if table.decimal not in (None, decimal):
        return np.full(len(text), np.nan)
    if decimal == ",":
        text = text.str.replace(".", "\0").str.replace(",", ".").str.replace("\0", ",")
    numbers = text.where(text.str.fullmatch(f"(?:{PLAIN_NUMBER}|{_GROUPED})")).str.replace(",", "")
    values = numbers.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)
    return np.where(np.isinf(values), np.nan, values)


def _one_unit(
    units: np.ndarray, values: Floats, counts: np.ndarray, wanted: str | None
) -> tuple[str, Bools]:
    """Find the column's unit, and the numbers that lack it or have another."""
    counts = np.where(np.isnan(values) | ((values == 0) & (units == "")), 0, counts)
    totals = pd.Series(counts[units != ""]).groupby(units[units != ""]).sum()
    unit = str(totals.idxmax()) if totals.any() else ""
    # A currency may be left off some amounts. But 5 is not 5%, nor is 950 like 1.2k.
    is_optional = unit != "%" and not is_word(unit)
    if not is_optional and totals[unit] < counts[units == ""].sum():
        unit = ""
    if unit and wanted is not None and unit != wanted and (wanted or is_word(unit)):
        unit = ""
    return unit, (units != unit) & (counts > 0) & ~(is_optional & (units == ""))
