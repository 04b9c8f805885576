"""Catch a loaded model whose parts are each whole but do not belong together."""

from dataclasses import replace
from math import isfinite
from typing import Any

import numpy as np

from marginlearn.data._encoder import Encoder
from marginlearn.data._tfidf import Tfidf
from marginlearn.mahalanobis import EnergyClassifier
from marginlearn.model._description import describe
from marginlearn.model._gallery import Gallery
from marginlearn.model._training import Fitted
from marginlearn.svm import SVC


def check_consistent(fitted: Fitted) -> None:
    """Raise whichever error shows that the model cannot work."""
    pipeline = fitted.pipeline
    encoder, gallery, head = pipeline.encoder, pipeline.gallery, pipeline.head
    if not (
        set(encoder.spans()) == set(fitted.schema.features)
        and len(gallery.classes) == len(fitted.classes)
        and _is_sound_encoder(encoder)
        and _is_sound_gallery(gallery, encoder.width)
        and _is_sound_head(head, len(gallery.classes))
    ):
        raise ValueError("the stages do not fit together")
    describe(fitted)
    # One row of each class is enough to run every stage, and quick to index.
    trial = replace(pipeline, gallery=gallery.take(np.unique(gallery.codes, return_index=True)[1]))
    trial.spaces_of(gallery.vectors[:1])
    if head is not None:
        trial.predict(gallery.vectors[:1])


def _is_sound_encoder(encoder: Encoder) -> bool:
    table, blocks = encoder.table, encoder.blocks
    return (
        table.means.shape == table.scales.shape == (len(table.numeric),)
        and all(map(isfinite, [*table.means, *table.scales, *encoder.weights.values()]))
        and blocks.keys() == encoder.widths.keys() == encoder.weights.keys()
        and all(_is_sound_tfidf(each) for each in blocks.values() if isinstance(each, Tfidf))
    )


def _is_sound_tfidf(tfidf: Tfidf) -> bool:
    is_count = (tfidf.n_having > 0) & (tfidf.n_having <= tfidf.n_texts)
    return tfidf.buckets.shape == is_count.shape == (len(is_count),) and bool(is_count.all())


def _is_sound_gallery(gallery: Gallery, width: int) -> bool:
    columns = [gallery.ids, *(gallery.previews or {}).values()]
    return (
        gallery.vectors.shape == (len(gallery), width)
        and all(map(isfinite, [gallery.vectors.min(), gallery.vectors.max()]))
        and all(len(each) == len(gallery) for each in columns)
        and np.unique(gallery.codes).tolist() == (list(range(len(gallery.classes))) or [-1])
    )


def _is_sound_head(head: Any, n_classes: int) -> bool:
    """Kernels check no index, so what they index by is checked before any of them runs."""
    if hasattr(head, "classes_") and head.classes_.tolist() != list(range(n_classes)):
        return False
    if isinstance(head, SVC):
        n_duels = n_classes * (n_classes - 1) // 2
        return head.n_support_.shape == (n_classes,) and head.intercept_.shape == (n_duels,)
    if isinstance(head, EnergyClassifier):
        return head._ends.shape == (n_classes,) and head._reaches.shape[1:] == (len(head._points),)
    return True
