"""Read the column that puts a table's rows in order of time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, option, quoted
from marginlearn.data.columns.cells import column_text, named_cells
from marginlearn.data.columns.dates import days_since_1970
from marginlearn.data.columns.numbers import parse_numbers
from marginlearn.data.dataset.items import read_items
from marginlearn.data.dataset.labels import as_table
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.faults import AmbiguousFormatError
from marginlearn.data.formats.table import Table

_MONTHS = "%Y-%m", "%Y/%m", "%m.%Y", "%m/%Y", "%m-%Y", "%b %Y", "%B %Y", "%b-%Y"


def read_times(table: Table, given: Any, kinds: Mapping[str, str]) -> Floats | None:
    """Read numbers or dates. ``kinds`` may say whether the day or the month comes first."""
    if given is None:
        return None
    alone = as_table(table, given, "time")
    name = alone.frame.columns[0]
    # The first cell spares an ordinary column being tried in every spelling of a month.
    is_month = _months(column_text(alone.frame[name].iloc[:1])) is not None
    times = _months(column_text(alone.frame[name])) if is_month else None
    times = _numbers_or_dates(alone, name, kinds) if times is None else times
    if times.min() == times.max():
        raise InputError(
            f"All rows of {table.source} have the same {quoted(name)}, so none is later; "
            f"leave out {option('time')}."
        )
    return times


def _months(cells: pd.Series) -> Floats | None:
    """Read months or quarters, if all cells are so. As a number, 01.2021 would precede 12.2020."""
    quarters = cells.str.replace(r"(?i)^(\d{4})[ -]?Q([1-4])$", r"\1-\2", regex=True)
    quarters = quarters.str.replace(r"(?i)^Q([1-4])[ -]?(\d{4})$", r"\2-\1", regex=True)
    for spelling in _MONTHS:
        dates = pd.to_datetime(quarters, format=spelling, errors="coerce")
        if dates.dt.year.between(1900, 2100).all():
            return (12 * dates.dt.year + dates.dt.month).to_numpy(np.float64)
    return None


def _numbers_or_dates(alone: Table, name: str, kinds: Mapping[str, str]) -> Floats:
    declared = next((kind for column, kind in kinds.items() if alone.find(column)), "date")
    is_numeric = parse_numbers(alone, name).is_stray.mean() < 0.5
    schema = Schema.infer(alone, kinds={name: "number" if is_numeric else declared})
    try:
        values = read_items(schema, alone)[name].to_numpy(np.float64)
    except AmbiguousFormatError:
        raise
    except InputError:
        text = column_text(alone.frame[name])
        kind = schema.features[name]
        values = parse_numbers(alone, name).values if is_numeric else days_since_1970(text, kind)
    if (is_unread := np.isnan(values)).any():
        raise InputError(
            f"The time {named_cells(alone, name, is_unread)} cannot be read; "
            f"write all of {quoted(name)} as plain numbers, or as dates such as 2024-03-31."
        )
    return values
