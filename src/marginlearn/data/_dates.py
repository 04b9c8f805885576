"""Read dates in the spellings that can mean only one day."""

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\\.?"
DATE_LIKE = (
    rf"(\d{{1,4}}[./-]\d\d?[./-]\d{{2,4}}|\d{{4}}[./-]\d\d?[./-]\d|\d\d?\.?[ -]{_MONTH}"
    rf"[ -]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([t ].*)?"
)
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)? ?(Z|[+-]\d\d(:?\d\d)?)?)?"
_CLEAR = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d-%b-%Y"]
_CLEAR += ["%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"]
ORDERS = {"day-first-date": ["%d/%m/%Y", "%d-%m-%Y"], "month-first-date": ["%m/%d/%Y", "%m-%d-%Y"]}
_TIMES = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p"]


def date_kind(text: pd.Series) -> str:
    """One of ``ORDERS`` if some cell shows the order and none contradicts it, or else "date"."""
    unread = {kind: np.isnan(days_since_1970(text, kind)) for kind in ORDERS}
    either = np.logical_or(*unread.values())
    shown = [kind for kind in ORDERS if (either & ~unread[kind]).any()]
    return shown[0] if len(shown) == 1 else "date"


def days_since_1970(text: pd.Series, kind: str) -> Floats:
    """NaN where a cell names no single day, as 01/02/2024 does not unless ``kind`` has an order."""
    text = text.str.removesuffix(" UTC")
    days = _days(text.where(text.str.fullmatch(_ISO)), "ISO8601")
    text = text.where(text.str.contains(r"\d{4}"))
    days = _filled(days, text, _CLEAR)
    if kind in ORDERS:
        return _filled(days, text, ORDERS[kind])
    day_first, month_first = (_filled(days, text, order) for order in ORDERS.values())
    return np.where(day_first == month_first, day_first, np.nan)


def _filled(days: Floats, text: pd.Series, spellings: list[str]) -> Floats:
    days = days.copy()
    for spelling in (date + time for time in _TIMES for date in spellings):
        if (unread := np.isnan(days) & text.notna().to_numpy()).any():
            days[unread] = _days(text[unread], spelling)
    return days


def _days(text: pd.Series, spelling: str) -> Floats:
    dates = pd.to_datetime(text, format=spelling, errors="coerce", utc=True)
    days = (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1)
    return days.to_numpy(np.float64, na_value=np.nan)
