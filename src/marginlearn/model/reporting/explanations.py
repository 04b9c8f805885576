"""Explain predictions by the stored rows that weigh most, and the columns that move them most.

A column's effect is the answer, less its mean when that column alone takes typical stored values.
Of many columns, groups are replaced together first, and only the groups that matter are split. So a
row costs a few hundred predictions, and a hundred more each time that the columns quadruple.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.data import Sparse
from marginlearn.model._spaces import apply, head_input
from marginlearn.model.state.pipeline import Pipeline
from marginlearn.neighbors import Index

_SHOWN = 3
_TYPICAL_VALUES, _SAMPLED_ROWS = 4, 1000
_GROUPS, _KEPT_GROUPS = 100, 25

Answer = Callable[[Any, Ints], Floats]
"""Takes vectors and the positions of the rows that they stand for, and gives a number for each."""


@dataclass(frozen=True)
class Explainer:
    """Gives the columns ``row_N``, ``column_N`` and ``effect_N``, the weightiest first."""

    pipeline: Pipeline

    def of_numbers(self, vectors: Any) -> dict[str, Any]:
        return self._explain(vectors, lambda given, rows: self.pipeline.head_prediction(given))

    def of_labels(self, vectors: Any, codes: Ints) -> dict[str, Any]:
        """Explain the probability of one class or tag for each row."""

        def answer(given: Any, rows: Ints) -> Floats:
            if self.pipeline.gallery.tags is None:
                return self.pipeline.predict(given)[1].of(codes[rows])
            return self.pipeline.predict_tags(given)[1][np.arange(len(rows)), codes[rows]]

        return self._explain(vectors, answer)

    def _explain(self, vectors: Any, answer: Answer) -> dict[str, Any]:
        ids = self.pipeline.gallery.ids[self._weightiest_rows(vectors)]
        found: dict[str, Any] = {f"row_{rank}": each for rank, each in enumerate(ids.T, 1)}
        features, effects = self._effects(vectors, answer)
        for rank, places in enumerate(np.argsort(-abs(effects), kind="stable").T[:_SHOWN], 1):
            feature, effect = (each[np.arange(len(places)), places] for each in (features, effects))
            names = np.where(effect == 0, None, self._names[feature])
            found[f"column_{rank}"] = pd.array(names, dtype="string")
            found[f"effect_{rank}"] = [float(f"{each:.4g}") for each in effect]
        return found

    def _weightiest_rows(self, vectors: Any) -> Ints:
        pipeline, predictor = self.pipeline, self.pipeline.predictor
        assert predictor is not None
        k, stored = min(_SHOWN, len(pipeline.gallery)), (self._stored, pipeline.gallery.targets)
        queries = head_input(pipeline.metric, vectors, predictor.reads)
        rows = predictor.implementation.weightiest_rows(predictor.estimator, *stored, queries, k)
        if rows is not None:
            return rows
        if predictor.reads == "vectors":
            return self._unlearned_index.search(queries, k)[1]
        return pipeline.index.search(apply(pipeline.metric, vectors), k)[1]

    def _effects(self, vectors: Any, answer: Answer) -> tuple[Ints, Floats]:
        """Return each row's features that may matter most, padded with -1, and their effects."""
        own = answer(vectors, np.arange(vectors.shape[0]))

        def effect(features: Ints, typical: Floats) -> Floats:
            changed, rows = self._replaced(vectors, features, typical)
            found = np.zeros(len(own))
            if len(rows):
                found[rows] = own[rows] - answer(changed[rows], rows)
            return found

        features, mean = self._features(vectors), self._typical.mean(axis=0)
        while features.shape[1] > _GROUPS:
            padding = [(0, 0), (0, -features.shape[1] % _GROUPS)]
            groups = np.pad(features, padding, constant_values=-1).reshape(len(own), -1, _GROUPS)
            sizes = abs(np.column_stack([effect(group.T, mean) for group in groups.T]))
            kept = np.argsort(-sizes, kind="stable")[:, None, :_KEPT_GROUPS]
            features = np.take_along_axis(groups, kept, 2).reshape(len(own), -1)
        effects = [[effect(f[:, None], each) for each in self._typical] for f in features.T]
        return features, np.mean(effects, axis=1).T

    def _features(self, vectors: Any) -> Ints:
        """List each row's features: all of them, or of a sparse row those that it has."""
        if not self.pipeline.encoder.is_sparse:
            return np.tile(np.arange(len(self._names)), (vectors.shape[0], 1))
        sizes = np.diff(vectors.indptr)
        features = np.full((len(sizes), max(_SHOWN, sizes.max())), -1)
        features[np.arange(features.shape[1]) < sizes[:, None]] = vectors.indices
        return features

    def _replaced(self, vectors: Any, features: Ints, typical: Floats) -> tuple[Any, Ints]:
        """Give some features of each row typical values, and find the rows that this changes."""
        rows = np.arange(len(features))
        if self.pipeline.encoder.is_sparse:
            owners, step = np.repeat(rows, np.diff(vectors.indptr)), vectors.shape[1] + 1
            is_dropped = np.isin(owners * step + vectors.indices, rows[:, None] * step + features)
            changed = vectors.copy()
            changed.data[is_dropped] = 0
            return changed, np.unique(owners[is_dropped])
        is_chosen = np.zeros((len(rows), len(self._names) + 1), bool)  # The last takes the padding.
        is_chosen[rows[:, None], features] = True
        changed = np.where(is_chosen[:, self._feature_of_column], typical, vectors)
        return changed, np.flatnonzero((changed != vectors).any(axis=1))

    @cached_property
    def _typical(self) -> Floats:
        """Vectors in which each feature has stored values at even quantiles. Sparse ones are 0."""
        if self.pipeline.encoder.is_sparse:
            return np.zeros((1, 1))
        stored = self.pipeline.gallery.vectors
        sample = stored[np.random.default_rng(0).permutation(len(stored))[:_SAMPLED_ROWS]]
        ranks = ((np.arange(_TYPICAL_VALUES) + 0.5) * len(sample) / _TYPICAL_VALUES).astype(int)
        typical = sample[ranks]
        for span in self.pipeline.encoder.spans().values():
            # This orders a number by its value, and a category by its column.
            keys = sample[:, span] @ np.arange(1, span.stop - span.start + 1)
            typical[:, span] = sample[keys.argsort(kind="stable")[ranks], span]
        return typical

    @cached_property
    def _names(self) -> Labels:
        encoder = self.pipeline.encoder
        sparse = [each.indices for each in encoder.blocks.values() if isinstance(each, Sparse)]
        return np.array([*map(str, sparse[0] if sparse else encoder.spans())], object)

    @cached_property
    def _feature_of_column(self) -> Ints:
        widths = [span.stop - span.start for span in self.pipeline.encoder.spans().values()]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def _stored(self) -> Any:
        assert self.pipeline.predictor is not None
        return self.pipeline.read_by(self.pipeline.predictor.reads)

    @cached_property
    def _unlearned_index(self) -> Index:
        return Index._over(self._stored)
