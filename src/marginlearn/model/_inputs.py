"""Turn the data and keywords that `Model` is given into examples."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, listed, quoted
from marginlearn.data._encoder import previews
from marginlearn.data._examples import Examples, read_groups, read_labelled
from marginlearn.data._judged import (
    JudgedColumns,
    inline_items,
    inline_kind,
    member_columns,
    rows_by_id,
)
from marginlearn.data._labels import check_classes, check_known, check_unique_ids, respelled
from marginlearn.data._readers import ReadOptions, read_table, values_in_file
from marginlearn.data._schema import Schema
from marginlearn.data._table import Table
from marginlearn.model._gallery import Gallery
from marginlearn.model._pipeline import Pipeline


@dataclass(frozen=True)
class Columns:
    """The parts that `fit` is told of. Each may be a name or, in Python, values."""

    label: Any
    judged: JudgedColumns | None
    verdict: Any  # of --same or --score
    id: Any
    group: Any
    ignore: list[str]
    kinds: Mapping[str, str]


def names(given: Any) -> list[Any]:
    """One value, several or none, as a list."""
    if np.iterable(given) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def from_file(table: Table, given: Any) -> Any:
    """An array has no columns to name, so its labels, ids or groups may be a file of their own."""
    if not (table.is_array and isinstance(given, str | PathLike)) or table.find(str(given)):
        return given
    if not Path(given).is_file():
        raise InputError(
            f"{table.source} is a plain array, with no column {quoted(given)}; name a .npy or text "
            "file with one value for each row, or save both arrays in one .npz."
        )
    values = values_in_file(Path(given))
    return (
        values[1:] if isinstance(values, list) and len(values) == len(table.frame) + 1 else values
    )


def optional_table(data: Any, reading: ReadOptions) -> Table | None:
    return None if data is None else read_table(data, reading)


def for_fit(
    data: Any, items: Any, test: Any, columns: Columns, open_set: bool, reading: ReadOptions
) -> tuple[Schema, Examples, Examples | None]:
    """Read and check the training and test examples, before any is encoded."""
    table, named = read_table(data, reading), optional_table(items, reading)
    test, answers = test if isinstance(test, tuple) else (test, None)
    if (judged := columns.judged) is None:
        if named is not None:
            raise InputError(
                "--items holds what the ids of --pair or --triplet stand for; pass one."
            )
        schema, examples = _training_classes(table, columns)
        if test is None:
            return schema, examples, None
        classes = pd.unique(examples.labels)
        return (
            schema,
            examples,
            scored_classes(schema, read_table(test, reading), answers, classes, open_set),
        )
    schema, examples = _training_judgements(table, judged, named, columns)
    if test is None:
        return schema, examples, None
    table = read_table(test, reading)
    if named is None:
        own, rows, ids = inline_items(table, judged.members, next(iter(schema.features.values())))
        judgements = judged.judgements(table, rows, answers)
        return schema, examples, Examples(schema.read_items(own), ids, judgements=judgements)
    rows = rows_by_id(table, judged.members, examples.ids, named.source)
    scored = replace(examples, judgements=judged.judgements(table, rows, answers), groups=None)
    return schema, examples, scored.take(np.arange(len(scored)))


def _training_classes(table: Table, columns: Columns) -> tuple[Schema, Examples]:
    label = table.own_label if columns.label is None else columns.label
    label, id, group = (from_file(table, each) for each in (label, columns.id, columns.group))
    if label is None:
        table.check_several_columns()
        raise InputError(_lack_of_labels(table))
    schema = Schema.infer(
        table, label=label, id=id, group=group, ignore=columns.ignore, kinds=columns.kinds
    )
    examples = read_labelled(schema, table, label, id, group)
    check_unique_ids(table, examples.ids)
    # Subfolders are classes, however few images each has.
    check_classes(
        np.unique(np.asarray(examples.labels)), np.inf if table.is_listing else len(examples)
    )
    return schema, examples


def _lack_of_labels(table: Table) -> str:
    if table.is_listing:
        return (
            f"{table.source} has no subfolders; put the images of each class in one of their own."
        )
    if table.is_array:
        return (
            f"Give the classes of {table.source}: pass --label with a file of them, or fit(X, y)."
        )
    return (
        f"Say which column holds the classes: pass --label with one of "
        f"{listed(table.frame.columns)}; or else --pair or --triplet."
    )


def scored_classes(
    schema: Schema, table: Table, label: Any, classes: Labels, open_set: bool
) -> Examples:
    """In an open set, a table whose classes are all new is no mistake."""
    examples = read_labelled(schema, table, from_file(table, label))
    labels = respelled(np.asarray(examples.labels), classes)
    if not open_set or pd.Index(classes).isin(labels).any():
        check_known(labels, classes, table.source)
    return replace(examples, labels=labels)


def _training_judgements(
    table: Table, judged: JudgedColumns, items: Table | None, columns: Columns
) -> tuple[Schema, Examples]:
    if columns.label is not None:
        raise InputError("A model learns from --label, --pair or --triplet; pass only one.")
    if items is None:
        if columns.id is not None:
            raise InputError("With pairs or triplets, --id names a column of --items; pass both.")
        declared = {table.require(name): kind for name, kind in columns.kinds.items()}
        members = member_columns(table, judged.members)
        kind = next((declared[name] for name in members if name in declared), None)
        items, rows, ids = inline_items(table, members, kind or inline_kind(table, members))
        judgements = judged.judgements(table, rows, columns.verdict)
        schema = Schema.infer(items, label=None, id=None, group=None, ignore=[])
    else:
        id = items.find("id") if columns.id is None else from_file(items, columns.id)
        schema = Schema.infer(
            items, label=None, id=id, group=None, ignore=columns.ignore, kinds=columns.kinds
        )
        check_unique_ids(items, ids := schema.read_ids(items, id))
        rows = rows_by_id(table, judged.members, ids, items.source)
        judgements = judged.judgements(table, rows, columns.verdict)
    groups = read_groups(table, columns.group)
    return schema, Examples(schema.read_items(items), ids, None, None, judgements, groups)


def encode(schema: Schema, pipeline: Pipeline, examples: Examples) -> Gallery:
    vectors = pipeline.encoder.transform(examples.items)
    shown = previews(schema.features, examples.items)
    return Gallery.of(vectors, examples.ids, examples.labels, shown)
