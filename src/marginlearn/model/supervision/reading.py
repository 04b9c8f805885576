"""What every kind of supervision needs to read its examples."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, option
from marginlearn.data import (
    Encoder,
    Schema,
    Table,
    as_given,
    as_text,
    check_unique_ids,
    collection_schema,
    from_file,
    is_name,
    previews,
    read_groups,
    read_items,
    read_times,
)
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.passages import Passages
from marginlearn.model.supervision.folds import time_folds


@dataclass(frozen=True)
class Items:
    """Items as they were read. Only an encoder looks inside ``frame``."""

    frame: pd.DataFrame
    ids: Labels
    kept: dict[str, Labels] = field(default_factory=dict)

    @classmethod
    def read(cls, schema: Schema, table: Table, ids: Labels) -> Self:
        return cls(read_items(schema, table), ids, read_kept(schema, table))

    def take(self, rows: Ints) -> Self:
        kept = {name: each[rows] for name, each in self.kept.items()}
        return type(self)(self.frame.iloc[rows], self.ids[rows], kept)

    def encoded(
        self, schema: Schema, encoder: Encoder, labels: Labels | None = None, **known: Any
    ) -> Gallery:
        texts = {name: self.frame[name].to_numpy(object) for name in schema.texts}
        vectors, shown = encoder.transform(self.frame), previews(schema.features, self.frame)
        if encoder.document:
            codes = [as_text(self.kept.get(name, self.ids)) for name in schema.codes]
            known["passages"] = Passages.of(encoder, self.frame, codes)
        return Gallery.of(vectors, self.ids, labels, shown, columns=texts | self.kept, **known)


def read_kept(schema: Schema, table: Table) -> dict[str, Labels]:
    """Read the columns that are stored as they are. Rows that are only scored may lack them."""
    blank = np.full(len(table.frame), "", object)
    found = {name: table.find(name) for name in schema.kept}
    return {name: as_given(table.frame[own]) if own else blank for name, own in found.items()}


@dataclass(frozen=True)
class Columns:
    """The parts that `fit` is told of. Each may be a name or, in Python, values."""

    supervision: Any  # the classes, numbers or grades
    id: Any
    group: Any
    time: Any
    ignore: list[str]
    kinds: Mapping[str, str]
    keep: list[str]

    @property
    def names(self) -> list[str]:
        """The names of columns among these."""
        given = [self.supervision, self.id, self.group, self.time, *self.ignore, *self.kinds]
        return [str(each) for each in given + self.keep if isinstance(each, str | int)]

    def schema_of_rows(self, table: Table, label: Any, id: Any) -> Schema:
        """Find the features of a table in which each row is an item, with ``label`` known of it."""
        group, time = (from_file(table, each) for each in (self.group, self.time))
        ignore = self.ignore if time is None or not is_name(time) else [*self.ignore, time]
        return Schema.infer(
            table, label=label, id=id, group=group, ignore=ignore, kinds=self.kinds, keep=self.keep
        )

    def groups_and_times(self, table: Table) -> tuple[Ints | None, Floats | None]:
        group, time = (from_file(table, each) for each in (self.group, self.time))
        groups, times = read_groups(table, group), read_times(table, time, self.kinds)
        if times is not None and not time_folds(times, groups):
            raise InputError(
                f"Every group in {table.source} comes again among its latest rows, so none could "
                f"be held out by both; leave out {option('group')} or {option('time')}."
            )
        return groups, times


@dataclass(frozen=True)
class Training:
    """What a model learned from, against which further examples are read."""

    schema: Schema
    task: Task
    items: Items | Gallery
    classes: Labels  # or tags
    source: str  # of the items, for messages

    @classmethod
    def of(cls, fitted: FittedModel) -> Self:
        gallery = fitted.stored.gallery
        names = gallery.tags.names if gallery.tags else gallery.classes
        return cls(fitted.schema, fitted.task, gallery, names, "the model's items")


def refuse_items(items: Any) -> None:
    if items is not None:
        raise InputError(
            f"{option('items')} holds what the ids of {option('pair')} or {option('triplet')} "
            "stand for; pass one."
        )


def read_collection(
    table: Table, columns: Columns, has_queries: bool = False
) -> tuple[Schema, Items]:
    """Read items that have no labels. Free text, images and a column named id need no flag."""
    id = from_file(table, columns.id)
    if id is None and not table.holds_vectors and table.frame.shape[1] > 1:
        named = {table.require(name) for name in [*columns.ignore, *columns.kinds]}
        id = found if (found := table.find("id")) not in named else None
    schema = collection_schema(table, id, columns.ignore, columns.kinds, columns.keep, has_queries)
    check_unique_ids(table, ids := schema.read_ids(table, id), "make the ids unique")
    return schema, Items.read(schema, table, ids)
