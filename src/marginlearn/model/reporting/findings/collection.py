"""The parts of a page on items of which nothing is known: clusters, duplicates and outliers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError, counted
from marginlearn.data import as_document
from marginlearn.model._spaces import apply
from marginlearn.model.auditing.duplicates import find_duplicates
from marginlearn.model.auditing.outliers import find_outliers
from marginlearn.model.reporting.findings.catalog import Catalog
from marginlearn.model.reporting.findings.scored import COLOURS, LISTED, MAPPED, NEIGHBORS, QUERIES
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.state.gallery import Gallery
from marginlearn.neighbors._cluster_summary import summarise
from marginlearn.neighbors._clustering import find_clusters
from marginlearn.report import _findings as shown

_LISTED_CLUSTERS, _LEGEND_WORDS = 100, 2
_LEAST_OUTLIER_SCORE = 1.1  # An ordinary item has about 1.


def with_parts(page: shown.Findings, found: "Collection") -> shown.Findings:
    return replace(
        page,
        sample=found.sample(),
        clusters=found.listed_clusters(),
        duplicates=found.duplicates(),
        outliers=found.outliers(),
    )


@dataclass(frozen=True)
class Collection:
    """The stored items, or others that are described beside them."""

    fitted: FittedModel
    items: Gallery
    catalog: Catalog

    def counted(self) -> str:
        return counted(len(self.items), "stored item" if self.items is self._stored else "item")

    def headline(self) -> str:
        copies = counted(self._n_copies, "duplicate") if self._n_copies else "no duplicates"
        clusters = counted(len(self._summary), "cluster")
        return f"{counted(len(self.items), 'item')} in {clusters}, with {copies}."

    def sample(self) -> shown.Sample | None:
        if len(self.items) < 2:
            return None
        largest = {each["cluster"]: each for each in self._summary[:COLOURS]}
        members = np.flatnonzero(np.isin(self._clusters, [*largest]))
        rows = np.random.default_rng(self.fitted.seed).permutation(members)[:MAPPED]
        caption = f"{counted(len(rows), 'item')}, coloured by cluster"
        if len(largest) < len(self._summary):
            caption += f", of the {len(largest)} largest of {len(self._summary):,}"
        names = {
            number: " · ".join([f"cluster {number}", *each.get("words", [])[:_LEGEND_WORDS]])
            for number, each in largest.items()
        }
        return shown.Sample(
            [self.catalog.add(self.items, row, f"cluster {self._clusters[row]}") for row in rows],
            {"Unlearned distance": self._points[rows]},
            f"{caption}.",
            [names[number] for number in self._clusters[rows]],
        )

    def listed_clusters(self) -> shown.Clusters | None:
        listed = [
            shown.Cluster(
                each["cluster"],
                each["size"],
                each.get("words", []),
                self.catalog.add(
                    self.items,
                    each["typical"],
                    offset=self._offset(self._clusters == each["cluster"]),
                ),
            )
            for each in self._summary[:_LISTED_CLUSTERS]
        ]
        return shown.Clusters(listed, len(self._summary)) if len(listed) > 1 else None

    def searches(self) -> shown.Searches | None:
        """Search the gallery for a few of the items, as ``search`` with ``like`` does."""
        pipeline, items, stored = self.fitted.stored, self.items, self._stored
        rows = np.random.default_rng(self.fitted.seed).permutation(len(items))[:QUERIES]
        if pipeline.encoder.reads_only_document:
            index, own = pipeline.hybrid_index, replace(pipeline, gallery=items)
            vectors = items.vectors[rows, : index.vectors.shape[1]]
            queries = index.queries(vectors, [*map(own.document, rows)])
            distances, found, _ = index.search(queries, NEIGHBORS + 1)
        else:
            distances, found = pipeline.index.search(self._points[rows], NEIGHBORS + 1)
        listed = []
        for row, own_distances, others in zip(rows, distances, found, strict=True):
            # Two tables' row numbers can agree by chance, so the id alone does not tell.
            is_itself = (pipeline.spaces.embeddings[others] == self._points[row]).all(axis=1)
            is_itself &= [str(id) == str(items.ids[row]) for id in stored.ids[others]]
            neighbors = [
                shown.Neighbor(self.catalog.add(stored, others[at]), f"at {own_distances[at]:.3g}")
                for at in np.flatnonzero(~is_itself)[:NEIGHBORS]
            ]
            listed += [shown.Query(self.catalog.add(items, row), [neighbors])] if neighbors else []
        caption = "Items drawn at random, with the stored ones that are most like them."
        return shown.Searches(caption, ["Nearest items"], listed) if listed else None

    def duplicates(self) -> shown.Duplicates | None:
        sizes, groups = np.bincount(self._kept), []
        for first in np.argsort(-sizes, kind="stable")[: min(LISTED, np.sum(sizes > 1))]:
            rows = np.flatnonzero(self._kept == first)
            pair = (self.catalog.add(self.items, row) for row in (rows[0], rows[-1]))
            groups.append(shown.DuplicateGroup(len(rows), *pair))
        return shown.Duplicates(groups, self._n_copies, int(np.sum(sizes > 1))) if groups else None

    def outliers(self) -> list[shown.Outlier]:
        items, stored, add = self.items, self._stored, self.catalog.add
        try:
            found = find_outliers(stored.vectors, None if items is stored else items.vectors)
        except TooLittleDataError:
            return []
        firsts = np.flatnonzero(self._kept == np.arange(len(items)))  # Copies would fill the list.
        rows, listed = firsts[np.argsort(-found.scores[firsts], kind="stable")[:LISTED]], []
        for row in rows[found.scores[rows] > _LEAST_OUTLIER_SCORE]:
            offset = self._offset([row])
            own, nearest = (
                add(items, row, offset=offset),
                add(stored, found.nearest[row], offset=offset),
            )
            listed.append(shown.Outlier(own, found.scores[row], nearest))
        return listed

    def _offset(self, rows: Any) -> Floats | None:
        """Say how these rows of a table differ from the usual one. Hashed columns cannot."""
        if self.fitted.pipeline.encoder.is_sparse:
            return None
        return self._points[rows].mean(axis=0) - self._centre

    @cached_property
    def _centre(self) -> Floats:
        return self.fitted.stored.spaces.embeddings.mean(axis=0)

    @property
    def _stored(self) -> Gallery:
        return self.fitted.stored.gallery

    @cached_property
    def _points(self) -> Floats:
        if self.items is self._stored:
            return self.fitted.stored.spaces.embeddings
        return apply(self.fitted.pipeline.metric, self.items.vectors)

    @cached_property
    def _clusters(self) -> Ints:
        return find_clusters(self._points)

    @cached_property
    def _summary(self) -> list[dict[str, Any]]:
        """A record for each cluster, the largest first. Its typical item is given by its row."""
        columns = [self.items.columns[name] for name in self.fitted.schema.texts]
        texts = [*map(as_document, zip(*columns, strict=True))]
        found = summarise(self._points, self._clusters, np.arange(len(self.items)), texts)
        return sorted(found, key=lambda each: -each["size"])

    @cached_property
    def _kept(self) -> Ints:
        """The first row of each row's group of duplicates."""
        name, kind = self.fitted.schema.only_item or ("", "")
        texts = self.items.columns[name] if kind == "text" else None
        return find_duplicates(self.items.vectors, texts).kept

    @property
    def _n_copies(self) -> int:
        return int(np.count_nonzero(self._kept != np.arange(len(self.items))))
