"""Choose the number of clusters by the silhouette (Rousseeuw, 1987)."""

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import euclidean_distances

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.neighbors._linkage import after_merges

_MOST_CLUSTERS = 300
_SCORED_ROWS = 2000
LAST = {}


def best_count(points: Floats, merges: Ints) -> int:
    """Return the number of clusters, two or more, at which a tree's silhouette is highest."""
    scores = silhouettes(points, merges, min(_MOST_CLUSTERS, max(2, len(points) // 3)))
    LAST["s"] = scores
    return 2 + int(scores.argmax())


def silhouettes(points: Floats, merges: Ints, most: int) -> Floats:
    """Compute the mean silhouette of 2 to ``most`` clusters. Of many points, some are scored."""
    clusters = after_merges(merges, most)
    scored = np.random.default_rng(0).permutation(len(points))[:_SCORED_ROWS]
    members = csr_array((np.ones(len(points)), (clusters, range(len(points)))))
    sums = np.hstack(
        [
            members @ euclidean_distances(points, points[scored[block]])
            for block in row_blocks(len(scored), 256)
        ]
    )
    sizes, columns, scores = np.bincount(clusters), np.arange(len(scored)), []
    for pair in merges[len(points) - most :]:
        own = clusters[scored]
        means = sums / sizes[:, None]
        means[own, columns] = np.inf
        within, between = sums[own, columns] / np.maximum(sizes[own] - 1, 1), means.min(axis=0)
        widths = (between - within) / np.maximum(between, within).clip(np.finfo(float).tiny)
        widths = widths * (sizes[own] > 1)
        scores.append((np.mean(widths), np.average(widths, weights=sizes[own] ** -0.5),np.average(widths, weights=1/sizes[own]), sizes.max()/len(points)))
        kept, gone = sorted(clusters[pair])
        sums[kept], sizes[kept] = sums[kept] + sums[gone], sizes[kept] + sizes[gone]
        sums, sizes = np.delete(sums, gone, axis=0), np.delete(sizes, gone)
        clusters = np.where(clusters == gone, kept, clusters - (clusters > gone))
    LAST["all"] = np.array(scores[::-1])
    return np.array(scores[::-1])[:, 0]
