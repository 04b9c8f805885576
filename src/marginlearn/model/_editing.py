"""Add items to a model's gallery and remove them. The metric stays as it is.

A small edit of a large gallery is only noted beside its vectors, if the head reads nothing but
neighbours. Once edits add up to about a hundredth of the gallery, one of them does the whole work.
"""

import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import InputError, listed, option, quoted
from marginlearn.data import (
    Table,
    all_of,
    as_text,
    check_unique_ids,
    from_file,
    positions_of,
    warn_of_spellings,
)
from marginlearn.model._calibrating import (
    calibrate_anew,
    keep_calibration,
    quiet_of_small_classes,
    recalibrate,
)
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.state.gallery import Gallery, join
from marginlearn.model.state.pipeline import Pipeline
from marginlearn.model.supervision import KINDS
from marginlearn.model.supervision.protocol import Dataset
from marginlearn.model.supervision.reading import Items
from marginlearn.neighbors._edited import EditedRows

_LARGE_GALLERY, _SMALL_SHARE = 10_000, 0.01


def with_rows(fitted: FittedModel, table: Table, given: dict[str, Any], id: Any) -> FittedModel:
    """Add a table's rows. ``given`` has the keywords that may say what is known of them."""
    kind = KINDS[fitted.task.kind]
    for name, value in given.items():
        if value is not None and name != kind.name:
            remedy = f"; pass {kind.usage()}" if kind.predicts else ""
            raise InputError(
                f"This model has no {KINDS[name].predicts}, and takes no {option(name)}{remedy}."
            )
    schema, encoder = fitted.schema, fitted.pipeline.encoder
    read = kind.read_added(fitted, table, from_file(table, given.get(kind.name)), id)
    all_of(partial(table.require, name) for name in schema.kept)
    known = read if isinstance(read, Dataset) else None
    parts: list[Any] = [known.items, known.unlabelled] if known else [read, None]
    if not _has_ids(fitted, table, id):
        parts = [part and replace(part, ids=_new_ids(fitted, part)) for part in parts]
    items, blank = parts
    # A stored row that had no label gives way to one that has.
    fitted = _with_unlabelled(fitted, _without(fitted.unlabelled, items.ids))
    _check_new_ids(fitted, table, [*filter(None, parts)])
    encoder.table.warn_of_new_categories(pd.concat([each.frame for each in filter(None, parts)]))
    fitted = replace(fitted, n_added=fitted.n_added + len(table.frame))
    if blank is not None:
        added, old = blank.encoded(schema, encoder), fitted.unlabelled
        fitted = _with_unlabelled(fitted, added if old is None else old.joined(added))
    if not len(items.ids):
        return fitted
    added = (items if known is None else replace(known, items=items)).encoded(schema, encoder)
    return _with_added(fitted, added, known)


def without_rows(fitted: FittedModel, ids: list[Any]) -> FittedModel:
    old, stored = fitted.pipeline.gallery, fitted.stored.gallery
    if not ids:
        return fitted
    rows = stored_rows(stored, ids)
    fitted = _with_unlabelled(fitted, _without(fitted.unlabelled, stored.ids[rows]))
    fitted = replace(fitted, n_removed=fitted.n_removed + len(np.unique(rows)))
    if len(kept := np.delete(np.arange(len(old)), rows[rows < len(old)])) == len(old):
        return fitted
    is_small = _is_small_edit(fitted, len(old) - len(kept))
    left = EditedRows.of(old.held).without(np.unique(rows[rows < len(old)])) if is_small else None
    gallery = old.take(kept, left)
    if (tags := gallery.tags) is not None:
        if not tags.sizes.any():
            raise InputError("That would leave the model no tags; add others first.")
        gallery = replace(gallery, tags=tags.among(tags.names[tags.sizes > 0]))
    if not len(gallery) or len(gallery.classes) == 1:
        raise InputError(
            f"That would leave the model {'one class' if len(gallery) else 'empty'}; "
            "add others first."
        )
    classes = fitted.classes[pd.Index(old.classes).isin(gallery.classes)]
    return replace(fitted, pipeline=_with_gallery(fitted, gallery, kept), classes=classes)


def stored_rows(gallery: Gallery, ids: list[Any]) -> Ints:
    """Find the items with these ids."""
    rows = positions_of(np.array(ids, dtype=object), gallery.ids)
    if unknown := [id for id, row in zip(ids, rows, strict=True) if row < 0]:
        raise InputError(
            f"The model has no item with the id {listed(unknown)}; "
            f"its ids look like {listed(gallery.ids[:3])}."
        )
    return rows


