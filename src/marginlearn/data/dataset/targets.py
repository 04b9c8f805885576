"""Read the number that a model is to predict."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, option, quoted
from marginlearn.data.columns.marks import NumberReader
from marginlearn.data.columns.numbers import parse_numbers
from marginlearn.data.dataset.labels import as_table
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.formats.table import Table

_LARGEST = 1e100  # Squared errors must stay finite.


def read_targets(schema: Schema, table: Table, given: Any) -> Floats:
    """Read the named column or the given values as a feature's numbers are read, with no blanks."""
    alone = as_table(table, given, "target")
    parsed, decimal = parse_numbers(alone, name := alone.frame.columns[0]), schema.decimal
    if parsed.is_stray.mean() > 0.5:
        cell = alone.frame[name].iloc[int(parsed.is_stray.argmax())]
        raise InputError(
            f"The target {quoted(name)} holds {quoted(cell)}, which is not a number; "
            f"to predict classes, fit with {option('label')}."
        )
    if parsed.with_comma is not None and not parsed.marks:  # The features may prove the mark.
        columns = (table.find(each) for each, kind in schema.features.items() if kind == "number")
        marks = {mark for each in columns if each for mark in parse_numbers(table, each).marks}
        decimal = min(marks) if len(marks) == 1 else decimal
    reader = NumberReader({name: parsed.unit}, decimal)
    values = reader.read(alone, {name: name}, "fix that, or delete the row")[name]
    if (is_missing := np.isnan(values)).any():
        raise InputError(
            f"The target is missing in {table.places(is_missing)}; fill it in, or delete the row."
        )
    if (is_huge := np.abs(values) > _LARGEST).any():
        raise InputError(
            f"The target is beyond {_LARGEST:g} in {table.places(is_huge)}; use larger units."
        )
    return values
