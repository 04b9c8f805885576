"""Ward's clustering of weighted points, in memory that grows with the points and not their pairs.

Merging clusters of weights ``a`` and ``b`` adds ``ab/(a + b) · ‖μ_a − μ_b‖²`` to the sum of
squares. A merge never brings a cluster closer to a third, so all the pairs that are each other's
nearest can merge at once, and only clusters that lost their nearest have to look again.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import Workers, row_blocks

_BLOCK_ROWS = 128


def ward_merges(points: Floats, weights: Floats, workers: Workers) -> Ints:
    """Return the merges, cheapest first, each as one point of either cluster.

    The points are centred and of moderate size, for distances come from their products.
    """
    centres, weights, names = points.copy(), weights.astype(np.float64), np.arange(len(points))
    nearest, costs = np.full(len(points), -1), np.zeros(len(points))
    heights = np.zeros(len(points))  # of each cluster's last merge
    merges, merge_heights = [np.empty((0, 2), np.intp)], [np.empty(0)]
    while len(names) > 1:
        lost = np.flatnonzero(nearest < 0)
        nearest[lost], costs[lost] = _cheapest(centres, weights, lost, workers)
        places = np.arange(len(names))
        first = np.flatnonzero((nearest[nearest] == places) & (places < nearest))
        if not len(first):  # Ties and rounding can leave a ring with no such pair.
            first = np.array([costs.argmin()])
        second = nearest[first]
        # Never below its parts, whatever the rounding, so that sorting keeps them before it.
        heights[first] = np.max([costs[first], heights[first], heights[second]], axis=0)
        merges.append(np.column_stack([names[first], names[second]]))
        merge_heights.append(heights[first])

        weights[first] += weights[second]
        shares = weights[second] / weights[first]
        centres[first] += shares[:, None] * (centres[second] - centres[first])
        stays = ~np.isin(places, second)
        is_lost = np.isin(nearest, [first, second]) | np.isin(places, first)
        nearest = np.where(is_lost, -1, (stays.cumsum() - 1)[nearest])
        centres, weights, names = centres[stays], weights[stays], names[stays]
        nearest, costs, heights = nearest[stays], costs[stays], heights[stays]
    return np.vstack(merges)[np.concatenate(merge_heights).argsort(kind="stable")]


def _cheapest(
    centres: Floats, weights: Floats, clusters: Ints, workers: Workers
) -> tuple[Ints, Floats]:
    """Find the cheapest merge of each of some clusters, and its cost."""
    norms, inverses = np.einsum("ij,ij->i", centres, centres), 1 / weights

    def search(block: slice) -> Ints:
        own = clusters[block]
        costs = (-2 * centres[own]) @ centres.T
        costs += norms
        costs += norms[own, None]
        costs /= inverses + inverses[own, None]
        costs[np.arange(len(own)), own] = np.inf
        return costs.argmin(axis=1)

    nearest = np.concatenate(workers.map(search, row_blocks(len(clusters), _BLOCK_ROWS)))
    squares = np.square(centres[clusters] - centres[nearest]).sum(axis=1)
    return nearest, squares / (inverses[clusters] + inverses[nearest])