def calibrated(fitted: FittedModel) -> Pipeline:
    """Return the pipeline with a calibration, which a model of format 1 has to make first."""
    pipeline = fitted.pipeline
    if pipeline.calibration is not None:
        return pipeline
    supervision = KINDS[fitted.task.kind].of_gallery(fitted.task, pipeline.gallery)
    assert supervision is not None
    return calibrate_anew(pipeline, supervision, fitted.seed)


def _with_added(fitted: FittedModel, added: Gallery, known: Dataset | None) -> FittedModel:
    old = fitted.pipeline.gallery
    is_small = _is_small_edit(fitted, len(added))
    vectors = EditedRows.of(old.held).joined(added.vectors) if is_small else None
    pipeline = _with_gallery(fitted, old.joined(added, vectors), np.arange(len(old)))
    classes, is_new = fitted.classes, ~pd.Index(added.classes).isin(old.classes)
    if known is not None and pipeline.predictor is not None and is_new.any():
        warn_of_spellings(pipeline.gallery.classes)
        order = np.append(old.classes, added.classes[is_new]).argsort()
        classes = join(classes, known.supervision.given_classes[is_new])[order]
        names = sorted({*pipeline.predictor.added_classes, *added.classes[is_new]})
        pipeline = pipeline.having(predictor=replace(pipeline.predictor, added_classes=names))
    return replace(fitted, pipeline=pipeline, classes=classes)


def _with_unlabelled(fitted: FittedModel, gallery: Gallery | None) -> FittedModel:
    return replace(fitted, unlabelled=gallery if gallery is not None and len(gallery) else None)


def _without(gallery: Gallery | None, ids: Labels) -> Gallery | None:
    if gallery is None:
        return None
    return gallery.take(np.flatnonzero(positions_of(gallery.ids, ids) < 0))


def _is_small_edit(fitted: FittedModel, n_rows: int) -> bool:
    """Say whether an edit, which ``fitted`` has counted already, may be only noted."""
    pipeline, gallery = fitted.pipeline, fitted.pipeline.gallery
    if len(gallery) < _LARGE_GALLERY or pipeline.calibration is None:
        return False
    is_plain = gallery.passages is None and gallery.tags is None and not pipeline.encoder.is_sparse
    # A power of two, so that it seldom changes with the gallery's size.
    step = 2 ** int(np.log2(max(1, _SMALL_SHARE * len(gallery))))
    n_edits = fitted.n_added + fitted.n_removed
    return is_plain and pipeline.reads_only_neighbors and n_edits % step >= n_rows


def _with_gallery(fitted: FittedModel, gallery: Gallery, kept: Ints) -> Pipeline:
    old = calibrated(fitted)
    if isinstance(rows := gallery.held, EditedRows):
        added = rows.added[len(rows.added) - (len(gallery) - len(kept)) :]
        return keep_calibration(old, old.with_edits(gallery, kept, added), fitted.task, kept)
    supervision = KINDS[fitted.task.kind].of_gallery(fitted.task, gallery)
    with quiet_of_small_classes():
        new = old.with_gallery(gallery)
        if supervision is not None:
            new = recalibrate(old, new, supervision, kept, fitted.seed)
    return new if fitted.unlabelled else new.with_partition()


def _has_ids(fitted: FittedModel, table: Table, id: Any) -> bool:
    if id is None and fitted.schema.id is not None and not table.is_listing:
        table.require(fitted.schema.id)
    return id is not None or fitted.schema.id is not None or table.is_listing


def _check_new_ids(fitted: FittedModel, table: Table, parts: list[Items]) -> None:
    order = np.concatenate([each.frame.index for each in parts]).argsort()  # that of the table
    ids = np.concatenate([each.ids for each in parts])[order]
    check_unique_ids(table, ids)
    if (is_taken := positions_of(ids, fitted.stored.gallery.ids) >= 0).any():
        first = int(is_taken.argmax())
        raise InputError(
            f"The model already has the id {quoted(ids[first])} of {table.place(first)}; "
            "give the new rows other ids, or remove the old ones first."
        )


def _new_ids(fitted: FittedModel, items: Items) -> Labels:
    """Number rows on from the last. A removed one's number is not used again."""
    gallery, only = fitted.stored.gallery, fitted.schema.only_item
    if fitted.task.has_inline_items and only and only[1] == "text":
        return items.frame[only[0]].to_numpy(object)
    numbers = gallery.ids
    if numbers.dtype.kind != "i":
        texts = (id for id in as_text(numbers) if re.fullmatch("[0-9]{1,19}", id))
        numbers = np.array([min(int(id), 2**62) for id in texts], np.int64)
    largest = int(numbers[numbers < 2**62].max(initial=-1))
    return max(len(gallery) + fitted.n_removed, largest + 1) + items.ids  # They count from 0.
