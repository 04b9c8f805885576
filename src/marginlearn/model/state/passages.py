"""What a gallery stores of its documents, for searching them by passage and by word."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn.data import Encoder
from marginlearn.retrieval._index import HybridIndex
from marginlearn.retrieval._passages import passages_of
from marginlearn.retrieval._terms import TermCounts


@dataclass(frozen=True)
class Passages:
    """Each item has one or more. Where that one's vector is the item's, it is not stored twice."""

    sizes: Ints  # for each item
    terms: TermCounts
    has_vectors: Bools  # for each item
    vectors: Floats

    @classmethod
    def of(cls, encoder: Encoder, items: pd.DataFrame, codes: list[Labels]) -> Self:
        """Cut and encode documents. Their ``codes`` count as words of the first passage."""
        lists = [*map(passages_of, encoder.documents(items))]
        sizes = np.array([*map(len, lists)], np.intp)
        texts = np.array([passage for each in lists for passage in each], object)
        is_blank = np.array([not each[0] for each in lists], bool)
        has_vectors = (sizes > 1) | is_blank | (not encoder.reads_only_document)
        vectors = encoder.encode_documents(texts[np.repeat(has_vectors, sizes)].tolist(), True)
        for column in codes:
            texts[sizes.cumsum() - sizes] += " " + column
        return cls(sizes, TermCounts.of(texts.tolist()), has_vectors, vectors)

    def index(self, item_vectors: Floats) -> HybridIndex:
        vectors = self.vectors
        if not self.has_vectors.all():
            vectors = item_vectors[:, : vectors.shape[1]]
            if self.has_vectors.any():
                vectors = np.repeat(vectors, self.sizes, axis=0)
                vectors[np.repeat(self.has_vectors, self.sizes)] = self.vectors
        return HybridIndex(vectors, self.sizes, self.terms)

    def take(self, rows: Ints) -> Self:
        terms = self.terms.take(_ranges(self.sizes, rows))
        vectors = self.vectors[_ranges(self.sizes * self.has_vectors, rows)]
        return type(self)(self.sizes[rows], terms, self.has_vectors[rows], vectors)

    def joined(self, other: "Passages") -> Self:
        return type(self)(
            np.append(self.sizes, other.sizes),
            self.terms.joined(other.terms),
            np.append(self.has_vectors, other.has_vectors),
            np.concatenate([self.vectors, other.vectors]),
        )


def _ranges(sizes: Ints, rows: Ints) -> Ints:
    """List the places of some rows' entries, where each row has so many in turn."""
    taken = sizes[rows]
    return np.repeat(sizes.cumsum()[rows] - taken.cumsum(), taken) + np.arange(taken.sum())
