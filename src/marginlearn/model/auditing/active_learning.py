"""Order unlabelled rows so that every first few are a good batch to label.

A row is covered as far as it is similar to a labelled or a picked one. Each pick adds the most to
the sum over rows of uncertainty times coverage: greedy facility location. So picks are uncertain,
typical of other rows, and unlike each other.
"""

import heapq
from dataclasses import dataclass

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.model.auditing.neighbors import nearest

CANDIDATES = 4000  # Their similarities take 64 MB.
_LEAST_UNCERTAINTY = 1e-3  # so that rows that all seem certain are still varied


@dataclass(frozen=True)
class Picks:
    order: Ints  # of all rows
    scores: Floats  # for each row: its gain, as a share of the first pick's


def rank_for_labelling(
    points: Floats, uncertainty: Floats, labelled: Floats | None, seed: int
) -> Picks:
    """Pick among a sample that favours uncertain rows. The others follow, with a score of 0."""
    weights = uncertainty + _LEAST_UNCERTAINTY
    # A race of exponential times draws in proportion to the weights, without replacement.
    times = np.random.default_rng(seed).exponential(size=len(points)) / weights
    drawn = np.argsort(times, kind="stable")
    candidates, others = np.sort(drawn[:CANDIDATES]), drawn[CANDIDATES:]
    weights = weights[candidates]
    if len(others):  # Each stands for the rows that were not drawn.
        weights = weights / -np.expm1(-weights * times[others[0]])
    similarities, covered = _similarities(points[candidates], labelled)
    picks, gains = _greedy_cover(
        similarities, (weights / weights.max()).astype(np.float32), covered
    )
    scores = np.zeros(len(points))
    scores[candidates[picks]] = gains / (gains[0] or 1)
    return Picks(np.append(candidates[picks], others), scores)


def _similarities(points: Floats, labelled: Floats | None) -> tuple[Floats, Floats]:
    """Return a kernel between the points, and each one's largest value with a labelled row.

    It is Gaussian, and as wide as the points are spread.
    """
    centred = points - points.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(np.square(centred).sum(axis=1).mean()) or 1
    scaled = (centred / spread).astype(np.float32)
    norms, exponents = np.square(scaled).sum(axis=1), scaled @ scaled.T
    exponents *= 2
    exponents -= norms
    exponents -= norms[:, None]
    np.fill_diagonal(exponents, 0)
    covered = np.zeros(len(points), np.float32)
    if labelled is not None:
        covered[:] = np.exp(-np.square(nearest(labelled, 1, points).distances[:, 0] / spread))
    # Subnormal numbers would slow every sum.
    return np.exp(exponents.clip(-50, 0, out=exponents), out=exponents), covered


def _greedy_cover(similarities: Floats, weights: Floats, covered: Floats) -> tuple[Ints, Floats]:
    """Return all rows in the order of picking, and their gains.

    Gains only fall, so an old one is a bound, and only the top of the heap is measured again.
    """

    def gain(row: int) -> float:
        return float(weights @ np.maximum(similarities[row] - covered, 0))

    heap, picks, gains = [(-gain(row), row) for row in range(len(weights))], [], []
    heapq.heapify(heap)
    while heap:
        row = heapq.heappop(heap)[1]
        if (found := gain(row)) < -(heap[0][0] if heap else 0):
            heapq.heappush(heap, (-found, row))
        else:
            covered = np.maximum(covered, similarities[row])
            picks.append(row)
            gains.append(found)
    return np.array(picks), np.array(gains)
