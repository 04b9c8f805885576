"""The stored items, among which neighbours are found."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse, vstack

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.data import as_text


@dataclass(frozen=True)
class Gallery:
    """Items as the encoder gave them, so that the baseline can be scored too."""

    vectors: Floats
    ids: Labels
    classes: Labels  # sorted text; empty if the model learned from pairs or triplets
    codes: Ints  # each item's position in ``classes``, or -1
    previews: dict[str, Labels]  # for the report

    @classmethod
    def of(
        cls, vectors: Floats, ids: Labels, labels: Labels | None, previews: dict[str, Labels]
    ) -> Self:
        if labels is None:
            return cls(vectors, ids, np.empty(0, object), np.full(len(ids), -1), previews)
        codes, classes = pd.factorize(labels, sort=True)
        return cls(vectors, ids, np.asarray(classes, dtype=object), codes, previews)

    @property
    def labels(self) -> Labels | None:
        return self.classes[self.codes] if len(self.classes) else None

    @cached_property
    def class_sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0])

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints) -> Self:
        previews = {kind: each[rows] for kind, each in self.previews.items()}
        labels = None if self.labels is None else self.labels[rows]
        return self.of(self.vectors[rows], self.ids[rows], labels, previews)

    def joined(self, other: "Gallery") -> Self:
        previews = {k: np.append(each, other.previews[k]) for k, each in self.previews.items()}
        labels = None if self.labels is None else np.append(self.labels, other.labels)  # type: ignore[arg-type]
        vectors = (vstack if issparse(self.vectors) else np.concatenate)(
            [self.vectors, other.vectors]
        )
        return self.of(vectors, join(self.ids, other.ids), labels, previews)


def join(first: Labels, second: Labels) -> Any:
    """Join two arrays. Values of two types all become text, as in one mixed column."""
    if first.dtype.kind == second.dtype.kind:
        return np.append(first, second)
    return np.append(as_text(first), as_text(second))
