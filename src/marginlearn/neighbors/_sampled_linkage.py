"""Average linkage cut at a distance, for more points than the distances of all pairs allow.

A sample is linked. Each other point joins the cluster to which its mean distance is least, if that
is within the threshold, and the points that join none are clustered among themselves.
"""

import numpy as np
from scipy.sparse import csr_array
from sklearn.metrics import euclidean_distances

from marginlearn._base.arrays import Floats, Ints, members_of, power_of_two_scale
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.neighbors._linkage import cluster_within, components_within, in_order

_SAMPLED = 10_000  # Their distances take 0.8 GB.
_TINY = 10  # members in the sample
_MEASURED = 64  # members of a cluster, on which the mean distance to it is estimated


def cluster_many_within(points: Floats, threshold: float) -> Ints:
    """Cluster as `cluster_within` does: exactly, where no more than a sample are chained."""
    clusters, n_found, waiting = np.empty(len(points), np.intp), 0, [np.arange(len(points))]
    while waiting:
        rows = waiting.pop()
        found, later = _round(points if len(rows) == len(points) else points[rows], threshold)
        clusters[rows] = n_found + found
        n_found += found.max() + 1
        waiting += [rows[each] for each in later if len(each)]
    return in_order(clusters)


def _round(points: Floats, threshold: float) -> tuple[Ints, list[Ints]]:
    """Cluster some of the points, and return the sets of those that are still to be done."""
    if len(points) <= _SAMPLED:
        return cluster_within(points, threshold), []
    sample, others = np.split(np.random.default_rng(0).permutation(len(points)), [_SAMPLED])
    found = cluster_within(points[sample], threshold)
    # Where clusters are tiny, a sample misses most, and the pairs in reach are few enough to list.
    if np.bincount(found)[found].mean() < _TINY:
        components = components_within(points, threshold)
        if np.bincount(components).max() < len(points) / 2:
            return components, [each for each in members_of(components) if len(each) > 1]
    clusters = np.empty(len(points), np.intp)
    clusters[sample], clusters[others] = found, _joined(points, sample, found, others, threshold)
    return clusters, [np.flatnonzero(clusters < 0)]


def _joined(points: Floats, sample: Ints, found: Ints, others: Ints, threshold: float) -> Ints:
    """Return the cluster of the sample that each other row joins, or -1."""
    measured = np.concatenate([rows[:_MEASURED] for rows in members_of(found)])
    owners, centre = found[measured], points[sample].mean(axis=0)
    scale = power_of_two_scale(np.abs(points[sample] - centre).max())
    members = (points[sample[measured]] - centre) * scale
    averaging = csr_array((1 / np.bincount(owners)[owners], (owners, np.arange(len(owners)))))

    def join(block: slice) -> Ints:
        means = averaging @ euclidean_distances(members, (points[others[block]] - centre) * scale)
        # Equal rows are left apart by rounding alone.
        return np.where(means.min(axis=0) <= threshold * scale + 1e-6, means.argmin(axis=0), -1)

    with start_workers(None) as workers:
        return np.concatenate(workers.map(join, row_blocks(len(others), 512)))
