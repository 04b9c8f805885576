"""Which columns of a table play which part."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, quoted
from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.kinds import declared_kind, infer_kind
from marginlearn.data.columns.vectors import read_vectors
from marginlearn.data.dataset.items import ItemReader
from marginlearn.data.dataset.labels import as_given, filled_column
from marginlearn.data.formats.table import Table


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads."""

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
        """Find each column's part. Every column with no other part is a feature."""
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
        """Read the features: floats for numbers and dates, strings for categories and texts, a
        `Picture` for an image and an array for a vector.
        """
        return ItemReader(self).read(table)

    def read_ids(self, table: Table, given: Any = None) -> Labels:
        """Read the given ids or the model's id column, or else take row numbers or files' names."""
        if given is None and table.is_listing:
            return table.frame.index.to_numpy(object)
        if given is None and self.id is not None:
            given = table.find(self.id)
        if given is None:
            return table.start + np.arange(len(table.frame))
        return as_given(filled_column(table, given, "id"))


def _column_for(table: Table, given: Any) -> str | None:
    """Find the column that is named, or that holds the values and so must not be a feature."""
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
