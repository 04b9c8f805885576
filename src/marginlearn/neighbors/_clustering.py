"""Cluster points into a given number of clusters, or choose that number.

1. Equal points become one, with a weight. Of very many, a sample stands for all.
2. `_smoothing` takes out their noise.
3. Ward's method finds the clusters.
4. Each point moves to the likeliest cluster, as in k-means but with regard to the clusters' sizes.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from marginlearn._base.arrays import Floats, Ints, power_of_two_scale
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import Workers, row_blocks, start_workers
from marginlearn.neighbors._cluster_count import best_count
from marginlearn.neighbors._linkage import after_merges, in_order
from marginlearn.neighbors._smoothing import Smoothing, signal_axes
from marginlearn.neighbors._ward import ward_merges

_SAMPLED, _SAMPLED_PER_CLUSTER = 10_000, 4
_MOST_NEIGHBORS = 25
_FEWEST_AXES = 4
_MOST_MOVES = 30
_FEW_DISTINCT = 20
_BLOCK_VALUES = 2**22


def find_clusters(points: Floats, n_clusters: int | None = None, *, smooth: bool = True) -> Ints:
    """Return each point's cluster, numbered from 0 as they first occur.

    Without ``n_clusters`` it chooses how many. Without ``smooth`` they are Ward's own clusters.
    Equal points share a cluster, so there are no more clusters than distinct points.
    """
    keys = np.fromiter((hash((row + 0.0).tobytes()) for row in points), np.int64, len(points))
    copies = pd.factorize(keys)[0]
    firsts, counts = np.unique(copies, return_index=True, return_counts=True)[1:]
    if n_clusters is None and len(firsts) <= np.clip(np.sqrt(len(points)), 2, _FEW_DISTINCT):
        return copies  # So few distinct points are the clusters themselves.
    if n_clusters is not None and n_clusters >= len(firsts):
        return copies
    with start_workers(None) as workers:
        size = max(_SAMPLED, _SAMPLED_PER_CLUSTER * (n_clusters or 0))
        sample = _Sample.draw(points, firsts, counts, size, workers)
        count = n_clusters or _choose_count(sample, smooth, workers)
        clusters = np.empty(len(points), np.intp)
        _fill(clusters, sample, count, smooth, workers)
    return in_order(clusters[firsts][copies])


@dataclass(frozen=True)
class _Sample:
    """The rows that are clustered, each weighing as many as it stands for, and those left out."""

    points: Floats  # all of them
    rows: Ints
    weights: Floats
    others: Ints
    centre: Floats
    scale: float

    @classmethod
    def draw(cls, points: Floats, rows: Ints, counts: Ints, size: int, workers: Workers) -> Self:
        """Draw at random, but keep for sure the rows that a random draw would stand for worst."""
        weights, others = counts.astype(np.float64), rows[:0]
        if len(rows) > size:
            order, n_sure = np.random.default_rng(0).permutation(len(rows)), size // 10
            search = NeighborSearch(points[rows[order[: _SAMPLED // 10]]], workers)
            gaps = np.concatenate(
                [
                    search.nearest(points[each], 1, workers).distances
                    for each in _blocks(points, rows)
                ]
            )
            sure = np.argsort(-gaps[:, 0] * np.sqrt(counts), kind="stable")[:n_sure]
            drawn, left = np.split(order[~np.isin(order, sure)], [size - n_sure])
            weights[drawn] *= 1 + weights[left].sum() / weights[drawn].sum()
            kept = np.sort(np.append(sure, drawn))
            rows, weights, others = rows[kept], weights[kept], rows[np.sort(left)]
        own = points[rows].astype(np.float64, copy=False)
        centre = own.mean(axis=0)
        return cls(points, rows, weights, others, centre, power_of_two_scale(np.ptp(own, 0).max()))

    def centred(self, rows: Ints, axes: Floats | None = None) -> Floats:
        centred = (self.points[rows] - self.centre) * self.scale
        return centred if axes is None else centred @ axes

    def smoothing(self, n_clusters: int, workers: Workers) -> tuple[Floats | None, Smoothing]:
        """Smooth over at most half the rows of an average cluster."""
        axes = signal_axes(self.centred(self.rows), max(n_clusters, _FEWEST_AXES))
        n_neighbors = min(_MOST_NEIGHBORS, len(self.rows) // n_clusters // 2)
        return axes, Smoothing.fit(self.centred(self.rows, axes), n_neighbors, workers)


@dataclass(frozen=True)
class _Mixture:
    """Round Gaussian clusters of one width, each as likely as it is large."""

    centres: Floats
    offsets: Floats

    @classmethod
    def fit(cls, points: Floats, weights: Floats, clusters: Ints, by_size: bool = True) -> Self:
        sizes = np.bincount(clusters, weights)
        centres = csr_array((weights / sizes[clusters], (clusters, range(len(points))))) @ points
        variance = weights @ np.square(points - centres[clusters]).mean(axis=1) / sizes.sum()
        return cls(centres, np.square(centres).sum(axis=1) - by_size * 2 * variance * np.log(sizes))

    def likeliest(self, points: Floats, workers: Workers) -> Ints:
        def assign(block: slice) -> Ints:
            return (self.offsets - 2 * points[block] @ self.centres.T).argmin(axis=1)

        return np.concatenate(workers.map(assign, row_blocks(len(points), 512)))


def _choose_count(sample: _Sample, smooth: bool, workers: Workers) -> int:
    if smooth:
        smoothing = sample.smoothing(int(np.sqrt(len(sample.rows))), workers)[1]
        points, merged = smoothing.points, smoothing.smoothed
    else:
        points = merged = sample.centred(sample.rows)
    return best_count(points, ward_merges(merged, sample.weights, workers), workers)


def _fill(clusters: Ints, sample: _Sample, count: int, smooth: bool, workers: Workers) -> None:
    """Cluster the sample, and then put each other row in its likeliest cluster."""
    axes, smoothing = sample.smoothing(count, workers) if smooth else (None, None)
    points = smoothing.smoothed if smoothing else sample.centred(sample.rows)
    found = after_merges(ward_merges(points, sample.weights, workers), count)
    mixture = _Mixture.fit(points, sample.weights, found, smooth)
    for _ in range(_MOST_MOVES if smooth else 0):
        moved = mixture.likeliest(points, workers)
        if np.array_equal(moved, found) or len(np.unique(moved)) < count:
            break
        found, mixture = moved, _Mixture.fit(points, sample.weights, moved)
    clusters[sample.rows] = found
    for rows in _blocks(sample.points, sample.others):
        others = sample.centred(rows, axes)
        others = smoothing.place(others, workers) if smoothing else others
        clusters[rows] = mixture.likeliest(others, workers)


def _blocks(points: Floats, rows: Ints) -> list[Ints]:
    size = 1 + _BLOCK_VALUES // max(points.shape[1], 4 * _MOST_NEIGHBORS)
    return [rows[block] for block in row_blocks(len(rows), size)]
