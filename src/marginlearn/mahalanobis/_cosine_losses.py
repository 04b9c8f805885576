"""The adapter's losses on unit vectors. What is sampled is sampled once, so each is a function."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.special import expit

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._threads import Workers, even_blocks

MOST_ROWS = 24_000
_BLOCK_ROWS = 1024
_CHUNK_ROWS = 12
_COMPARISONS = 200_000


class Loss(Protocol):
    @property
    def rows(self) -> Ints:
        """The caller's rows that take part, in the order in which ``points`` holds them."""

    def value_and_gradient(
        self, points: Floats, temperature: float, workers: Workers
    ) -> tuple[float, Floats]: ...


@dataclass(frozen=True)
class ContrastiveLoss:
    """A contrastive loss in which each row takes a softmax over the others of its block.

    Supervised contrastive loss is the mean of ``−log share`` over its positives, and draws whole
    classes together. NCA's is ``−log`` of their sum. It is content with some near ones, and so
    does not draw the rows of other classes in too.
    """

    rows: Ints
    classes: Ints
    is_nca: bool

    def value_and_gradient(
        self, points: Floats, temperature: float, workers: Workers
    ) -> tuple[float, Floats]:
        gradient = np.empty_like(points)

        def within(block: slice) -> float:
            z, classes = points[block], self.classes[block]
            anchors, positives = np.nonzero(classes[:, None] == classes)
            anchors, positives = anchors[anchors != positives], positives[anchors != positives]
            counts = np.bincount(anchors, minlength=len(z))
            logits = z @ (z.T / temperature)
            np.fill_diagonal(logits, -np.inf)
            logits -= logits.max(axis=1, keepdims=True)
            pulls, attraction = 1 / counts[anchors], logits[anchors, positives].astype(np.float64)
            if self.is_nca:
                nearest = np.full(len(z), -np.inf)
                np.maximum.at(nearest, anchors, attraction)
                pulls = np.exp(attraction - nearest[anchors])
                sums = np.bincount(anchors, pulls)[anchors]
                pulls, attraction = pulls / sums, nearest[anchors] + np.log(sums)
            shares = np.exp(logits, out=logits)
            totals = shares.sum(axis=1)
            shares *= ((counts > 0) / totals)[:, None]
            shares[anchors, positives] -= pulls
            gradient[block] = (shares + shares.T) @ z / (temperature * len(points))
            return float(np.log(totals[counts > 0], dtype=np.float64).sum() - attraction @ pulls)

        values = workers.map(within, even_blocks(len(points), _BLOCK_ROWS))
        return sum(values) / len(points), gradient


@dataclass(frozen=True)
class RankingLoss:
    """The mean of ``log(1 + exp(cos(farther pair) − cos(closer pair)))``, over comparisons."""

    rows: Ints
    pairs: Ints
    closer: Ints  # positions in ``pairs``
    farther: Ints

    def value_and_gradient(
        self, points: Floats, temperature: float, workers: Workers
    ) -> tuple[float, Floats]:
        first, second = self.pairs.T
        cosines = np.einsum("ij,ij->i", points[first], points[second])
        excess = (cosines[self.farther] - cosines[self.closer]).astype(np.float64) / temperature
        slopes = expit(excess) / (temperature * len(excess))
        push, pull = (np.bincount(each, slopes, len(first)) for each in (self.farther, self.closer))
        links = sparse.csr_array(
            ((push - pull).astype(points.dtype), (first, second)), shape=(len(points),) * 2
        )
        return float(np.logaddexp(0, excess).mean()), (links + links.T) @ points


def of_classes(classes: Ints, is_nca: bool, random: np.random.RandomState) -> ContrastiveLoss:
    """Build the contrastive loss for rows with classes.

    Rows go to blocks with some others of their class, so that any number of classes will do.
    """
    rows = random.permutation(len(classes))
    rows = rows[np.argsort(classes[rows], kind="stable")]
    ranks = np.arange(len(rows)) - np.searchsorted(classes[rows], classes[rows])
    chunks = np.cumsum(ranks % _CHUNK_ROWS == 0) - 1
    rows = rows[np.argsort(random.permutation(chunks[-1] + 1)[chunks], kind="stable")][:MOST_ROWS]
    return ContrastiveLoss(rows, classes[rows], is_nca)


def of_pairs(pairs: Ints, grades: Floats, random: np.random.RandomState) -> RankingLoss:
    """Build the ranking loss for graded pairs. Each pair is compared with some of a lower grade."""
    if grades.min() == grades.max():
        raise TooLittleDataError("All pairs are equally similar; add pairs of another kind.")
    order = np.argsort(grades, kind="stable")
    n_lower = np.searchsorted(grades[order], grades[order])
    # At even steps through the sorted grades, the lowest and the highest are always among them.
    kept = np.unique(np.linspace(0, len(order) - 1, MOST_ROWS).round().astype(int))
    order, n_lower = order[kept], np.searchsorted(kept, n_lower[kept])
    count = min(_COMPARISONS, 100 * len(order))
    closer = random.choice(len(order), count, p=n_lower / n_lower.sum())
    return _ranking(pairs[order], closer, random.randint(n_lower[closer]))


def of_triplets(triplets: Ints, random: np.random.RandomState) -> RankingLoss:
    kept = random.permutation(triplets)[:MOST_ROWS]
    numbers = np.arange(len(kept))
    return _ranking(np.vstack([kept[:, [0, 1]], kept[:, [0, 2]]]), numbers, numbers + len(kept))


def _ranking(pairs: Ints, closer: Ints, farther: Ints) -> RankingLoss:
    rows, places = np.unique(pairs, return_inverse=True)
    return RankingLoss(rows, places.reshape(-1, 2), closer, farther)
