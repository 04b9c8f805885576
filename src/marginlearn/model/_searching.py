"""Search the stored items."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels
from marginlearn.model._queries import Rows, in_blocks
from marginlearn.model.state.fitted import FittedModel


def search(
    fitted: FittedModel, chunks: Iterable[Rows], k: int, approximate: bool
) -> Iterator[pd.DataFrame]:
    n_found = min(k, len(fitted.stored.gallery))
    return in_blocks(fitted, chunks, partial(_neighbors, fitted, k, approximate), n_found)


def _neighbors(
    fitted: FittedModel, k: int, approximate: bool, items: pd.DataFrame, names: Labels
) -> pd.DataFrame:
    pipeline, gallery = fitted.stored, fitted.stored.gallery
    index = pipeline.approximate_index if approximate else pipeline.index
    distances, rows = index.search(pipeline.embed(items, as_queries=True), k)
    found, k = rows.ravel(), rows.shape[1]
    known = {"label": fitted.classes[gallery.codes[found]] if len(fitted.classes) else None}
    frame = pd.DataFrame(
        {
            "query": np.repeat(names, k),
            "rank": np.tile(np.arange(1, k + 1), len(names)),
            "id": gallery.ids[found],
            **(known if gallery.numbers is None else {"target": gallery.numbers[found]}),
            "distance": distances.ravel(),
        }
    )
    if approximate:
        frame.attrs["recall"] = index.recall_
    return frame
