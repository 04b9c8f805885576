"""Learn from the items that answered each query: a linear map of queries, and the words' weight.

Only queries are mapped, so the stored items stay as they are. The map minimises, over the queries::

    Σ cross-entropy of an answer among the negatives + query_penalty · ‖W‖²

Negatives are the answers of the other queries in a batch, and those nearest to the query. They are
never its own other answers. Nor are they items that nobody clicked, which the map would otherwise
learn to push down.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import scipy
from sklearn.base import BaseEstimator

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError
from marginlearn._base.settings import check_integer, check_number, check_positive
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import Workers, even_blocks, start_workers
from marginlearn.mahalanobis._lbfgs import minimise
from marginlearn.retrieval._index import HybridIndex, Queries

MOST_QUERIES = 10_000
_BATCH, _MINED, _MOST_ANSWERS = 256, 4, 16
_WEIGHED_QUERIES, _WEIGHED_NEGATIVES = 1000, 30
_SHARPNESS = 14.0  # of the softmax, on similarities in units of the passages' variance
_WEIGHT_PRIOR = 20.0  # holds the logarithm of the words' weight near the usual one
_TOLERANCE = 1e-3


class QueryAdapter(BaseEstimator):
    """`Model`'s method "query-adapter". A ``word_weight`` that is given is not learned."""

    def __init__(
        self,
        query_penalty: float = 10.0,
        *,
        word_weight: float | None = None,
        max_iter: int = 15,
        random_state: int | None = None,
    ) -> None:
        self.query_penalty = query_penalty
        self.word_weight = word_weight
        self.max_iter = max_iter
        self.random_state = random_state

    def fit_relevance(self, index: HybridIndex, queries: Queries, grades: Any) -> Self:
        """Learn from ``grades``, a CSR matrix with a row for each query and a column an item."""
        check_positive("query_penalty", self.query_penalty)
        check_integer("max_iter", self.max_iter, 1)
        if self.word_weight is not None:
            check_number("word_weight", self.word_weight, 0, 1e6)
        if len(queries) < 2:
            raise TooLittleDataError("One query is too few to learn from; give more.")
        is_clicked = np.bincount(grades.indices, minlength=len(index)) > 0
        drawn = np.random.default_rng(self.random_state).permutation(len(queries))[:MOST_QUERIES]
        queries, grades = queries.take(drawn), grades[drawn]
        self.mean_, weight = queries.vectors.mean(axis=0), self.word_weight
        with start_workers(None) as workers, progress("Query adapter") as advance:
            if weight is None:
                weight = queries.word_weight and _word_weight(index, queries, grades)
            self.word_weight_, queries = weight, replace(queries, word_weight=weight)
            mined = index.search(queries, _MINED + 1, is_clicked).passages
            batches = workers.map(
                lambda rows: _Batch.of(index, queries.take(rows), grades[rows], mined[rows]),
                even_blocks(len(queries), _BATCH),
            )
            identity = np.eye(len(self.mean_), dtype=np.float32)
            loss = _MapLoss(index, batches, self.mean_, self.query_penalty, workers)
            solution = minimise(
                lambda L: loss(L - identity), identity, self.max_iter, _TOLERANCE, advance
            )
        self.components_, self._losses = solution.L, np.array(solution.losses)
        return self

    def transform(self, X: Floats) -> Floats:
        return X

    def transform_queries(self, X: Floats) -> Floats:
        return (X - self.mean_) @ self.components_ + self.mean_

    def adapt(self, queries: Queries) -> Queries:
        vectors = self.transform_queries(queries.vectors)
        return replace(queries, vectors=vectors, word_weight=self.word_weight_)


