"""Settle whether the mark in a number such as 1,461 stands for decimals or for thousands."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, listed, option, quoted
from marginlearn.data.columns.cells import column_text, named_cells
from marginlearn.data.columns.numbers import Numbers, parse_numbers
from marginlearn.data.faults import AmbiguousFormatError, all_of
from marginlearn.data.formats.table import Table, cell_text


class NumberReader:
    """A reader of one table's numbers. A decimal mark that it has seen holds for later chunks.

    ``units`` and ``decimal`` are those of the training rows.
    """

    def __init__(self, units: Mapping[str, str], decimal: str | None = None) -> None:
        self._units, self._decimal = units, decimal
        self._proven: dict[str, set[str]] = defaultdict(set)
        self._assumed: dict[str, str] = {}  # for columns that prove none
        self._reported: set[str] = set()

    def read(self, table: Table, names: Mapping[str, str], remedy: str) -> dict[str, Floats]:
        """Parse the column that ``names`` gives for each feature, and tell of unusual cells."""
        parsed = {f: parse_numbers(table, names[f], self._units.get(f, "")) for f in names}
        for feature, numbers in parsed.items():
            self._proven[names[feature]] |= numbers.marks
        shown = set().union(*self._proven.values())
        calls = (partial(self._values, table, names[f], parsed[f], shown, remedy) for f in names)
        found = dict(zip(names, all_of(calls), strict=True))
        examples = {
            name: f"{quoted(table.frame[name].iloc[row])} as {cell_text(found[feature][row])}"
            + " and not as a percentage" * self._lacks_percent_sign(feature, parsed[feature])
            for feature, name in names.items()
            if name not in self._reported
            for row in self._notable_rows(table, name, feature, parsed[feature], found[feature])
        }
        if examples:
            self._reported.update(examples)
            first = [f"{each} in column {quoted(name)}" for name, each in [*examples.items()][:3]]
            others = f", and likewise {listed([*examples][3:])}" if len(examples) > 3 else ""
            warnings.warn(f"In {table.source}, read {', '.join(first)}{others}.", stacklevel=2)
        return found

    def _values(
        self, table: Table, name: str, numbers: Numbers, shown: set[str], remedy: str
    ) -> Floats:
        if numbers.is_stray.any():
            cells = named_cells(table, name, numbers.is_stray)
            raise InputError(f"Column {quoted(name)} is numeric except for {cells}; {remedy}.")
        if name in self._assumed and self._proven[name] - {self._assumed[name]}:
            raise InputError(
                f"The decimal mark of column {quoted(name)} seems to change at or after "
                f"{table.place(0)}; pass {option('decimal')}."
            )
        if numbers.with_comma is None:
            return numbers.values
        marks = self._proven[name] or self._likely_marks(table, name, numbers, shown)
        if table.separator is None and "." in numbers.doubtful_marks:
            marks = marks | {"."}  # A typed cell has a point, whatever the texts beside it have.
        if len(marks) != 1:
            raise _ambiguity(table, name, numbers)
        if not self._proven[name]:
            self._assumed[name] = min(marks)
        return numbers.values if marks == {"."} else numbers.with_comma

    def _likely_marks(self, table: Table, name: str, numbers: Numbers, shown: set[str]) -> set[str]:
        """Go by the other columns, or else by the training rows, or else take a point as usual."""
        if name in self._assumed:
            return {self._assumed[name]}
        trained = {self._decimal} if self._decimal else set()
        if "," in numbers.doubtful_marks:
            return shown or trained
        if table.separator != ";":
            is_delimited = table.separator is not None
            has_commas = shown == {","} or (
                not shown and trained == {","} and table.separator != ","
            )
            return {"," if is_delimited and has_commas else "."}
        # Where semicolons separate cells, 1.234 among small whole numbers may well mean 1234.
        is_ungrouped = column_text(table.frame[name]).str.fullmatch(r"-?\d{4,}").any()
        return {"."} if is_ungrouped else shown or trained

    def _notable_rows(
        self, table: Table, name: str, feature: str, numbers: Numbers, values: Floats
    ) -> list[int]:
        """Find the first cell whose reading the user should see, if there is one."""
        is_notable = np.abs(values - numbers.values) > 0
        if numbers.is_unusual is not None:
            is_notable |= numbers.is_unusual
        if table.separator == ";" and name in self._assumed:
            is_notable |= numbers.has_two_readings
        if self._lacks_percent_sign(feature, numbers):
            is_notable |= np.abs(values) > 1
        return np.flatnonzero(is_notable)[:1].tolist()

    def _lacks_percent_sign(self, feature: str, numbers: Numbers) -> bool:
        return self._units.get(feature) == "%" and not numbers.unit


def _ambiguity(table: Table, name: str, numbers: Numbers) -> AmbiguousFormatError:
    first = int(numbers.has_two_readings.argmax())
    cell = str(table.frame[name].iloc[first]).strip()
    mark, word = (",", "comma") if "," in cell else (".", "point")
    decimal, thousands = (
        option(each, mark, typed=f'"{mark}"') for each in ("decimal", "thousands")
    )
    return AmbiguousFormatError(
        f"In column {quoted(name)}, the {word} of {quoted(cell)} in {table.place(first)} could "
        f"mark decimals or thousands; pass {decimal} or else {thousands}."
    )
