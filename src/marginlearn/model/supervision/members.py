"""Find the items that a table of pairs or triplets names: in its cells, or by their ids."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError, listed, option
from marginlearn.data import (
    Schema,
    Table,
    check_unique_ids,
    from_file,
    inline_items,
    member_columns,
    members_are_ids,
    positions_of,
    rows_by_id,
)
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.supervision.reading import Columns, Items, Training


def read_training_members(
    table: Table, members: list[str], items: Table | None, columns: Columns
) -> tuple[Schema, Items, Ints]:
    """Return the items' schema, the items, and each cell's row among them."""
    if items is None:
        for name, is_given in [("id", columns.id is not None), ("keep", columns.keep)]:
            if is_given:
                raise InputError(
                    f"With pairs or triplets, {option(name)} names a column of {option('items')}; "
                    "pass both."
                )
        items, rows, ids = inline_items(table, members, columns.kinds)
        schema = Schema.infer(items)
    else:
        id = items.find("id") if columns.id is None else from_file(items, columns.id)
        # A kind that is given for the time speaks of the pairs' table.
        kinds = {name: kind for name, kind in columns.kinds.items() if name != str(columns.time)}
        schema = Schema.infer(items, id=id, ignore=columns.ignore, kinds=kinds, keep=columns.keep)
        check_unique_ids(items, ids := schema.read_ids(items, id))
        rows = rows_by_id(table, members, ids, items.source)
    return schema, Items.read(schema, items, ids), rows


def read_members(
    table: Table, members: list[str], items: Table | None, training: Training
) -> tuple[Items | Gallery, Ints]:
    """Return just the items that are named, and each cell's row among them.

    Cells are ids into ``items``, or else ids of the training items, or the items themselves.
    """
    schema = training.schema
    if items is None and (kind := _inline_kind(table, member_columns(table, members), training)):
        own, rows, ids = inline_items(table, members, {members[0]: kind})
        return Items.read(schema, own, ids), rows
    if items is None:
        ids, source = training.items.ids, training.source
    else:
        ids, source = schema.read_ids(items, None if schema.id else items.find("id")), items.source
        check_unique_ids(items, ids)
    used, rows = np.unique(rows_by_id(table, members, ids, source), return_inverse=True)
    rows = rows.reshape(len(table.frame), -1)
    if items is None:
        return training.items.take(used), rows
    return Items.read(schema, replace(items, frame=items.frame.iloc[used]), ids[used]), rows


def pair_columns(table: Table, pair: Any, training: Training) -> list[str]:
    """Find the columns that are named, or were at the fit, or are a and b, or are the only two."""
    if pair is not None:
        if np.shape(pair) != (2,):
            raise InputError(f"{option('pair')} takes the names of two columns.")
        return member_columns(table, pair)
    for usual in (training.task.members[:2], ["a", "b"]):
        if len(usual) == 2 and all(map(table.find, usual)):
            return member_columns(table, usual)
    if len(names := table.frame.columns.tolist()) == 2:
        are_ids = (
            table.numbered_from is None and (positions_of(names, training.items.ids) >= 0).all()
        )
        if table.folder is not None and (are_ids or all(" " in name for name in names)):
            warnings.warn(
                f"{listed(names)} were read as the header of {table.source}, but may be a pair; "
                f"pass {option('no_header', True)} or {option('pair')} to say which.",
                stacklevel=2,
            )
        return names
    raise InputError(
        f"Say which two columns hold the pairs: pass {option('pair')} with two of "
        f"{listed(table.frame)}."
    )


def _inline_kind(table: Table, names: list[str], training: Training) -> str | None:
    """Say what the cells are, or return None for ids. An id must never be read as a text."""
    schema, task = training.schema, training.task
    feature, kind = ("", "vector") if schema.array_width else schema.only_item or ("", None)
    if kind in (None, "sparse") or (task.by_id and table.find(task.members[0]) == names[0]):
        return None
    if kind != "vector" and (
        task.has_inline_items or schema.id == feature
    ):  # Items are their own ids.
        return kind
    texts = getattr(training.items, "previews", {}).get("text", [])
    return None if members_are_ids(table, names, kind, training.items.ids, texts) else kind
