"""Score the items that were found for each query against graded answers."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints

CUTOFF = 10


def ranking_scores(found: Ints, grades: Any) -> dict[str, Floats]:
    """Return each query's scores. ``grades`` is a CSR matrix, with an answer in every row.

    A grade is its own gain, as in ``trec_eval``.
    """
    n_queries, sizes = len(found), np.diff(grades.indptr)
    gains = grades[np.arange(n_queries)[:, None], found].toarray()
    discounts, owners = 1 / np.log2(2 + np.arange(CUTOFF)), np.repeat(np.arange(n_queries), sizes)
    best = grades.data[np.lexsort([-grades.data, owners])]
    ranks = (np.arange(len(best)) - grades.indptr[owners]).clip(max=CUTOFF)
    ideal = np.bincount(owners, best * np.append(discounts, 0)[ranks])
    first, is_answer = gains[:, :CUTOFF], gains > 0
    return {
        "ndcg_at_10": first @ discounts[: first.shape[1]] / ideal,
        "mrr": is_answer.any(axis=1) / (1 + is_answer.argmax(axis=1)),
        "recall_at_10": np.count_nonzero(first, axis=1) / sizes,
    }
