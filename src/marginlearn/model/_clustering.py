"""Cluster rows in a model's space."""

import warnings
from collections.abc import Iterable

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, counted, option, option_name
from marginlearn._base.settings import check_choice
from marginlearn.model._editing import calibrated
from marginlearn.model._queries import Rows, in_blocks
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.supervision import KINDS
from marginlearn.neighbors._cluster_summary import summarise
from marginlearn.neighbors._clustering import find_clusters
from marginlearn.neighbors._linkage import cluster_into, cluster_within
from marginlearn.neighbors._sampled_linkage import cluster_many_within

_LINKAGES = "smoothed", "ward", "average"


def cluster(
    fitted: FittedModel, chunks: Iterable[Rows] | None, count: int | None, linkage: str | None
) -> pd.DataFrame:
    """Cluster the rows of ``chunks``, or without them the stored items."""
    if linkage is not None:
        check_choice(option_name("linkage"), linkage, _LINKAGES)
    elif count is not None and _keeps_average_linkage(fitted):
        linkage = "average"
    threshold = _threshold(fitted, linkage) if count is None else None
    points, ids, texts = _stored(fitted) if chunks is None else _embedded(fitted, chunks)
    if count is not None and count > len(ids):
        raise InputError(
            f"{counted(len(ids), 'row')} cannot make {count:,} clusters; ask for fewer."
        )
    clusters = _clusters(points, count, threshold, linkage)
    if count is not None and (found := int(clusters.max()) + 1) < count:
        warnings.warn(
            f"Made {counted(found, 'cluster')} instead of {count:,}, since the data has only "
            f"{counted(found, 'distinct row')}.",
            stacklevel=3,
        )
    frame = pd.DataFrame({"id": ids, "cluster": clusters})
    chosen_by = "n_clusters" if count else "silhouette" if threshold is None else "distance"
    frame.attrs = {"chosen_by": chosen_by, "clusters": summarise(points, clusters, ids, texts)}
    return frame


def _keeps_average_linkage(fitted: FittedModel) -> bool:
    """Say whether an earlier release fitted the model, whose answers must not change."""
    calibration = fitted.pipeline.calibration
    return KINDS[fitted.task.kind].has_threshold and not (calibration and calibration.version > 1)


def _threshold(fitted: FittedModel, linkage: str | None) -> float | None:
    """Return the calibrated distance at which to cut, if the model and the linkage have one."""
    kind = KINDS[fitted.task.kind]
    if linkage == "average" and not kind.has_threshold:
        raise InputError(
            f"A model fitted with {kind.usage()} has no distance at which to cut average "
            f"linkage; pass {option('n_clusters')}, or leave out {option('linkage')}."
        )
    if linkage not in (None, "average") or not kind.has_threshold:
        return None
    calibration = calibrated(fitted).calibration
    assert calibration is not None
    return calibration.cluster_threshold()


def _clusters(
    points: Floats, count: int | None, threshold: float | None, linkage: str | None
) -> Ints:
    if threshold is not None:
        return (cluster_within if linkage == "average" else cluster_many_within)(points, threshold)
    if linkage == "average" and count is not None:
        return cluster_into(points, count)
    return find_clusters(points, count, smooth=linkage != "ward")


def _stored(fitted: FittedModel) -> tuple[Floats, Labels, list[str]]:
    gallery, names = fitted.stored.gallery, fitted.schema.texts
    has_texts = all(name in gallery.columns for name in names)  # An older file has their starts.
    columns = [gallery.columns[name] for name in names] if has_texts else [gallery.previews["text"]]
    return fitted.stored.spaces.embeddings, gallery.ids, _joined(columns)


def _embedded(fitted: FittedModel, chunks: Iterable[Rows]) -> tuple[Floats, Labels, list[str]]:
    def answer(items: pd.DataFrame, ids: Labels) -> tuple[Floats, Labels, list[str]]:
        texts = _joined([items[name] for name in fitted.schema.texts])
        return fitted.pipeline.embed(items), ids, texts

    points, ids, texts = zip(*in_blocks(fitted, chunks, answer), strict=True)
    return np.concatenate(points), np.concatenate(ids), [text for part in texts for text in part]


def _joined(columns: list[Labels]) -> list[str]:
    return [" · ".join(filter(None, row)) for row in zip(*columns, strict=True)]
