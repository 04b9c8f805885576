"""Find the items that a table of pairs or triplets names, for a model that is already fitted."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import InputError, listed
from marginlearn.data._cells import column_text
from marginlearn.data._examples import Examples
from marginlearn.data._images import folder_of
from marginlearn.data._judged import (
    JudgedColumns,
    inline_items,
    look_like_ids,
    member_columns,
    rows_by_id,
)
from marginlearn.data._labels import check_unique_ids
from marginlearn.data._schema import Schema
from marginlearn.data._table import Table
from marginlearn.data._vectors import holds_vectors
from marginlearn.model._gallery import Gallery
from marginlearn.model._inputs import encode
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._training import Fitted


@dataclass(frozen=True)
class Members:
    """The items that pairs name: ``items`` that were read, or else rows of the gallery."""

    items: pd.DataFrame | None
    ids: Labels
    rows: Ints

    def encoded(self, schema: Schema, pipeline: Pipeline) -> tuple[Gallery, Ints]:
        """Return just the items that are named, and each cell's row among them."""
        if self.items is None:
            used, rows = np.unique(self.rows, return_inverse=True)
            return pipeline.gallery.take(used), rows.reshape(self.rows.shape)
        return encode(schema, pipeline, Examples(self.items, self.ids)), self.rows


def read_members(fitted: Fitted, table: Table, members: list[str], items: Table | None) -> Members:
    """Cells are ids into ``items``, or else the gallery's ids, or the items themselves."""
    schema, stored_ids = fitted.schema, fitted.pipeline.gallery.ids
    if items is not None:
        check_unique_ids(
            items, ids := schema.read_ids(items, None if schema.id else items.find("id"))
        )
        used, rows = np.unique(rows_by_id(table, members, ids, items.source), return_inverse=True)
        named = schema.read_items(replace(items, frame=items.frame.iloc[used]))
        return Members(named, ids[used], rows.reshape(len(table.frame), -1))
    if kind := _inline_kind(fitted, table, member_columns(table, members)[0]):
        own, rows, ids = inline_items(table, members, kind)
        return Members(schema.read_items(own), ids, rows)
    return Members(None, stored_ids, rows_by_id(table, members, stored_ids, "the model's items"))


def _inline_kind(fitted: Fitted, table: Table, name: str) -> str | None:
    """What the column's cells are, or None if they are ids. An id must never be read as a text."""
    schema, judged, gallery = fitted.schema, fitted.judged, fitted.pipeline.gallery
    kind = "vector" if schema.array_width else (schema.only_item or ("", None))[1]
    if kind is None or (judged and judged.by_id and table.find(judged.members[0]) == name):
        return None
    if kind == "vector":
        return kind if holds_vectors(table.frame[name]) else None
    if judged and not judged.by_id:  # Its items are their own ids, so either reading is right.
        return kind
    cells = column_text(table.frame[name])
    is_known = cells.isin(column_text(pd.Series(gallery.ids)))
    if kind == "image":
        return None if is_known.any() and folder_of(table, name) is None else kind
    texts_are_codes = look_like_ids(pd.Series((gallery.previews or {})["text"]))
    return None if is_known.mean() > 0.5 or (look_like_ids(cells) and not texts_are_codes) else kind


def pair_columns(table: Table, pair: Any, judged: JudgedColumns | None) -> list[str]:
    """Those that are named, or were at the fit, or are called a and b, or are the only two."""
    if pair is not None:
        if np.shape(pair) != (2,):
            raise InputError("--pair takes the names of two columns.")
        return member_columns(table, pair)
    for usual in (judged.members[:2] if judged else [], ["a", "b"], list(table.frame.columns)):
        if len(usual) == 2 and all(map(table.find, usual)):
            return member_columns(table, usual)
    raise InputError(
        f"Say which two columns hold the pairs: pass --pair with two of {listed(table.frame)}."
    )
