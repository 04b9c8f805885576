"""Magnet's cluster index, loss cache and neighbourhood sampling."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints, as_array, members_of
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_integer
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import start_workers
from marginlearn.deep._sampling.base import LabelSampler, subsample
from marginlearn.neighbors._clusters import cluster_each_class

# A cluster whose loss was zero when last seen still counts as having this share of the mean.
_LEAST_LOSS = 0.01


class MagnetSampler(LabelSampler):
    """A ``batch_sampler`` of neighbourhoods: a seed cluster, and the nearest of other classes.

    Call ``update`` with the embeddings of all rows before the first batch and every few hundred
    steps, and ``record`` after each step. A seed is drawn in proportion to the mean of its rows'
    recorded losses. A cluster without any counts as the worst, so that it gets visited.

    Parameters
    ----------
    labels : array of shape (n_rows,)
        Each row's class, as a number or text.
    n_clusters : int, default=4
        The paper's K, for each class. A class gets at most one for every two distinct rows.
    clusters_per_batch : int, default=16
        The paper's M. Fewer if other classes have fewer.
    per_cluster : int, default=8
        The paper's D. A smaller cluster gives all of its rows.
    n_batches, random_state
        As in `ClassBalancedSampler`.

    Attributes
    ----------
    clusters : ndarray of shape (n_rows,)
        Each row's cluster since the last ``update``. `MagnetLoss` takes those of a batch.
    """

    def __init__(
        self,
        labels: Any,
        n_clusters: int = 4,
        clusters_per_batch: int = 16,
        per_cluster: int = 8,
        *,
        n_batches: int | None = None,
        random_state: Any = None,
    ) -> None:
        check_integer("n_clusters", n_clusters, 1)
        check_integer("clusters_per_batch", clusters_per_batch, 2)
        check_integer("per_cluster", per_cluster, 2)
        super().__init__(labels, clusters_per_batch * per_cluster, n_batches, random_state)
        self.n_clusters, self.clusters_per_batch = n_clusters, clusters_per_batch
        self.per_cluster = per_cluster
        self.clusters: Ints = np.empty(0, np.intp)
        self._losses: Floats = np.full(len(self._classes), np.nan)
        self._seed = int(self._random.integers(2**31))

    def update(self, embeddings: Any) -> None:
        """Cluster the current embeddings of all rows, in the order of ``labels``."""
        points = self._checked(embeddings)
        found = cluster_each_class(points, self._classes, self.n_clusters, self._seed)
        self.clusters, self._rows = found.of_rows, members_of(found.of_rows)
        n_others = len(found.classes) - np.bincount(found.classes)
        depths = np.minimum(self.clusters_per_batch - 1, n_others[found.classes])
        self._neighbors: dict[int, Ints] = {}
        with start_workers(None) as workers:
            search = NeighborSearch(found.centres, workers, found.classes)
            for depth in np.unique(depths):
                seeds = np.flatnonzero(depths == depth)
                nearest = search.nearest(found.centres[seeds], depth, workers, found.classes[seeds])
                self._neighbors.update(zip(seeds.tolist(), nearest.rows, strict=True))
        self._counts, self._sums = np.zeros((2, len(found.classes)))
        self._tally(np.arange(len(points)), 1)

    def record(self, rows: Any, losses: Any) -> None:
        """Remember the losses of a batch's rows, such as ``MagnetLoss.row_losses``."""
        rows = np.asarray(as_array(rows))
        self._tally(rows, -1)
        self._losses[rows] = as_array(losses)
        self._tally(rows, 1)

    def _tally(self, rows: Ints, sign: int) -> None:
        known = rows[np.isfinite(self._losses[rows])]
        np.add.at(self._counts, self.clusters[known], sign)
        np.add.at(self._sums, self.clusters[known], sign * self._losses[known])

    def _draw(self, random: np.random.Generator) -> Ints:
        if not len(self.clusters):
            raise InputError("There are no clusters yet; call update(embeddings) first.")
        means = np.maximum(self._sums, 0) / np.maximum(self._counts, 1)
        means[self._counts == 0] = means.max()
        odds = np.maximum(means, _LEAST_LOSS * means.mean() or 1)
        seed = int(random.choice(len(odds), p=odds / odds.sum()))
        chosen = [seed, *self._neighbors[seed]]
        return np.concatenate([subsample(self._rows[k], self.per_cluster, random) for k in chosen])