@dataclass(frozen=True)
class _Batch:
    """Queries beside passages. Each *pair* is a query, and its answer's nearest passage."""

    vectors: Floats  # of the queries
    passages: Ints
    by_vectors: Floats
    by_words: Floats
    word_weight: float
    is_answer: Any
    pairs: tuple[Ints, Ints]
    shares: Floats  # of each pair in its query's loss

    @classmethod
    def of(cls, index: HybridIndex, queries: Queries, grades: Any, negatives: Ints) -> Self:
        owners, answers, shares = _best_answers(grades)
        nearest = np.empty(len(answers), np.intp)
        for item in np.unique(answers):
            pairs = np.flatnonzero(answers == item)
            nearest[pairs] = first = index.starts[item]
            if len(own := np.arange(first, index.starts[item + 1])) > 1:
                by_vectors, by_words = index.similarities(queries.take(owners[pairs]), own)
                nearest[pairs] += (by_vectors + queries.word_weight * by_words).argmax(axis=1)
        passages = np.union1d(nearest, negatives)
        by_vectors, by_words = (
            each.astype(np.float32) for each in index.similarities(queries, passages)
        )
        return cls(
            queries.vectors,
            passages,
            by_vectors,
            by_words,
            queries.word_weight,
            grades[:, index.owners[passages]].toarray() > 0,
            (owners, passages.searchsorted(nearest)),
            shares,
        )

    def cross_entropy(self, logits: Floats) -> tuple[float, Floats]:
        """Return the loss of each answer against the negatives alone, and its gradient."""
        owners, top = self.pairs[0], logits.max(axis=1, keepdims=True)
        weights = np.where(self.is_answer, 0, np.exp(logits - top))
        totals = weights.sum(axis=1, dtype=np.float64).clip(1e-30)
        margins = np.log(totals[owners]) + top[owners, 0] - logits[self.pairs]
        losses = np.logaddexp(0, margins)
        pulls = self.shares * np.exp(margins - losses)
        weights *= (np.bincount(owners, pulls, len(logits)) / totals)[:, None]
        weights[self.pairs] = -pulls
        return float(self.shares @ losses), weights


class _MapLoss:
    def __init__(
        self,
        index: HybridIndex,
        batches: list[_Batch],
        mean: Floats,
        penalty: float,
        workers: Workers,
    ) -> None:
        def scaled(vectors: Floats) -> Floats:
            return ((vectors - mean) * np.sqrt(_SHARPNESS / index.variance)).astype(np.float32)

        self._penalty, self._workers = penalty, workers
        self._parts = [
            (
                batch,
                scaled(batch.vectors),
                scaled(index.vectors[batch.passages]),
                _SHARPNESS * (batch.by_vectors + batch.word_weight * batch.by_words),
            )
            for batch in batches
        ]

    def __call__(self, W: Floats) -> tuple[float, Floats]:
        """Return the loss and its gradient, where a query moves by ``(query − mean) @ W``."""

        def of_batch(part: tuple[_Batch, Floats, Floats, Floats]) -> tuple[float, Floats]:
            batch, queries, passages, logits = part
            loss, gradient = batch.cross_entropy(logits + queries @ W @ passages.T)
            return loss, queries.T @ (gradient @ passages)

        losses, gradients = zip(*self._workers.map(of_batch, self._parts), strict=True)
        penalty = self._penalty * float(np.vdot(W, W))
        return sum(losses) + penalty, sum(gradients, start=2 * self._penalty * W)


def _word_weight(index: HybridIndex, queries: Queries, grades: Any) -> float:
    """Fit the weight, and the softmax's sharpness, against the nearest of all the items."""
    queries, usual = queries.take(slice(_WEIGHED_QUERIES)), queries.word_weight
    mined = index.search(queries, _WEIGHED_NEGATIVES).passages
    batches = [
        _Batch.of(index, queries.take(rows), grades[rows], mined[rows])
        for rows in even_blocks(len(queries), _BATCH // 8)
    ]

    def objective(logs: Floats) -> tuple[float, Floats]:
        sharpness, weight = (np.exp(logs) * [_SHARPNESS, usual]).tolist()
        total, slopes = logs**2 @ [1, _WEIGHT_PRIOR], 2 * logs * [1, _WEIGHT_PRIOR]
        for batch in batches:
            words = sharpness * weight * batch.by_words
            loss, gradient = batch.cross_entropy(logits := sharpness * batch.by_vectors + words)
            total += loss
            slopes += [np.vdot(gradient, logits), np.vdot(gradient, words)]
        return float(total), slopes

    found = scipy.optimize.minimize(
        objective, np.zeros(2), jac=True, bounds=[(-2, 2)] * 2, tol=1e-5
    )
    return float(usual * np.exp(found.x[1]))


def _best_answers(grades: Any) -> tuple[Ints, Ints, Floats]:
    """Return queries, their best few answers, and each one's share of its query's grades."""
    owners = np.repeat(np.arange(grades.shape[0]), np.diff(grades.indptr))
    # Of equal grades, each query keeps others.
    order = np.lexsort([np.random.default_rng(0).random(len(owners)), -grades.data, owners])
    kept = order[np.arange(len(order)) - grades.indptr[owners] < _MOST_ANSWERS]
    owners, values = owners[kept], grades.data[kept]
    return owners, grades.indices[kept], values / np.bincount(owners, values)[owners]
