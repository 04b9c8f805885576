"""Catch a loaded model whose parts are each whole but do not belong together."""

from dataclasses import replace
from math import isfinite

import numpy as np

from marginlearn.data import Encoder, Tfidf
from marginlearn.model.methods.heads import NUMBERS, TAGS
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor


def is_consistent(fitted: FittedModel) -> bool:
    """Check that the stages fit together. Compiled code checks no index, so this comes first."""
    encoder, gallery = fitted.pipeline.encoder, fitted.pipeline.gallery
    partition = fitted.pipeline.partition
    return (
        set(encoder.spans()) == set(fitted.schema.features)
        and len(gallery.classes) == len(fitted.classes)
        and _is_sound_encoder(encoder)
        and _is_sound_gallery(gallery, encoder.width)
        and (fitted.unlabelled is None or _is_sound_gallery(fitted.unlabelled, encoder.width))
        and _is_sound_head(fitted.pipeline.predictor, len(gallery.classes))
        and _are_sound_passages(gallery, encoder)
        and (
            gallery.tags is None
            or gallery.tags.marks.shape == (len(gallery), len(gallery.tags.names))
        )
        and (gallery.tags is None) == (fitted.pipeline.predicts != TAGS)
        and _are_sound_numbers(fitted.pipeline)
        and (partition is None or partition.fits(len(gallery), fitted.pipeline.embedded_width))
    )


def try_every_stage(fitted: FittedModel) -> None:
    """Answer for one row, which raises an error if the model cannot work."""
    pipeline, gallery = fitted.pipeline, fitted.pipeline.gallery
    # One row of each class is enough, and quick to index.
    trial = replace(pipeline, gallery=gallery.take(np.unique(gallery.codes, return_index=True)[1]))
    answer = trial.head_prediction if trial.predicts == NUMBERS else trial.predict
    (trial.nearest_distances if trial.predictor is None else answer)(gallery.vectors[:1])


def _is_sound_encoder(encoder: Encoder) -> bool:
    table, blocks = encoder.table, encoder.blocks
    return (
        table.means.shape == table.scales.shape == (len(table.numeric),)
        and all(map(isfinite, [*table.means, *table.scales, *encoder.weights.values()]))
        and blocks.keys() == encoder.widths.keys() == encoder.weights.keys()
        and table.indicators.keys() <= set(table.numeric)
        and encoder.indicators.keys() <= blocks.keys()
        and all(map(isfinite, [*table.indicators.values(), *encoder.indicators.values()]))
        and all(1 < width < len(table.categories.get(n, [])) for n, width in table.pooled.items())
        and all(
            mean.shape == (encoder.widths.get(name),) and np.isfinite(mean).all()
            for name, mean in encoder.means.items()
        )
        and all(_is_sound_tfidf(each) for each in blocks.values() if isinstance(each, Tfidf))
    )


def _is_sound_tfidf(tfidf: Tfidf) -> bool:
    is_count = (tfidf.n_having > 0) & (tfidf.n_having <= tfidf.n_texts)
    return tfidf.buckets.shape == is_count.shape == (len(is_count),) and bool(is_count.all())


def _is_sound_gallery(gallery: Gallery, width: int) -> bool:
    columns = [gallery.ids, *gallery.previews.values(), *gallery.columns.values()]
    return (
        gallery.vectors.shape == (len(gallery), width)
        and all(map(isfinite, [gallery.vectors.min(), gallery.vectors.max()]))
        and all(len(each) == len(gallery) for each in columns)
        and np.unique(gallery.codes).tolist() == (list(range(len(gallery.classes))) or [-1])
    )


def _are_sound_passages(gallery: Gallery, encoder: Encoder) -> bool:
    if (passages := gallery.passages) is None or not encoder.document:
        return passages is None and not encoder.document
    sizes, terms, width = passages.sizes, passages.terms, encoder.widths.get(encoder.document[0])
    return (
        sizes.shape == passages.has_vectors.shape == (len(gallery),)
        and bool(sizes.min() > 0 and (passages.has_vectors | (sizes == 1)).all())
        and terms.counts.shape == (sizes.sum(), len(terms.vocabulary))
        and passages.vectors.shape == (sizes @ passages.has_vectors, width)
        and set(encoder.document) <= gallery.columns.keys()
    )


def _are_sound_numbers(pipeline: Pipeline) -> bool:
    numbers, intervals = pipeline.gallery.numbers, getattr(pipeline.predictor, "intervals", None)
    if pipeline.predicts != NUMBERS or numbers is None or intervals is None:
        return pipeline.predicts != NUMBERS and numbers is None and intervals is None
    return (
        numbers.shape == (len(pipeline.gallery),)
        and intervals.knots.shape == intervals.spreads.shape
        and all(np.isfinite(each).all() for each in [numbers, *vars(intervals).values()])
    )


def _is_sound_head(predictor: Predictor | None, n_classes: int) -> bool:
    if predictor is None:
        return not n_classes
    classes = getattr(predictor.estimator, "classes_", np.arange(n_classes)).tolist()
    head = predictor.implementation
    return classes == list(range(n_classes)) and head.is_sound(predictor.estimator, n_classes)
