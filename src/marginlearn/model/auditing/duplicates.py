"""Group exact and near duplicates.

Two rows are near duplicates if they are far closer than neighbours usually are there. How much
closer depends on the data's intrinsic dimension m: among rows that fall at random, the nearest is
within a share t of the distance to the k-th with a chance of about k t^m.

A slip of one letter can move a text's embedding far, so neighbouring texts are also near duplicates
if they share most of their character shingles.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import coo_array, issparse
from scipy.sparse.csgraph import connected_components

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.text import fold
from marginlearn.model._spaces import dense
from marginlearn.model.auditing.copies import distinct_rows, pair_distances
from marginlearn.model.auditing.neighbors import nearest

_NEIGHBORS = 10
_CHANCE = 1e-3  # that a row has a near duplicate by accident
_LARGEST_SHARE = 0.4
# The usual distance at a row stays within this factor of the median. In a large group it would
# otherwise be that between the copies, and far from the data any two rows would seem close.
_LOCAL_RANGE = 2
_SHINGLE, _LEAST_COSINE = 4, 0.85


@dataclass(frozen=True)
class Duplicates:
    scores: Floats  # 1 for an exact copy, 0.5 or more for a near one
    kept: Ints  # the first row of each row's group, which may be itself


def find_duplicates(vectors: Any, texts: Labels | None = None) -> Duplicates:
    """Group the rows. Exact copies are found by hashing, and then count as one row."""
    firsts, places = distinct_rows(vectors)
    distinct = vectors if len(firsts) == len(places) else vectors[firsts]
    scores, kept = _near_duplicates(distinct, None if texts is None else _shingles(texts[firsts]))
    is_copy = firsts[places] != np.arange(len(places))
    return Duplicates(np.where(is_copy, 1.0, scores[places]), firsts[kept][places])


def _near_duplicates(vectors: Any, shingles: Any) -> tuple[Floats, Ints]:
    """Return the scores of distinct rows, and the first row of each one's group."""
    rows, scores = np.arange(vectors.shape[0]), np.zeros(vectors.shape[0])
    if len(rows) < 2:
        return scores, rows
    distances, others = _neighbors(vectors)
    radii, kept, searched = _radii(distances), rows, rows
    while True:
        own, others = np.broadcast_arrays(searched[:, None], searched[others])
        ratios = distances / np.minimum(radii[own], radii[others])
        if shingles is not None:
            apart = pair_distances(shingles, own.ravel(), others.ravel()).reshape(own.shape)
            ratios = np.minimum(ratios, apart / np.sqrt(2 - 2 * _LEAST_COSINE))
        # Of each pair, the later row is the duplicate.
        np.maximum.at(scores, np.maximum(own, others), 1 / (1 + ratios))
        before, kept = kept, _merged(kept, own[ratios <= 1], others[ratios <= 1])
        # In a large group, a row's neighbours may all be in one part of it.
        searched = np.flatnonzero(np.bincount(kept) > _NEIGHBORS)
        if len(searched) < 2 or np.array_equal(before, kept):
            return np.where(kept == rows, scores, np.maximum(scores, 0.5)), kept
        distances, others = _neighbors(vectors[searched])


def _shingles(texts: Labels) -> Any:
    """Return each text's set of shingles as a sparse unit vector."""
    from sklearn.feature_extraction.text import HashingVectorizer  # Few audits need it.

    # The padding gives every text a shingle.
    padded = (f"\0\0{fold(text)}\0\0" for text in texts)
    sizes = _SHINGLE, _SHINGLE
    return HashingVectorizer(
        analyzer="char", ngram_range=sizes, binary=True, dtype=np.float32
    ).transform(padded)


def _neighbors(vectors: Any) -> tuple[Floats, Ints]:
    distances, others = nearest(dense(vectors), _NEIGHBORS)
    if issparse(vectors):
        own = np.repeat(np.arange(len(others)), others.shape[1])
        distances = pair_distances(vectors, own, others.ravel()).reshape(others.shape)
    return distances, others


def _radii(distances: Floats) -> Floats:
    """Return the distance from each row within which another is its near duplicate."""
    distances = np.sort(distances).clip(np.finfo(float).tiny)
    k, usual = distances.shape[1], distances[:, -1]
    # The nearer half of the neighbours may be duplicates, so the dimension is told from the rest.
    half = (k + 1) // 2
    growth = np.median(np.log(usual) - np.log(distances[:, half - 1]))
    inverse_dimension = growth / np.log(k / half) if k > half else 1.0
    share = min(_LARGEST_SHARE, (_CHANCE / k) ** inverse_dimension)
    median = np.median(usual)
    radii = share * usual.clip(median / _LOCAL_RANGE, median * _LOCAL_RANGE)
    return radii.clip(np.finfo(float).tiny)


def _merged(kept: Ints, first: Ints, second: Ints) -> Ints:
    """Join the groups of these pairs of rows, and return each row's group's first."""
    edges = np.ones(len(first), bool), (kept[first], kept[second])
    groups = connected_components(coo_array(edges, (len(kept),) * 2), directed=False)[1][kept]
    _, firsts, places = np.unique(groups, return_index=True, return_inverse=True)
    return firsts[places]
