"""Parse numbers as people write them: with either decimal mark, grouped digits, signs and units."""

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api import types

from marginlearn._base.arrays import Bools, Floats
from marginlearn._base.errors import InputError, listed, option, quoted
from marginlearn.data.columns.cells import are_stray, column_text, named_cells
from marginlearn.data.faults import AmbiguousFormatError, all_of
from marginlearn.data.formats.table import Table, cell_text

PLAIN_NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?"
# With a point for decimals. India groups in twos before the last three.
_GROUPED = r"[+-]?[1-9][0-9]{0,2}((,[0-9]{3})+|(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?"
_MAY_BE_GROUPED = r"[+-]?[1-9][0-9]{0,2}\.[0-9]{3}"
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF"
_DECORATED = re.compile(
    rf"(?P<open>\()?'?(?P<sign>[+-]?)(?:(?P<before>{_CURRENCY}) ?(?P<inner>[(-]?))?"
    r"(?P<digits>[.,]?\d(?:[\d.,' _]*\d)?(?:[eE][+-]?\d+)?)(?P<minus>-?) ?"
    r"(?P<after>(?:[^\W\d_]|[%°$€£¥₹₩₽₺₪])[^\d()]{0,7})?(?P<close>\))?"
)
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
    is_unusual: Bools | None = None  # written in a way that no option announced
    unit: str = ""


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
        (is_unusual.to_numpy() & ~np.isnan(values))[codes],
        unit,
    )


class NumberReader:
    """A reader of one table's numbers. A decimal mark that it has seen holds for later chunks."""

    def __init__(self, units: Mapping[str, str]) -> None:
        self._units = units
        self._marks: dict[str, set[str]] = defaultdict(set)
        self._reported: set[str] = set()

    def read(self, table: Table, names: Mapping[str, str], remedy: str) -> dict[str, Floats]:
        """Parse the column that ``names`` gives for each feature, and tell of unusual cells."""
        parsed = {
            feature: parse_numbers(table, name, self._units.get(feature, ""))
            for feature, name in names.items()
        }
        for feature, numbers in parsed.items():
            self._marks[names[feature]] |= numbers.marks
        doubtful = {
            name for name, marks in self._marks.items() if table.separator == ";" and not marks
        }
        found = all_of(partial(self._values, table, names[f], parsed[f], remedy) for f in names)
        examples = {
            name: f"{quoted(table.frame[name].iloc[row])} as {cell_text(values[row])}"
            for (feature, name), values in zip(names.items(), found, strict=True)
            if name not in self._reported
            for row in _notable_rows(parsed[feature], values, name in doubtful)[:1]
        }
        if examples:
            self._reported.update(examples)
            shown = [f"{each} in column {quoted(name)}" for name, each in [*examples.items()][:3]]
            others = f", and likewise {listed([*examples][3:])}" if len(examples) > 3 else ""
            warnings.warn(f"In {table.source}, read {', '.join(shown)}{others}.", stacklevel=2)
        return dict(zip(names, found, strict=True))

    def _values(self, table: Table, name: str, numbers: Numbers, remedy: str) -> Floats:
        if numbers.is_stray.any():
            cells = named_cells(table, name, numbers.is_stray)
            raise InputError(f"Column {quoted(name)} is numeric except for {cells}; {remedy}.")
        if numbers.with_comma is None:
            return numbers.values
        text, has_two = (
            column_text(table.frame[name]),
            np.abs(numbers.values - numbers.with_comma) > 0,
        )
        has_commas, own = text[has_two].str.contains(",").any(), self._marks[name]
        marks = own or set().union(*self._marks.values())
        # Where semicolons separate cells, 1.234 among small whole numbers may well mean 1234.
        is_plain = table.separator != ";" or text.str.fullmatch(r"-?\d{4,}").any()
        if (
            not (own or has_commas)
            and is_plain
            and (marks != {","} or table.separator in (None, ";"))
        ):
            marks = self._marks[name] = {"."}
        if table.separator is None and text[has_two].str.contains(".", regex=False).any():
            marks = marks | {"."}  # A typed cell has a point, whatever the texts beside it have.
        if len(marks) == 1:
            return numbers.values if marks == {"."} else numbers.with_comma
        first = int(has_two.argmax())
        mark = "," if "," in text.iloc[first] else "."
        raise AmbiguousFormatError(
            f"In column {quoted(name)}, the {'comma' if mark == ',' else 'point'} of "
            f"{quoted(text.iloc[first])} in {table.place(first)} could mark decimals or thousands; "
            f"""pass {option("decimal", mark, typed=f'"{mark}"')} or else """
            f"""{option("thousands", mark, typed=f'"{mark}"')}."""
        )


def _notable_rows(numbers: Numbers, values: Floats, is_doubtful: bool) -> Any:
    """Find the cells whose reading the user should see."""
    if numbers.is_unusual is None or numbers.with_comma is None:
        return [] if numbers.is_unusual is None else np.flatnonzero(numbers.is_unusual)
    has_two = np.abs(numbers.values - numbers.with_comma) > 0
    return np.flatnonzero(numbers.is_unusual | has_two & (is_doubtful | (values != numbers.values)))


def _plain_numbers(column: pd.Series, table: Table) -> Numbers | None:
    """Parse a column of plain numbers and blanks, in a tenth of the time; or else return None."""
    cells = pa.array(column.array)
    try:
        numbers = pc.if_else(pc.equal(cells, ""), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    values, none = np.asarray(numbers), np.zeros(len(cells), bool)
    if np.count_nonzero(~np.isfinite(values)) > numbers.null_count:
        return None
    for part in (cells[:50], cells):
        dotted = part.filter(pc.match_substring(part, "."))
        if pc.any(pc.invert(pc.match_substring_regex(dotted, f"^{_MAY_BE_GROUPED}$"))).as_py():
            return None if table.decimal == "," else Numbers(values, none, frozenset("."))
    return None if len(dotted) else Numbers(values, none)


def _undecorated(text: pd.Series, thousands: str | None) -> tuple[pd.Series, np.ndarray]:
    """Take signs, units and spaces between thousands off each number, and return the units too."""
    grouped = re.compile(rf"[1-9]\d{{0,2}}([{re.escape(thousands or ' ')} ']\d{{3}})+([.,]\d+)?")
    is_decorated = (
        text.str.contains(r"\d|[^\x00-\x7f]") & ~text.str.fullmatch("[0-9eE+.,-]*[0-9.]")
    ).to_numpy()
    cells, units = [], np.full(len(text), "", object)
    for position, cell in zip(np.flatnonzero(is_decorated), text[is_decorated], strict=True):
        parts = _DECORATED.fullmatch(cell.translate(_TO_ASCII))
        signs = (
            "".join(filter(None, parts.group("open", "sign", "inner", "minus"))) if parts else ""
        )
        if (
            not parts
            or signs not in (["("] if parts["close"] else ["", "+", "-"])
            or (parts["before"] and parts["after"])
        ):
            cells.append("")
            continue
        digits, units[position] = parts["digits"], parts["before"] or parts["after"] or ""
        digits = re.sub("[ '_]", "", digits) if grouped.fullmatch(digits) else digits
        cells.append("-" * (signs in ("(", "-")) + digits)
    text = text.copy()
    text[is_decorated] = cells
    return text, units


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
