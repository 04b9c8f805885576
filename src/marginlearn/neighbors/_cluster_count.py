"""Choose the number of clusters at which to cut a tree.

The silhouette (Rousseeuw, 1987) finds clusters that lie apart, but where they overlap it drifts to
two or to very many. The modularity of the graph of nearest neighbours (Newman, 2006) is low at both
those ends, but splits large clusters. Their sum is steadier than either.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import euclidean_distances

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.neighbors._linkage import after_merges

_MOST_CLUSTERS = 300
_SCORED_ROWS = 2000
_NEIGHBORS = 10
_MODULARITY_WEIGHT = 0.5


def best_count(points: Floats, merges: Ints, workers: Workers) -> int:
    """Return the best number of clusters, from two to half of the points."""
    most = int(np.clip(len(points) // 2, 2, _MOST_CLUSTERS))
    n_neighbors = int(np.clip(len(points) // 4, 1, _NEIGHBORS))
    neighbors = NeighborSearch(points, workers).nearest(points, 1 + n_neighbors, workers).rows
    modularities = [modularity(each, neighbors[:, 1:]) for each, _ in _cuts(merges, most)]
    scores = silhouettes(points, merges, most) + _MODULARITY_WEIGHT * np.array(modularities[::-1])
    return 2 + int(scores.argmax())


def modularity(clusters: Ints, neighbors: Ints) -> float:
    """Return the share of neighbours that are in a point's own cluster, less that by chance."""
    sizes, reached = np.bincount(clusters), clusters[neighbors]
    return float(np.mean(reached == clusters[:, None]) - sizes[reached].mean() / len(clusters))


def silhouettes(points: Floats, merges: Ints, most: int) -> Floats:
    """Compute the mean silhouette of 2 to ``most`` clusters. Of many points, some are scored."""
    scored = np.random.default_rng(0).permutation(len(points))[:_SCORED_ROWS]
    members = csr_array((np.ones(len(points)), (after_merges(merges, most), range(len(points)))))
    blocks = row_blocks(len(scored), 256)
    sums = np.hstack([members @ euclidean_distances(points, points[scored[b]]) for b in blocks])
    columns, scores = np.arange(len(scored)), []
    for clusters, (kept, gone) in _cuts(merges, most):
        sizes, own = np.bincount(clusters), clusters[scored]
        means = sums / sizes[:, None]
        means[own, columns] = np.inf
        within, between = sums[own, columns] / np.maximum(sizes[own] - 1, 1), means.min(axis=0)
        widths = (between - within) / np.maximum(between, within).clip(np.finfo(float).tiny)
        scores.append(np.mean(widths * (sizes[own] > 1)))
        sums[kept] += sums[gone]
        sums = np.delete(sums, gone, axis=0)
    return np.array(scores[::-1])


def _cuts(merges: Ints, most: int) -> Iterator[tuple[Ints, tuple[int, int]]]:
    """Yield the cuts into ``most`` down to two clusters, each with the two that merge next."""
    clusters = after_merges(merges, most)
    for pair in merges[len(merges) + 1 - most :]:
        kept, gone = sorted(clusters[pair])
        yield clusters, (kept, gone)
        clusters = np.where(clusters == gone, kept, clusters - (clusters > gone))
