"""Parse dates, in the formats that can mean only one day."""

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
DATE_LIKE = (
    rf"(\d{{1,4}}[./-]\d\d?[./-]\d{{2,4}}|\d{{4}}[./-]\d\d?[./-]\d|\d\d?\.?[ -]{_MONTH}"
    rf"[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([t ].*)?"
)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?"
_UNAMBIGUOUS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y"]
_UNAMBIGUOUS += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
ORDERS = {"day-first-date": ["%d/%m/%Y", "%d-%m-%Y"], "month-first-date": ["%m/%d/%Y", "%m-%d-%Y"]}
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def detect_orders(text: pd.Series) -> set[str]:
    """Return each order of day and month that is the only way to parse some cell."""
    text = text[~text.str.fullmatch(_ISO)]
    if text.empty:
        return set()
    unread = {kind: np.isnan(days_since_1970(text, kind)) for kind in ORDERS}
    either = np.logical_or(*unread.values())
    return {kind for kind in ORDERS if (either & ~unread[kind]).any()}


def date_kind(orders: set[str]) -> str:
    """Return the one order that was detected, or "date" if there is none or they conflict."""
    return next(iter(orders)) if len(orders) == 1 else "date"


def days_since_1970(text: pd.Series, kind: str) -> Floats:
    """Convert dates to days since 1970, with NaN for any that is invalid or ambiguous.

    01/02/2024 is ambiguous unless ``kind`` names an order of day and month.
    """
    codes, cells = pd.factorize(text)
    text = pd.Series(cells).str.removesuffix(" UTC")
    days = _days(text.where(text.str.fullmatch(_ISO)), "ISO8601")
    text = text.where(text.str.contains(r"\d{4}"))
    days = _parse_remaining(days, text, _UNAMBIGUOUS)
    if kind in ORDERS:
        return _parse_remaining(days, text, ORDERS[kind])[codes]
    day_first, month_first = (_parse_remaining(days, text, order) for order in ORDERS.values())
    return np.where(day_first == month_first, day_first, np.nan)[codes]


def _parse_remaining(days: Floats, text: pd.Series, formats: list[str]) -> Floats:
    """Fill the NaNs of ``days`` by trying each format, with and without a time."""
    if not np.isnan(days).any():
        return days
    days, n_colons = days.copy(), text.str.count(":").to_numpy()
    for date in formats:
        # A failing attempt is slow, so only cells with the format's first separator are tried.
        has_mark = text.str.contains(date[2], regex=False).to_numpy(bool)
        for time in _TIMES:
            if (unread := np.isnan(days) & has_mark & (n_colons == time.count(":"))).any():
                days[unread] = _days(text[unread], date + time)
    return days


def _days(text: pd.Series, date_format: str) -> Floats:
    dates = pd.to_datetime(text, format=date_format, errors="coerce", utc=True)
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(np.float64, na_value=np.nan)
