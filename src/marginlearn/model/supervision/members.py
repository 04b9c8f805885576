"""Find the items that a table of pairs or triplets names: in its cells, or by their ids."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz import process
from rapidfuzz.distance import OSA

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError, listed, option
from marginlearn.data import (
    Schema,
    Table,
    check_unique_ids,
    column_text,
    folder_of,
    holds_vectors,
    inline_items,
    inline_kind,
    look_like_ids,
    member_columns,
    rows_by_id,
)
from marginlearn.model.state.fitted import Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.supervision.reading import Columns, Items, Training, from_file


def read_training_members(
    table: Table, members: list[str], items: Table | None, columns: Columns
) -> tuple[Schema, Items, Ints]:
    """Return the items' schema, the items, and each cell's row among them."""
    if items is None:
        if columns.id is not None:
            raise InputError(
                f"With pairs or triplets, {option('id')} names a column of {option('items')}; "
                "pass both."
            )
        declared = {table.require(name): kind for name, kind in columns.kinds.items()}
        names = member_columns(table, members)
        kind = next((declared[name] for name in names if name in declared), None)
        items, rows, ids = inline_items(table, names, kind or inline_kind(table, names))
        schema = Schema.infer(items, label=None, id=None, group=None, ignore=[])
    else:
        id = items.find("id") if columns.id is None else from_file(items, columns.id)
        # A kind that is given for the time speaks of the pairs' table.
        kinds = {name: kind for name, kind in columns.kinds.items() if name != str(columns.time)}
        schema = Schema.infer(
            items, label=None, id=id, group=None, ignore=columns.ignore, kinds=kinds
        )
        check_unique_ids(items, ids := schema.read_ids(items, id))
        rows = rows_by_id(table, members, ids, items.source)
    return schema, Items(schema.read_items(items), ids), rows


def read_members(
    table: Table, members: list[str], items: Table | None, training: Training
) -> tuple[Items | Gallery, Ints]:
    """Return just the items that are named, and each cell's row among them.

    Cells are ids into ``items``, or else ids of the training items, or the items themselves.
    """
    schema = training.schema
    if items is None and (kind := _inline_kind(table, member_columns(table, members), training)):
        own, rows, ids = inline_items(table, members, kind)
        return Items(schema.read_items(own), ids), rows
    if items is None:
        ids, source = training.items.ids, training.source
    else:
        ids, source = schema.read_ids(items, None if schema.id else items.find("id")), items.source
        check_unique_ids(items, ids)
    used, rows = np.unique(rows_by_id(table, members, ids, source), return_inverse=True)
    rows = rows.reshape(len(table.frame), -1)
    if items is None:
        return training.items.take(used), rows
    return Items(schema.read_items(replace(items, frame=items.frame.iloc[used])), ids[used]), rows


def pair_columns(table: Table, pair: Any, task: Task) -> list[str]:
    """Find the columns that are named, or were at the fit, or are a and b, or are the only two."""
    if pair is not None:
        if np.shape(pair) != (2,):
            raise InputError(f"{option('pair')} takes the names of two columns.")
        return member_columns(table, pair)
    for usual in (task.members[:2], ["a", "b"], list(table.frame.columns)):
        if len(usual) == 2 and all(map(table.find, usual)):
            return member_columns(table, usual)
    raise InputError(
        f"Say which two columns hold the pairs: pass {option('pair')} with two of "
        f"{listed(table.frame)}."
    )


def _inline_kind(table: Table, names: list[str], training: Training) -> str | None:
    """Say what the cells are, or return None for ids. An id must never be read as a text."""
    schema, task = training.schema, training.task
    feature, kind = ("", "vector") if schema.array_width else schema.only_item or ("", None)
    if kind is None or (task.by_id and table.find(task.members[0]) == names[0]):
        return None
    if kind == "vector":
        return kind if holds_vectors(table.frame[names[0]]) else None
    if task.has_inline_items or schema.id == feature:  # Items are their own ids.
        return kind
    cells = column_text(pd.concat([table.frame[name] for name in names]))
    ids = column_text(pd.Series(training.items.ids))
    if kind == "image":
        return None if cells.isin(ids).any() and folder_of(table, names[0]) is None else kind
    stored = pd.Series(getattr(training.items, "previews", {}).get("text", []), dtype="str")
    return None if _are_ids(cells, ids, stored) else kind


def _are_ids(cells: pd.Series, ids: pd.Series, texts: pd.Series) -> bool:
    """Tell ids, some of which may be mistyped, from texts like those that the model stores."""
    is_known = cells.isin(ids) & ~cells.isin(texts)
    if is_known.mean() >= 0.5 or (look_like_ids(cells) and not look_like_ids(texts)):
        return True
    if ids.str.isdigit().all():  # A few texts may well be numbers.
        return False
    first = cells.iloc[0]
    nearest = process.extractOne(
        first, ids, scorer=OSA.distance, processor=str.casefold, score_cutoff=len(first) // 6
    )
    return bool(is_known.any() or (nearest and len(first) < 50 and not texts.eq(first).any()))
