"""Which columns of a table play which part, and the items that reading by them gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import InputError, counted, listed, quoted
from marginlearn.data._cells import (
    category_text,
    column_text,
    parse_dates,
    parse_numbers,
    stray_cell_error,
)
from marginlearn.data._columns import (
    check_decimal_points,
    check_no_totals,
    declared_kind,
    infer_kind,
)
from marginlearn.data._labels import as_given, filled_column
from marginlearn.data._table import Table


@dataclass(frozen=True)
class Examples:
    """Items with their supervision. Only an encoder looks inside ``items``."""

    items: pd.DataFrame
    ids: Labels
    labels: Labels
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> "Examples":
        groups = None if self.groups is None else self.groups[rows]
        return Examples(self.items.iloc[rows], self.ids[rows], self.labels[rows], groups)


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads. It is part of the model file."""

    features: dict[str, str]  # each column's kind, one of KINDS
    label: str | None  # None if the labels were given as values
    id: str | None
    array_width: int | None  # set if the items came as ready-made vectors

    @classmethod
    def infer(
        cls,
        table: Table,
        *,
        label: Any,
        id: Any,
        group: Any,
        ignore: Iterable[str],
        kinds: Mapping[str, str] | None = None,
    ) -> Self:
        """Every column with no other part is a feature."""
        if len(table.frame.columns) == 1 and table.separator is not None:
            raise InputError(
                f"{table.source} has a single column, {quoted(table.frame.columns[0])}; "
                "if it should have more, pass their separator to --sep."
            )
        if label is None:
            raise InputError(
                f"Say which column holds the classes: "
                f"pass --label with one of {listed(table.frame.columns)}."
            )
        label, id, group = (_column_for(table, given) for given in (label, id, group))
        others = {label, id, group, *(table.require(name) for name in ignore)}
        declared = {table.require(name): kind for name, kind in (kinds or {}).items()}
        found = {
            name: declared_kind(table, name, declared[name])
            if name in declared
            else infer_kind(table, name)
            for name in table.frame.columns
            if name not in others
        }
        features = {name: kind for name, kind in found.items() if kind is not None}
        if not features:
            raise InputError(f"{table.source} has no column left to learn from; add features.")
        return cls(features, label, id, len(table.frame.columns) if table.is_array else None)

    def read_items(self, table: Table) -> pd.DataFrame:
        """The features: floats for numbers and dates, and text for categories."""
        items, table = {}, self._with_zero_columns(table) if table.is_libsvm else table
        for name, found in self._find_features(table).items():
            kind = self.features[name]
            if kind == "category":
                items[name] = category_text(table.frame[found]).array
                continue
            check_decimal_points(table, found)
            parsed = (
                parse_numbers(table, found) if kind == "number" else parse_dates(table, found, kind)
            )
            if parsed.stray.any():
                raise stray_cell_error(table, found, kind, parsed.stray, "fix it or leave it empty")
            items[name] = parsed.values
        if not table.holds_vectors:
            check_no_totals(
                table, [items[name] for name in items if self.features[name] == "number"]
            )
        return pd.DataFrame(items)

    def read_ids(self, table: Table, given: Any = None) -> Labels:
        """Row numbers from 0, unless ids are given or the table has the model's id column."""
        if given is None and self.id is not None:
            given = table.find(self.id)
        if given is None:
            return np.arange(len(table.frame))
        return as_given(filled_column(table, given, "id"))

    def _with_zero_columns(self, table: Table) -> Table:
        """LIBSVM text leaves zeros out, so only its ends show how it is numbered."""
        known = sorted(int(name) for name in self.features if name.isdecimal())
        given = {int(name) for name in table.frame.columns if name.isdecimal()}
        if known and (known[0] == 0) != (0 in given):
            telling = known[-1] + 1 if known[0] == 0 else 0
            if telling in given:
                place = table.place(int(table.frame[str(telling)].ne(0).argmax()))
                raise InputError(
                    f"Index {telling} occurs in {place}, but the model was fitted on indices "
                    f"{known[0]} to {known[-1]}; number both files from the same base."
                )
        absent = [str(index) for index in known if index not in given]
        return replace(
            table, frame=table.frame.reindex(columns=[*table.frame, *absent], fill_value=0.0)
        )

    def _find_features(self, table: Table) -> dict[str, str]:
        width = len(table.frame.columns)
        if table.is_array and self.array_width not in (None, width):
            raise InputError(
                f"The array has {counted(width, 'column')}, but the model was fitted on "
                f"{self.array_width}; give vectors of that length."
            )
        found = {name: match for name in self.features if (match := table.find(name)) is not None}
        if missing := [name for name in self.features if name not in found]:
            raise InputError(
                f"{table.source} lacks the {'column' if len(missing) == 1 else 'columns'} "
                f"{listed(missing)}, which the model reads; it has {listed(table.frame.columns)}. "
                "Add or rename columns, or fit with --ignore."
            )
        if len(set(found.values())) < len(found):
            raise InputError(
                "The model reads columns whose names differ only in case or spacing, "
                f"and {table.source} has just one of them; add the other."
            )
        return found


def _column_for(table: Table, given: Any) -> str | None:
    """The column that is named. Values that stand in a column too must not be learned from."""
    if given is None or not np.ndim(given):
        return None if given is None else table.require(given)
    if table.is_array or np.shape(given) != (len(table.frame),):
        return None
    values = column_text(pd.Series(given)).to_numpy()
    for name, column in table.frame.items():
        if all(
            (column_text(column.iloc[:end]).to_numpy() == values[:end]).all() for end in (20, None)
        ):
            return name
    return None
