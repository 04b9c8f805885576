"""Which columns of a table play which part, and the items that reading by them gives."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels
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
from marginlearn.data._images import holds_image_names, read_pictures
from marginlearn.data._labels import as_given, filled_column
from marginlearn.data._table import Table
from marginlearn.data._vectors import as_cells, holds_vectors, read_vectors


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads. It is part of the model file."""

    features: dict[str, str]  # each column's kind, one of KINDS
    label: str | None  # None if the labels were given as values
    id: str | None
    array_width: int | None  # set if the items came as an array
    vector_widths: dict[str, int] | None = None  # of the columns of kind "vector"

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
        label, id, group = (_column_for(table, given) for given in (label, id, group))
        others = {label, id, group, *(table.require(name) for name in ignore)}
        declared = {table.require(name): kind for name, kind in (kinds or {}).items()}
        declared |= dict([table.own_item] if table.own_item else [])
        others |= {table.own_label} if table.is_listing else set()
        if clash := [name for name in others if declared.get(name or "") in ("text", "image")]:
            if clash != [id]:
                raise InputError(f"Column {quoted(clash[0])} is given two parts; give it one.")
            others.remove(id)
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
        widths = {
            name: len(read_vectors(replace(table, frame=table.frame[:1]), name, None)[0])
            for name, kind in features.items()
            if kind == "vector"
        }
        return cls(features, label, id, table.frame.shape[1] if table.is_array else None, widths)

    @property
    def only_item(self) -> tuple[str, str] | None:
        """The name and kind of the only feature, if that is a text, an image or a vector."""
        first = next(iter(self.features.items()))
        return (
            first if len(self.features) == 1 and first[1] in ("text", "image", "vector") else None
        )

    def label_in(self, table: Table) -> str | None:
        is_named = self.label is not None and not table.is_listing and table.find(self.label)
        return self.label if is_named else table.own_label or self.label

    def read_items(self, table: Table) -> pd.DataFrame:
        """The features: floats for numbers and dates, strings for categories and texts, a
        `Picture` for an image and an array for a vector.
        """
        items, table = {}, self._as_fitted(table)
        is_whole_array = table.is_array and self.array_width == len(self.features)
        if is_whole_array and not np.isinf(table.frame.to_numpy()).any():
            return table.frame
        for name, found in self._find_features(table).items():
            kind = self.features[name]
            if kind == "vector":
                items[name] = read_vectors(table, found, (self.vector_widths or {})[name]).array
                continue
            if kind == "image":
                items[name] = pd.array(read_pictures(table, found), dtype=object)
                continue
            if kind == "text":
                texts = filled_column(table, found, f"text in column {quoted(found)}")
                items[name] = (
                    column_text(texts)
                    .str.normalize("NFC")
                    .str.replace(r"\r\n?", "\n", regex=True)
                    .array
                )
                continue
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
        """Row numbers from 0 or files' names, unless ids are given or in the model's id column."""
        if given is None and table.is_listing:
            return table.frame.index.to_numpy(object)
        if given is None and self.id is not None:
            given = table.find(self.id)
        if given is None:
            return np.arange(len(table.frame))
        return as_given(filled_column(table, given, "id"))

    def _as_fitted(self, table: Table) -> Table:
        """Name the items as the model does, where they come in another form than at its fit."""
        frame, (name, kind) = table.frame, self.only_item or ("", "")
        if table.is_libsvm:
            return self._with_zero_columns(table)
        if table.is_array and kind == "vector":
            return replace(table, frame=as_cells(frame.to_numpy()).to_frame(name), is_array=False)
        if table.is_array and self.array_width not in (None, frame.shape[1]):
            raise InputError(
                f"The array has {counted(frame.shape[1], 'column')}, but the model was fitted on "
                f"{self.array_width}; give vectors of that length."
            )
        if table.is_array or table.find(name or "0") is not None:
            return table
        if table.own_item and kind in ("text", table.own_item[1]) and not table.is_listing:
            return replace(table, frame=frame[[table.own_item[0]]].set_axis([name], axis=1))
        looks_right = holds_image_names if kind == "image" else holds_vectors
        if kind in ("image", "vector") or self.array_width is not None:
            match [column for column in frame if looks_right(frame[column])]:
                case [column] if kind:
                    return replace(table, frame=frame.rename(columns={column: name}))
                case [column]:
                    vectors = np.stack(read_vectors(table, column, self.array_width))
                    return replace(table, frame=pd.DataFrame(vectors).rename(columns=str))
        return table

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
        found = {name: match for name in self.features if (match := table.find(name)) is not None}
        if missing := [name for name in self.features if name not in found]:
            table.check_not_below_a_title(missing[0])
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
