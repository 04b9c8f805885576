"""The stored items, among which neighbours are found."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse, vstack

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.data import as_text
from marginlearn.model.state.passages import Passages
from marginlearn.model.state.tag_sets import TagSets
from marginlearn.neighbors._edited import EditedRows


@dataclass(frozen=True)
class Gallery:
    """Items as the encoder gave them, so that the baseline can be scored too."""

    held: Floats | EditedRows  # see `vectors`
    ids: Labels
    classes: Labels  # sorted text; empty if the model did not learn from classes
    codes: Ints  # each item's position in ``classes``, or -1
    previews: dict[str, Labels]  # for the report
    numbers: Floats | None = None  # each item's, if the model predicts one
    columns: dict[str, Labels] = field(default_factory=dict)  # texts, and others that are kept
    passages: Passages | None = None  # if the items are documents
    tags: TagSets | None = None

    @classmethod
    def of(
        cls,
        vectors: Floats | EditedRows,
        ids: Labels,
        labels: Labels | None,
        previews: dict[str, Labels],
        **others: Any,
    ) -> Self:
        """Number the classes. An item whose label is None has none."""
        codes, classes = np.full(len(ids), -1), np.empty(0, object)
        if labels is not None:
            codes, classes = pd.factorize(labels, sort=True)
        return cls(vectors, ids, np.asarray(classes, dtype=object), codes, previews, **others)

    @property
    def vectors(self) -> Floats:
        """A row for each item. After an edit of a large gallery, the first use copies them all."""
        return self.held.whole if isinstance(self.held, EditedRows) else self.held

    @property
    def labels(self) -> Labels | None:
        return self._labels if len(self.classes) else None

    @property
    def targets(self) -> Any:
        """What a head learns to predict."""
        if self.tags is not None:
            return self.tags.marks
        return self.codes if self.numbers is None else self.numbers

    @cached_property
    def class_sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0])

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints, vectors: EditedRows | None = None) -> Self:
        """Return these items. If their ``vectors`` are given, none is copied."""
        return self.of(
            vectors or self.vectors[rows],
            self.ids[rows],
            self._labels[rows],
            {kind: each[rows] for kind, each in self.previews.items()},
            numbers=None if self.numbers is None else self.numbers[rows],
            columns={name: each[rows] for name, each in self.columns.items()},
            passages=self.passages and self.passages.take(rows),
            tags=self.tags and self.tags.take(rows),
        )

    def joined(self, other: "Gallery", vectors: EditedRows | None = None) -> Self:
        stack = vstack if issparse(self.held) else np.concatenate
        return self.of(
            vectors or stack([self.vectors, other.vectors]),
            join(self.ids, other.ids),
            np.append(self._labels, other._labels),
            {kind: np.append(each, other.previews[kind]) for kind, each in self.previews.items()},
            numbers=None if self.numbers is None else np.append(self.numbers, other.targets),
            columns={name: join(each, other.columns[name]) for name, each in self.columns.items()},
            passages=self.passages and other.passages and self.passages.joined(other.passages),
            tags=self.tags and other.tags and self.tags.joined(other.tags),
        )

    @property
    def _labels(self) -> Labels:
        return np.append(self.classes, np.array([None]))[self.codes]


def join(first: Labels, second: Labels) -> Any:
    """Join two arrays. Values of two types all become text, as in one mixed column."""
    if not (len(first) and len(second)):
        return first if len(first) else second
    if first.dtype.kind == second.dtype.kind:
        return np.append(first, second)
    return np.append(as_text(first), as_text(second))
