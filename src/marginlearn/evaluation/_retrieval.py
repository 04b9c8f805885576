"""Retrieval scores: how far up a query's ranking the references of its own class stand.

With R references in the query's class, R-precision is the share of hits in the top R, and
``MAP@R = (1/R) Σ_{i ≤ R} hit(i) · precision(i)``.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.checks import encode_classes
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_labels, checked_like, checked_numbers, column_names
from marginlearn._base.settings import check_integer, check_n_jobs
from marginlearn.compute._progress import progress
from marginlearn.compute._search import Neighbors, NeighborSearch
from marginlearn.compute._threads import start_workers


def retrieval_scores(
    Q: ArrayLike,
    q_labels: ArrayLike,
    R: ArrayLike | None = None,
    r_labels: ArrayLike | None = None,
    *,
    recall_at: Iterable[int] = (1, 5, 10),
    n_jobs: int | None = None,
) -> dict[str, float]:
    """Rank the references for each query by Euclidean distance, and average the scores.

    Rankings are exact, with ties in row order, and are made in blocks of bounded size.

    Parameters
    ----------
    Q, q_labels : arrays of shape (n_queries, n_features) and (n_queries,)
        The queries and their classes.
    R, r_labels : arrays of shape (n_references, n_features) and (n_references,), optional
        The references. Without them, each query is ranked against the other queries.
    recall_at : iterable of int, default=(1, 5, 10)
        The cut-offs k of ``recall_at_k``.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use.

    Returns
    -------
    dict
        ``precision_at_1``, ``r_precision``, ``map_at_r``, and for each cut-off ``recall_at_k``,
        the share of queries with a hit among their k nearest. ``n_queries`` counts the queries
        scored, and ``n_left_out`` those whose class has no reference. If none is scored, the
        scores are NaN.

    Examples
    --------
    >>> from marginlearn.evaluation import retrieval_scores
    >>> scores = retrieval_scores([[0], [1], [5], [7], [7.5]], ["a", "a", "b", "b", "c"])
    >>> scores["precision_at_1"], scores["n_left_out"]
    (0.75, 1)
    """
    cutoffs = list(recall_at)
    for cutoff in cutoffs:
        check_integer("recall_at", cutoff, 1)
    check_n_jobs(n_jobs)
    if (R is None) != (r_labels is None):
        raise InputError("R and r_labels go together; give both, or neither.")
    queries = checked_numbers(Q, "Q")
    labels = _one_a_row(q_labels, "q_labels", queries, "Q")
    references, reference_labels = queries, labels
    if R is not None and r_labels is not None:
        references = checked_like(R, "R", column_names(Q), "Q")
        reference_labels = _one_a_row(r_labels, "r_labels", references, "R")
        if references.shape[1] != queries.shape[1]:
            raise InputError(
                f"Q has {queries.shape[1]} columns and R has {references.shape[1]}; "
                "embed both with the same map."
            )
    # As objects, so that numbers on one side and text on the other are an error, not a miss.
    codes = encode_classes(np.concatenate([labels, reference_labels], dtype=object))[1]
    classes, reference_classes = codes[: len(labels)], codes[len(labels) :]

    gallery = None if R is None else (references, reference_classes)
    scores = scores_by_query(queries, classes, gallery, cutoffs, n_jobs)
    scores = scores[~np.isnan(scores[:, 0])]
    names = ["precision_at_1", "r_precision", "map_at_r", *(f"recall_at_{k}" for k in cutoffs)]
    means = scores.mean(axis=0).tolist() if len(scores) else [math.nan] * len(names)
    counts = {"n_queries": len(scores), "n_left_out": len(queries) - len(scores)}
    return dict(zip(names, means, strict=True)) | counts


def scores_by_query(
    queries: Floats,
    classes: Ints,
    gallery: tuple[Floats, Ints] | None,
    cutoffs: Sequence[int] = (),
    n_jobs: int | None = None,
) -> Floats:
    """Score each query: precision at 1, R-precision, MAP@R and the recalls, in columns.

    A query that is left out has NaN.
    """
    references, reference_classes = gallery or (queries, classes)
    n_selves = int(gallery is None)
    n_relevant = np.bincount(reference_classes, minlength=classes.max() + 1)[classes] - n_selves
    scored = np.flatnonzero(n_relevant * (classes >= 0))
    scores = np.full((len(queries), 3 + len(cutoffs)), np.nan)
    if not len(scored):
        return scores
    depths = np.clip(n_relevant[scored], max(cutoffs, default=1), len(references) - n_selves)
    with start_workers(n_jobs) as workers, progress("Ranking") as advance:

        def score(members: Ints, neighbors: Neighbors) -> None:
            rows = scored[members]
            hits = reference_classes[neighbors.rows] == classes[rows, None]
            scores[rows] = _score_rankings(hits, n_relevant[rows], cutoffs)
            advance("")

        search = NeighborSearch(references, workers, groups=np.arange(len(references)))
        search.map_nearest(score, queries[scored], depths, workers, scored if n_selves else None)
    return scores


def _score_rankings(hits: Bools, n_relevant: Ints, cutoffs: Sequence[int]) -> Floats:
    ranks = np.arange(1, hits.shape[1] + 1)
    counted = hits & (ranks <= n_relevant[:, None])
    precisions = counted.cumsum(axis=1) / ranks
    return np.column_stack(
        [
            hits[:, 0],
            counted.sum(axis=1) / n_relevant,
            np.einsum("ij,ij->i", precisions, counted) / n_relevant,
            *(hits[:, :cutoff].any(axis=1) for cutoff in cutoffs),
        ]
    )


def _one_a_row(given: ArrayLike, name: str, points: Floats, owner: str) -> Labels:
    if len(labels := checked_labels(given, name)) != len(points):
        raise InputError(
            f"{owner} has {len(points)} rows but {len(labels)} labels; give one label a row."
        )
    return labels
