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
    classes: Labels  # sorted text; empty if the model did not learn from classes
    codes: Ints  # each item's position in ``classes``, or -1
    previews: dict[str, Labels]  # for the report
    numbers: Floats | None = None  # each item's, if the model predicts one

    @classmethod
    def of(
        cls,
        vectors: Floats,
        ids: Labels,
        labels: Labels | None,
        previews: dict[str, Labels],
        numbers: Floats | None = None,
    ) -> Self:
        if labels is None:
            return cls(vectors, ids, np.empty(0, object), np.full(len(ids), -1), previews, numbers)
        codes, classes = pd.factorize(labels, sort=True)
        return cls(vectors, ids, np.asarray(classes, dtype=object), codes, previews)

    @property
    def labels(self) -> Labels | None:
        return self.classes[self.codes] if len(self.classes) else None

    @property
    def targets(self) -> Any:
        """What a head learns to predict."""
        return self.codes if self.numbers is None else self.numbers

    @cached_property
    def class_sizes(self) -> Ints:
        return np.bincount(self.codes[self.codes >= 0])

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints) -> Self:
        previews = {kind: each[rows] for kind, each in self.previews.items()}
        labels = None if self.labels is None else self.labels[rows]
        numbers = None if self.numbers is None else self.numbers[rows]
        return self.of(self.vectors[rows], self.ids[rows], labels, previews, numbers)

    def joined(self, other: "Gallery") -> Self:
        previews = {k: np.append(each, other.previews[k]) for k, each in self.previews.items()}
        labels = None if self.labels is None else np.append(self.labels, other.labels)  # type: ignore[arg-type]
        vectors = (vstack if issparse(self.vectors) else np.concatenate)(
            [self.vectors, other.vectors]
        )
        numbers = None if self.numbers is None else np.append(self.numbers, other.targets)
        return self.of(vectors, join(self.ids, other.ids), labels, previews, numbers)


def join(first: Labels, second: Labels) -> Any:
    """Join two arrays. Values of two types all become text, as in one mixed column."""
    if first.dtype.kind == second.dtype.kind:
        return np.append(first, second)
    return np.append(as_text(first), as_text(second))
