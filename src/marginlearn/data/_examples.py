"""Items with what is known of them: a class for each, or judged pairs or triplets."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import InputError
from marginlearn.data._labels import as_given, as_text, filled_column
from marginlearn.data._schema import Schema
from marginlearn.data._table import Table


@dataclass(frozen=True)
class Judgements:
    """``rows`` holds pairs of items, or triplets of an anchor, a closer item and a farther one."""

    form: str  # "same", "score" or "triplet"
    rows: Ints
    grades: Floats  # more is more alike; all 1 for triplets

    def take(self, some: Ints) -> "Judgements":
        return Judgements(self.form, self.rows[some], self.grades[some])

    def on_own_items(self) -> tuple[Ints, "Judgements"]:
        """The items that are named, and these judgements numbered among them alone."""
        items, places = np.unique(self.rows, return_inverse=True)
        return items, Judgements(self.form, places.reshape(self.rows.shape), self.grades)

    def as_pairs(self) -> tuple[Ints, Bools]:
        """Graded pairs count as the same in the upper half of their scale."""
        if self.form == "triplet":
            pairs = np.vstack([self.rows[:, [0, 1]], self.rows[:, [0, 2]]])
            return pairs, np.arange(len(pairs)) < len(self.rows)
        return self.rows, self.grades > (self.grades.min() + self.grades.max()) / 2


@dataclass(frozen=True)
class Examples:
    """Only an encoder looks inside ``items``. There are ``labels``, or else ``judgements``."""

    items: pd.DataFrame
    ids: Labels
    labels: Labels | None = None  # as text
    given_labels: Labels | None = None  # in the user's own type
    judgements: Judgements | None = None
    groups: Ints | None = None  # one for each label or judgement

    def __len__(self) -> int:
        return len(self.ids if self.judgements is None else self.judgements.rows)

    def take(self, some: Ints) -> "Examples":
        """These labels or judgements, with the items that they speak of."""
        groups = None if self.groups is None else self.groups[some]
        if self.judgements is not None:
            rows, judgements = self.judgements.take(some).on_own_items()
            return Examples(self.items.iloc[rows], self.ids[rows], None, None, judgements, groups)
        labels, given = (np.asarray(each)[some] for each in (self.labels, self.given_labels))
        return Examples(self.items.iloc[some], self.ids[some], labels, given, None, groups)


def read_labelled(
    schema: Schema, table: Table, label: Any, id: Any = None, group: Any = None
) -> Examples:
    """Without ``label``, the classes are the table's own, or in the column that ``fit`` read."""
    if label is None and table.is_listing and table.own_label is None:
        raise InputError(f"{table.source} has no subfolders; put each class's images in one.")
    if label is None and (label := schema.label_in(table)) is None:
        raise InputError(
            f"The model was given its labels as values, so {table.source} needs them too: "
            "pass --label, or in Python evaluate(X, y), add(X, y) or fit with test=(X, y)."
        )
    column, ids = filled_column(table, label, "label"), schema.read_ids(table, id)
    groups = read_groups(table, group)
    return Examples(schema.read_items(table), ids, as_text(column), as_given(column), None, groups)


def read_groups(table: Table, group: Any) -> Ints | None:
    return None if group is None else pd.factorize(as_text(filled_column(table, group, "group")))[0]
