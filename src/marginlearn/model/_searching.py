"""Search the stored items, for rows, for texts or for what is like one of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints, Labels, as_list
from marginlearn._base.errors import require_extra
from marginlearn.compute._threads import start_workers
from marginlearn.model._editing import stored_rows
from marginlearn.model._filtering import Conditions, cells_of, find_column, known_of, matching
from marginlearn.model._queries import Rows, in_blocks
from marginlearn.model.state.fitted import FittedModel
from marginlearn.neighbors import Index
from marginlearn.neighbors._edited import EditedIndex
from marginlearn.retrieval._index import Hits
from marginlearn.retrieval._passages import passages_of

_PASSAGE = "passage"


@dataclass(frozen=True)
class Search:
    """One call of `Model.search`, once its options are checked."""

    fitted: FittedModel
    k: int
    approximate: bool
    allowed: Bools | None
    shown: list[str]

    @classmethod
    def of(
        cls, fitted: FittedModel, k: int, approximate: bool, where: Conditions | None, show: Any
    ) -> Self:
        if approximate:
            require_extra("ann", "Approximate search")
        has_passages = fitted.stored.gallery.passages is not None
        shown = [
            name if has_passages and name == _PASSAGE else find_column(fitted, name, "show")
            for name in map(str, as_list(show))
        ]
        allowed = None if where is None else matching(fitted, where)
        return cls(fitted, k, approximate, allowed, shown)

    def for_rows(self, chunks: Iterable[Rows]) -> Iterator[pd.DataFrame]:
        n_found = min(self.k, len(self.fitted.stored.gallery))
        is_empty = True
        for part in in_blocks(self.fitted, chunks, self._for_block, n_found):
            is_empty = False
            yield part
        if is_empty:
            yield self._table(np.empty(0, object), _no_hits(0), np.empty((0, 0), bool))

    def like(self, ids: list[Any]) -> pd.DataFrame:
        """Search for stored items, none of which finds itself."""
        pipeline, gallery = self.fitted.stored, self.fitted.stored.gallery
        rows = stored_rows(gallery, ids)
        with start_workers(None):
            if pipeline.encoder.reads_only_document:
                index = pipeline.hybrid_index
                vectors = gallery.vectors[rows, : index.vectors.shape[1]]
                queries = index.queries(vectors, [*map(pipeline.document, rows)])
                hits = index.search(queries, self.k + 1, self.allowed)
            else:
                hits = self._nearest(pipeline.spaces.embeddings[rows], self.k + 1)
        is_other = hits.items != rows[:, None]
        return self._table(gallery.ids[rows], hits, is_other & (is_other.cumsum(1) <= self.k))

    def _for_block(self, items: pd.DataFrame, names: Labels) -> pd.DataFrame:
        pipeline = self.fitted.stored
        if not pipeline.encoder.is_document(items):
            hits = self._nearest(pipeline.embed(items, as_queries=True), self.k)
            return self._table(names, hits, np.ones(hits.items.shape, bool))
        queries = pipeline.queries(items)
        queries = queries if pipeline.metric is None else pipeline.metric.adapt(queries)
        hits = pipeline.hybrid_index.search(queries, self.k, self.allowed)
        has_text = np.array([*map(bool, pipeline.encoder.documents(items))])
        return self._table(names, hits, np.broadcast_to(has_text[:, None], hits.items.shape))

    def _nearest(self, embeddings: Floats, k: int) -> Hits:
        if self.allowed is not None and not self.allowed.any():
            return _no_hits(len(embeddings))
        distances, rows = self._index.search(embeddings, k)
        rows = rows if self.allowed is None else np.flatnonzero(self.allowed)[rows]
        return Hits(distances, rows, np.full_like(rows, -1))

    @cached_property
    def _index(self) -> Index | EditedIndex:
        pipeline = self.fitted.stored
        if self.allowed is not None:  # Exact search takes less time than indexing these would.
            return Index._over(pipeline.spaces.embeddings[self.allowed])
        return pipeline.approximate_index if self.approximate else pipeline.index

    def _table(self, names: Labels, hits: Hits, is_listed: Bools) -> pd.DataFrame:
        fitted, found = self.fitted, hits.items[is_listed]
        known, values = known_of(fitted, found)
        columns = {
            "query": np.repeat(names, is_listed.sum(axis=1)),
            "rank": is_listed.cumsum(axis=1)[is_listed],
            "id": fitted.stored.gallery.ids[found],
            known: values,
            "distance": hits.distances[is_listed],
        }
        taken = {"query", "rank", "id", "distance", *[known] * bool(fitted.pipeline.predictor)}
        for name in self.shown:
            if name == _PASSAGE and name not in fitted.stored.gallery.columns:
                columns[name] = self._passages(found, hits.passages[is_listed])
            else:
                columns[f"item {name}" if name in taken else name] = cells_of(fitted, name, found)
        frame = pd.DataFrame(columns)
        if self.approximate:
            frame.attrs["recall"] = getattr(vars(self).get("_index"), "recall_", 1.0)
        return frame

    def _passages(self, items: Ints, passages: Ints) -> Labels:
        """Return the passages that matched. An item that was found as a whole shows its first."""
        pipeline = self.fitted.stored
        cut = {item: passages_of(pipeline.document(item)) for item in np.unique(items)}
        places = (passages - pipeline.hybrid_index.starts[items]).clip(0)
        return np.array([cut[item][at] for item, at in zip(items, places, strict=True)], object)


def _no_hits(n_queries: int) -> Hits:
    nothing = np.empty((n_queries, 0), np.intp)
    return Hits(nothing.astype(float), nothing, nothing)
