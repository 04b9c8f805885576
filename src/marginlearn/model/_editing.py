"""Add rows to a gallery and remove them, keeping the metric."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import InputError, listed, quoted
from marginlearn.data._examples import Examples, read_labelled
from marginlearn.data._labels import as_text, check_unique_ids, respelled
from marginlearn.data._schema import Schema
from marginlearn.data._table import Table
from marginlearn.model._gallery import Gallery, join
from marginlearn.model._inputs import encode
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._rehearsal import calibrate, recalibrate
from marginlearn.model._task import Task
from marginlearn.model._training import Fitted, quiet_of_small_classes


def with_rows(fitted: Fitted, table: Table, label: Any, id: Any) -> Fitted:
    schema, pipeline, old = fitted.schema, fitted.pipeline, fitted.pipeline.gallery
    if pipeline.head is not None:
        if table.is_listing and table.own_label is None:
            examples = _of_one_class(schema, table, label)
        else:
            examples = read_labelled(schema, table, label, id)
        labels = respelled(np.asarray(examples.labels), old.classes)
    elif label is not None:
        raise InputError("This model learned from pairs or triplets, and takes no --label.")
    else:
        examples, labels = Examples(schema.read_items(table), schema.read_ids(table, id)), None
    ids = examples.ids if _has_ids(fitted, table, id) else _new_ids(fitted, table, examples)
    check_unique_ids(table, ids)
    if (is_taken := _positions(old, ids) >= 0).any():
        first = int(is_taken.argmax())
        raise InputError(
            f"The model already has the id {quoted(ids[first])} of {table.place(first)}; "
            "give the new rows other ids, or remove the old ones first."
        )
    pipeline.encoder.table.warn_of_new_categories(examples.items)
    gallery = old.joined(encode(schema, pipeline, Examples(examples.items, ids, labels)))
    classes, added = fitted.classes, pipeline.added_classes
    if labels is not None:
        is_new = ~pd.Index(labels).isin(old.classes)
        given = (
            join(classes, np.asarray(examples.given_labels)[is_new]) if is_new.any() else classes
        )
        classes = given[np.unique(np.append(old.classes, labels[is_new]), return_index=True)[1]]
        added = sorted({*(added or []), *labels[is_new]})
    edited = replace(_moved(fitted, gallery, np.arange(len(old))), added_classes=added)
    return replace(fitted, pipeline=edited, classes=classes, n_added=fitted.n_added + len(ids))


def without_rows(fitted: Fitted, ids: list[Any]) -> Fitted:
    old = fitted.pipeline.gallery
    if not ids:
        return fitted
    positions = _positions(old, np.array(ids, dtype=object))
    if unknown := [id for id, position in zip(ids, positions, strict=True) if position < 0]:
        raise InputError(
            f"The model has no item with the id {listed(unknown)}; "
            f"its ids look like {listed(old.ids[:3])}."
        )
    kept = np.delete(np.arange(len(old)), positions)
    gallery = old.take(kept)
    if not len(gallery) or len(gallery.classes) == 1:
        raise InputError(
            f"That would leave the model {'one class' if len(gallery) else 'empty'}; "
            "add others first."
        )
    return replace(
        fitted,
        pipeline=_moved(fitted, gallery, kept),
        classes=fitted.classes[pd.Index(old.classes).isin(gallery.classes)],
        n_removed=fitted.n_removed + len(old) - len(kept),
    )


def calibrated(fitted: Fitted) -> Pipeline:
    """A model of format 1 has no calibration, but has all that is needed to make one."""
    pipeline = fitted.pipeline
    if pipeline.calibration is not None:
        return pipeline
    with quiet_of_small_classes():
        return calibrate(pipeline, Task(pipeline.gallery.labels), False, np.inf, fitted.seed)


def _of_one_class(schema: Schema, table: Table, label: Any) -> Examples:
    """Images without subfolders get the ids that they would have in the class's own."""
    if label is None:
        raise InputError(f"{table.source} has no subfolders; name its class with --label NAME.")
    examples = read_labelled(schema, table, np.broadcast_to(label, len(table.frame)))
    return replace(examples, ids=np.asarray(examples.labels) + "/" + examples.ids)


def _moved(fitted: Fitted, gallery: Gallery, kept: Ints) -> Pipeline:
    old = calibrated(fitted)
    with quiet_of_small_classes():
        return replace(recalibrate(old, old.with_gallery(gallery), kept, fitted.seed))


def _has_ids(fitted: Fitted, table: Table, id: Any) -> bool:
    if id is None and fitted.schema.id is not None and not table.is_listing:
        table.require(fitted.schema.id)
    return id is not None or fitted.schema.id is not None or table.is_listing


def _new_ids(fitted: Fitted, table: Table, examples: Examples) -> Labels:
    """Rows are counted on, and a removed one's number is not used again."""
    gallery, only = fitted.pipeline.gallery, fitted.schema.only_item
    if fitted.judged and not fitted.judged.by_id and only and only[1] == "text":
        return examples.items[only[0]].to_numpy(object)
    largest = pd.to_numeric(gallery.ids, errors="coerce").astype(float)
    start = max(len(gallery) + fitted.n_removed, np.nan_to_num(largest, nan=-1).max() + 1)
    return int(start) + np.arange(len(table.frame))


def _positions(gallery: Gallery, ids: Labels) -> Ints:
    return pd.Index(as_text(pd.Series(gallery.ids))).get_indexer(as_text(pd.Series(ids)))
