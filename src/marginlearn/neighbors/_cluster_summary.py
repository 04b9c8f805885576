"""Describe each cluster by its size, its most typical item and, for texts, its telling words."""

import re
import unicodedata
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import CountVectorizer

from marginlearn._base.arrays import Floats, Ints, Labels, power_of_two_scale
from marginlearn.compute._threads import row_blocks

_WORDS = 5
_READ_LETTERS, _SHOWN_LETTERS = 5000, 200
# Chinese and Japanese have no spaces, so each two adjacent characters count as a word.
_UNSPACED = re.compile(r"([\u3040-\u30ff\u3400-\u9fff]+)")


class Records(list[dict[str, Any]]):
    """A list for a frame's ``attrs``, which pandas would otherwise copy in every operation."""

    def __deepcopy__(self, memo: Any) -> Self:
        return self


def summarise(points: Floats, clusters: Ints, ids: Labels, texts: list[str]) -> Records:
    """Return a record of plain values for each cluster. ``texts`` may be empty."""
    sizes, typical = np.bincount(clusters), nearest_to_means(points, clusters)
    columns = {"cluster": range(len(sizes)), "size": sizes.tolist()}
    columns["typical"] = ids[typical].tolist()
    if texts:
        shown = (texts[row] for row in typical)
        columns["text"] = [t[:_SHOWN_LETTERS] + "…" * (len(t) > _SHOWN_LETTERS) for t in shown]
        columns["words"] = telling_words(texts, clusters)
    rows = zip(*columns.values(), strict=True)
    return Records(dict(zip(columns, row, strict=True)) for row in rows)


def nearest_to_means(points: Floats, clusters: Ints) -> Ints:
    """Return the row that is nearest to each cluster's mean."""
    sizes = np.bincount(clusters)
    means = csr_array((1 / sizes[clusters], (clusters, np.arange(len(points))))) @ points
    scale, squares = power_of_two_scale(max(points.max(), -points.min())), np.empty(len(points))
    for block in row_blocks(len(points), 1 + 2**20 // points.shape[1]):
        squares[block] = np.square((points[block] - means[clusters[block]]) * scale).sum(axis=1)
    return np.lexsort((squares, clusters))[sizes.cumsum() - sizes]


def telling_words(texts: list[str], clusters: Ints) -> list[list[str]]:
    """Return the words that are common in each cluster's texts and rare in the others.

    If a share ``p`` of its texts has a word, and a share ``q`` of the rest, the word scores
    ``p log(p/q)``, its term of the Kullback-Leibler divergence. That needs no list of stop words.
    """
    sizes, spaced = np.bincount(clusters), _spaced(texts)
    if not any(map(_words, spaced)):
        return [[] for _ in sizes]
    counter = CountVectorizer(analyzer=_words, binary=True, dtype=np.float64)
    members = csr_array((np.ones(len(texts)), (clusters, np.arange(len(texts)))))
    counts = csr_array(members @ counter.fit_transform(spaced))
    owners = np.repeat(np.arange(len(sizes)), np.diff(counts.indptr))
    own = counts.data / sizes[owners]
    elsewhere = counts.sum(axis=0)[counts.indices] - counts.data
    scores = own * np.log(own * (len(texts) - sizes[owners] + 2) / (elsewhere + 1))
    order, names = np.lexsort((counts.indices, -scores, owners)), counter.get_feature_names_out()
    best = (order[start:stop][:_WORDS] for start, stop in pairwise(counts.indptr))
    return [names[counts.indices[each[scores[each] > 0]]].tolist() for each in best]


def _spaced(texts: list[str]) -> list[str]:
    """Put spaces for all but letters, digits and marks, at which ``\\w`` would break Hindi."""
    folded = [unicodedata.normalize("NFKC", text[:_READ_LETTERS]).lower() for text in texts]
    signs = {c for c in set().union(*folded) if unicodedata.category(c)[0] not in "LMN"}
    table = str.maketrans(dict.fromkeys(signs, " ") | dict.fromkeys("'\u2019", "'"))
    return [text.translate(table) for text in folded]


def _words(spaced: str) -> list[str]:
    parts = _UNSPACED.split(spaced)
    words = [word.strip("'") for part in parts[::2] for word in part.split()]
    pairs = [first + second for part in parts[1::2] for first, second in pairwise(part)]
    return [word for word in words if len(word) > 1] + pairs
