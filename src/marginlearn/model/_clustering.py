"""Cluster rows in a model's space."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, counted, option
from marginlearn.model._editing import calibrated
from marginlearn.model._queries import Rows, in_blocks
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.supervision import KINDS
from marginlearn.neighbors._linkage import cluster_into, cluster_within


def cluster(
    fitted: FittedModel, chunks: Iterable[Rows] | None, count: int | None, linkage: str | None
) -> pd.DataFrame:
    """Cluster the rows of ``chunks``, or without them the stored items."""
    if count is None and not (kind := KINDS[fitted.task.kind]).has_threshold:
        raise InputError(
            f"A model fitted with {kind.usage()} cannot tell same from different; "
            f"pass {option('n_clusters')}."
        )
    if chunks is None:
        embeddings, ids = fitted.stored.spaces.embeddings, fitted.stored.gallery.ids
    else:
        parts = in_blocks(fitted, chunks, lambda items, ids: (fitted.pipeline.embed(items), ids))
        embeddings, ids = map(np.concatenate, zip(*parts, strict=True))
    if count is None:
        calibration = calibrated(fitted).calibration
        assert calibration is not None
        clusters = cluster_within(embeddings, calibration.cluster_threshold())
    elif count > len(ids):
        raise InputError(
            f"{counted(len(ids), 'row')} cannot make {count:,} clusters; ask for fewer."
        )
    else:
        clusters = cluster_into(embeddings, count)
    return pd.DataFrame({"id": ids, "cluster": clusters})
