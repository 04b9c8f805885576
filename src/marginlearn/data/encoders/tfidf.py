"""Encode texts as TF-IDF of character n-grams, hashed to a short vector. It needs no download.

Each n-gram is hashed to one column, with a sign. Unlike a vocabulary or its SVD, this keeps rare
names and words that training never saw, which are what identifies duplicates and new classes.
"""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.text import fold, with_plain_marks
from marginlearn.compute._threads import row_blocks

# Stored models depend on these.
_BUCKETS, _WIDTH, _LETTERS = 2**21, 1024, (3, 5)
_BLOCK_TEXTS = 10_000


@dataclass(frozen=True)
class Tfidf:
    """A hashed TF-IDF encoder. Its fields are stored in the model file."""

    name: ClassVar[str] = "tfidf"
    n_texts: int = 0
    buckets: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    n_having: Ints = field(default_factory=lambda: np.empty(0, np.int32))
    version: int = 2  # 1 drops the combining marks of every script

    def fit(self, texts: list[str]) -> Self:
        counts = sum(
            np.bincount(self._count(texts[block]).indices, minlength=_BUCKETS)
            for block in row_blocks(len(texts), _BLOCK_TEXTS)
        )
        buckets = np.flatnonzero(counts).astype(np.int32)
        n_having = np.take(counts, buckets).astype(np.int32)
        return replace(self, n_texts=len(texts), buckets=buckets, n_having=n_having)

    def transform(self, texts: list[str]) -> Floats:
        blocks = row_blocks(len(texts), _BLOCK_TEXTS)
        return np.concatenate([self._hashed_tfidf(self._count(texts[block])) for block in blocks])

    def _hashed_tfidf(self, counts: Any) -> Floats:
        from sklearn.preprocessing import normalize  # Reading a table should not wait for it.

        places = np.searchsorted(self.buckets, counts.indices).clip(max=len(self.buckets) - 1)
        n_having = np.where(self.buckets[places] == counts.indices, self.n_having[places], 0)
        weights = (1 + np.log(counts.data)) * (1 + np.log((1 + self.n_texts) / (1 + n_having)))
        turns, columns = np.divmod(counts.indices, _WIDTH)
        entries = np.where(turns % 2, -weights, weights), columns, counts.indptr
        hashed = sparse.csr_array(entries, shape=(counts.shape[0], _WIDTH)).toarray()
        return normalize(hashed).astype(np.float32)

    def _count(self, texts: list[str]) -> Any:
        from sklearn.feature_extraction.text import HashingVectorizer

        return HashingVectorizer(
            analyzer="char_wb",
            ngram_range=_LETTERS,
            n_features=_BUCKETS,
            strip_accents="unicode",
            preprocessor=fold if self.version > 1 else None,  # It replaces ``strip_accents``.
            alternate_sign=False,
            norm=None,
        ).transform([with_plain_marks(text) for text in texts])
