"""Parse dates. pandas does it, once the order of day and month is beyond doubt."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats

ORDERS = DAY_FIRST, MONTH_FIRST = "day-first-date", "month-first-date"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_DAY = (
    rf"\d{{4}}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-](?:\d\d){{1,2}}|"
    rf"\d\d?\.?[ -]{_MONTH}[ -](?:\d\d){{1,2}}|{_MONTH} \d\d?,? \d{{4}}"
)
DATE_LIKE = rf"{_WEEKDAY}(?:{_DAY})(?:[t, ].*)?"
_TIME = r"\d\d?:\d\d?(?::\d\d?(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?))?"
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?"
_EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
_YEAR_LAST = re.compile(r"(\d\d?)([./-])(\d\d?)\2(\d{4})")


def detect_orders(text: pd.Series, marks: str = "/-") -> set[str]:
    """Return each order of day and month that alone can read some date with these marks."""
    cells = text[text.str.match(r"\D*\d\d?[./-]")].unique()
    found = {
        each.groups()[:3] for each in map(_YEAR_LAST.search, cells) if each and each[2] in marks
    }
    pairs = {(int(first) > 12, int(second) > 12) for first, _, second in found}
    return {ORDERS[is_second] for is_first, is_second in pairs if is_first != is_second}


def date_kind(orders: set[str]) -> str:
    """Return the one order that was detected, or "date" if there is none or they conflict."""
    return next(iter(orders)) if len(orders) == 1 else "date"


def days_since_1970(text: pd.Series, kind: str, is_strict: bool = False) -> Floats:
    """Convert dates to days since 1970, with NaN for any that is invalid or ambiguous.

    01/02/2024 is ambiguous unless ``kind`` names an order. 01.02.2024 has the day first. With
    ``is_strict``, the order holds for it too, and a year may have two digits.
    """

    def parse_days(cells: pd.Series) -> pd.Series:
        cells = cells.map(lambda cell: _unambiguous(cell, kind, is_strict)).astype("str")
        has_name = cells.str.contains("[a-z]")
        # Only ISO8601 refuses 2024-13-02, in which "mixed" would swap day and month.
        return _dates(cells.mask(has_name), "ISO8601").fillna(
            _dates(cells.where(has_name), "mixed")
        )

    def parse(cells: pd.Series) -> pd.Series:
        dates = _dates(cells.where(cells.str.fullmatch(_ISO)), "ISO8601")
        if (rest := cells[dates.isna()].str.lower()).empty:
            return dates
        parts = rest.str.extract(f"^{_WEEKDAY}({_DAY})(?:[t, ]+({_TIME}))?$").fillna("")
        # Apart, days and times repeat, and the slow parser sees few of them.
        times = _once_each(parts[1], lambda each: _dates("1970-01-01 " + each.str.upper(), "mixed"))
        return dates.fillna(_once_each(parts[0], parse_days) + (times - _EPOCH))

    days = (_once_each(text, parse) - _EPOCH) / pd.Timedelta(days=1)
    return days.to_numpy(np.float64, na_value=np.nan)


def _unambiguous(day: str, kind: str, is_strict: bool) -> str | None:
    """Rewrite a day with its year first, unless its month has a name."""
    if not re.search(r"\d{4}", day):
        if not (is_strict and day):
            return None
        day = f"{day[:-2]}{20 if day[-2:] < '69' else 19}{day[-2:]}"
    if not (parts := _YEAR_LAST.fullmatch(day)):
        return day
    first, mark, second, year = parts.groups()
    kind = DAY_FIRST if (mark == "." and not is_strict) or int(first) == int(second) else kind
    return {DAY_FIRST: f"{year}-{second}-{first}", MONTH_FIRST: f"{year}-{first}-{second}"}.get(
        kind
    )


def _once_each(text: pd.Series, parse: Callable[[pd.Series], pd.Series]) -> pd.Series:
    codes, cells = pd.factorize(text)
    return parse(pd.Series(cells)).take(codes).set_axis(text.index)


def _dates(text: pd.Series, spelling: str) -> pd.Series:
    return pd.to_datetime(text, format=spelling, errors="coerce", utc=True).dt.as_unit("us")
