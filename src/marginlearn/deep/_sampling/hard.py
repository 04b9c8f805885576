"""Offline mining: search the whole training set for hard positives and negatives."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_integer
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import start_workers
from marginlearn.deep._sampling.base import LabelSampler, subsample


class HardTripletSampler(LabelSampler):
    """A ``batch_sampler`` of hard triplets: an anchor, its positive, its negative, and so on.

    Call ``update`` with the embeddings of all rows before the first batch, and every few hundred
    steps. Anchors are uniform. The positive is the farthest of ``n_candidates`` random rows of
    the anchor's class, and the negative is one of its ``n_candidates`` nearest rows of other
    classes. Always taking the very hardest would train on little but mislabelled rows.

    Parameters
    ----------
    labels : array of shape (n_rows,)
        Each row's class, as a number or text.
    n_triplets : int, default=64
        In a batch. Fewer if there are fewer anchors.
    n_candidates : int, default=10
        More gives harder positives, and easier negatives.
    n_batches, random_state
        As in `ClassBalancedSampler`.
    """

    def __init__(
        self,
        labels: Any,
        n_triplets: int = 64,
        *,
        n_candidates: int = 10,
        n_batches: int | None = None,
        random_state: Any = None,
    ) -> None:
        check_integer("n_triplets", n_triplets, 1)
        check_integer("n_candidates", n_candidates, 1)
        super().__init__(labels, 3 * n_triplets, n_batches, random_state)
        self.n_triplets, self.n_candidates = n_triplets, n_candidates
        self._sizes, self._by_class = np.bincount(self._classes), np.concatenate(self._members)
        self._anchors = np.flatnonzero(self._sizes[self._classes] > 1)
        self._starts = self._sizes.cumsum() - self._sizes
        self._ranks = np.argsort(self._by_class) - self._starts[self._classes]
        self._points: Floats | None = None

    def update(self, embeddings: Any) -> None:
        """Find the hard negatives, from the embeddings of all rows in the order of ``labels``."""
        points, classes = self._checked(embeddings), self._classes
        depth = min(self.n_candidates, len(points) - self._sizes.max())
        with start_workers(None) as workers:
            search = NeighborSearch(points, workers, classes)
            self._impostors = search.nearest(points, depth, workers, classes).rows
        self._points = points.copy()

    def _draw(self, random: np.random.Generator) -> Ints:
        if self._points is None:
            raise InputError("There is nothing to mine yet; call update(embeddings) first.")
        anchors = subsample(self._anchors, self.n_triplets, random)
        classes, each = self._classes[anchors, None], np.arange(len(anchors))
        steps = random.integers(1, self._sizes[classes], (len(anchors), self.n_candidates))
        ranks = (self._ranks[anchors, None] + steps) % self._sizes[classes]
        positives = self._by_class[self._starts[classes] + ranks]
        D = np.square(self._points[positives] - self._points[anchors, None]).sum(axis=2)
        slots = random.integers(self._impostors.shape[1], size=len(anchors))
        return np.column_stack(
            [anchors, positives[each, D.argmax(axis=1)], self._impostors[anchors, slots]]
        ).ravel()
