"""Which columns of a table play which part."""

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, counted, option_name, quoted
from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.kinds import Kind, declared_kind, infer_kind
from marginlearn.data.columns.vectors import vector_width
from marginlearn.data.dataset.labels import as_given, filled_column, is_name
from marginlearn.data.faults import all_of
from marginlearn.data.formats.objects import as_column
from marginlearn.data.formats.table import Table

_MOST_DOUBTS = 20


@dataclass(frozen=True)
class Schema:
    """The columns that a model reads."""

    features: dict[str, str]  # each column's kind: one of KINDS, or "sparse"
    label: str | None = None  # None if the labels were given as values
    id: str | None = None
    array_width: int | None = None  # set if the items came as an array
    vector_widths: dict[str, int] | None = None  # of the columns of kind "vector"
    units: dict[str, str] = field(default_factory=dict)  # such as $ or kg, of numbers that had one
    decimal: str | None = None  # the mark of numbers that were not written plainly
    numbered_from: int | None = None  # 0 or 1, if the columns had numbers for names
    strict_dates: list[str] = field(default_factory=list)  # see `days_since_1970`
    kept: list[str] = field(default_factory=list)  # stored as they are, like every column of text
    codes: list[str] = field(default_factory=list)  # kept columns or the id, searched as words

    @classmethod
    def infer(
        cls,
        table: Table,
        *,
        label: Any = None,
        id: Any = None,
        group: Any = None,
        ignore: Iterable[str] = (),
        kinds: Mapping[str, str] | None = None,
        keep: Iterable[str] = (),
    ) -> Self:
        """Find each column's part. Every column with no other part is a feature, if it looks so.

        A column to ``keep`` is a feature only if ``kinds`` names it too.
        """
        kinds, parts = kinds or {}, [label, id, group, *ignore]
        names = all_of(partial(_column_for, table, given) for given in [*parts, *kinds])
        (label, id, *_), others = names, {*names[: len(parts)]}
        declared = dict(zip(names[len(parts) :], kinds.values(), strict=True))
        others |= {table.own_label} if table.is_listing or table.is_sparse else set()
        own = dict([table.own_item] if table.own_item else [])
        if clash := [name for name in others if (declared | own).get(name) in ("text", "image")]:
            if clash != [id]:
                raise InputError(f"Column {quoted(clash[0])} is given two parts; give it one.")
            others.remove(id)

        kept = list(dict.fromkeys(all_of(partial(table.require, name) for name in keep)))
        others |= {name for name in kept if name not in declared | own}
        candidates = [name for name in table.frame.columns if name not in others]

        def kind_of(name: str) -> Kind:
            if name in own:
                return Kind(own[name])
            if name in declared:
                return declared_kind(table, name, declared[name])
            return infer_kind(table, name)

        found = {name: kind_of(name) for name in candidates}
        features = {name: kind.name for name, kind in found.items() if kind.name is not None}
        _report_doubts(table, [*found.values()], bool(features))
        marks = {kind.decimal for kind in found.values() if kind.decimal}
        return cls(
            features,
            label,
            id,
            table.array_width,
            {name: vector_width(table, name) for name in features if features[name] == "vector"},
            {name: kind.unit for name, kind in found.items() if kind.unit},
            table.decimal or (min(marks) if len(marks) == 1 else None),
            table.numbered_from,
            [name for name, kind in found.items() if kind.is_strict],
            [name for name in kept if features.get(name) != "text"],
        )

    @property
    def texts(self) -> list[str]:
        """The names of the columns of text."""
        return [name for name, kind in self.features.items() if kind == "text"]

    @property
    def only_item(self) -> tuple[str, str] | None:
        """The name and kind of the only feature, if that is a text, an image or a vector."""
        first = next(iter(self.features.items()))
        is_item = first[1] in ("text", "image", "vector", "sparse")
        return first if len(self.features) == 1 and is_item else None

    def label_in(self, table: Table) -> str | None:
        is_named = self.label is not None and not table.is_listing and table.find(self.label)
        return self.label if is_named else table.own_label or self.label

    def read_ids(self, table: Table, given: Any = None) -> Labels:
        """Read the given ids or the model's id column, or else take row numbers or files' names."""
        if given is None and table.is_listing:
            return table.frame.index.to_numpy(object)
        if given is None and self.id is not None:
            given = table.find(self.id)
        if given is None:
            return table.start + np.arange(len(table.frame))
        return as_given(filled_column(table, given, "id"))


def _report_doubts(table: Table, kinds: list[Kind], has_features: bool) -> None:
    """Name, in one message, all the columns that look like something else than a feature."""

    def joined(doubts: list[str]) -> str:
        more = [f"and {len(doubts) - _MOST_DOUBTS:,} more"] * (len(doubts) > _MOST_DOUBTS)
        return "; ".join(doubts[:_MOST_DOUBTS] + more)

    left_out = [kind.doubt for kind in kinds if kind.doubt and kind.name is None]
    used = [kind.doubt for kind in kinds if kind.doubt and kind.name is not None]
    if not has_features:
        remedy = f"{joined(left_out)}. Pass one of these options" if left_out else "add features"
        raise InputError(f"{table.source} has no column left to learn from; {remedy}.")
    if left_out or used:
        warnings.warn(
            (
                f"Left out {counted(len(left_out), 'column')}: {joined(left_out)}. "
                if left_out
                else ""
            )
            + (f"Used as a number, though {joined(used)}. " if used else "")
            + f"Pass one of those options for each, or {option_name('ignore')} it.",
            stacklevel=3,
        )


def _column_for(table: Table, given: Any) -> str | None:
    """Find the column that is named, or that holds the values and so must not be a feature."""
    if given is None or is_name(given):
        return None if given is None else table.require(given)
    if table.is_array or len(given := as_column(given)) != len(table.frame):
        return None
    values = column_text(given).to_numpy()
    for name, column in table.frame.items():
        if all(
            (column_text(column.iloc[:end]).to_numpy() == values[:end]).all() for end in (20, None)
        ):
            return name
    return None
