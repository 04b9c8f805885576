"""The tags of some items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, vstack

from marginlearn._base.arrays import Floats, Ints, Labels


@dataclass(frozen=True)
class TagSets:
    names: Labels  # sorted text
    marks: Any  # a CSR matrix of booleans, with a row for each item and a column for each name

    @classmethod
    def of(cls, rows: Sequence[Labels]) -> Self:
        columns, names = pd.factorize(np.concatenate([*rows, np.empty(0, object)]), sort=True)
        places = np.repeat(np.arange(len(rows)), [*map(len, rows)]), columns
        marks = csr_array((np.ones(len(columns), bool), places), (len(rows), len(names)))
        return cls(np.asarray(names, object), marks)

    @property
    def sizes(self) -> Ints:
        """How many items have each tag."""
        return np.bincount(self.marks.indices, minlength=len(self.names))

    def as_text(self) -> Labels:
        """Write each item's tags in one cell."""
        rows = np.split(self.names[self.marks.indices], self.marks.indptr[1:])[:-1]
        return np.array([*map(";".join, rows)], object)

    def chance_of_all_right(self, chances: Floats) -> Floats:
        """Return each item's chance that no tag is wrong or missing, from those of all names."""
        return np.where(self.marks.toarray(), chances, 1 - chances).prod(axis=1)

    def take(self, rows: Ints) -> Self:
        """Return these items, and keep all the names, so that the columns stay in place."""
        return type(self)(self.names, self.marks[rows])

    def among(self, names: Labels) -> Self:
        """Return the tags under other sorted names, without those that are not among them."""
        own, places = np.arange(len(self.names)), pd.Index(names).get_indexer(self.names)
        entries = (
            np.ones(np.count_nonzero(places >= 0), bool),
            (own[places >= 0], places[places >= 0]),
        )
        marks = self.marks @ csr_array(entries, (len(own), len(names)))
        return type(self)(names, marks.sorted_indices())

    def joined(self, other: "TagSets") -> Self:
        names = np.union1d(self.names, other.names)
        return type(self)(names, vstack([each.among(names).marks for each in (self, other)], "csr"))
