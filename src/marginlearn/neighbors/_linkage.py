"""Average-linkage clustering, cut at a distance or into a number of clusters."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import scipy
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from marginlearn._base.arrays import Floats, Ints, members_of, power_of_two_scale
from marginlearn._base.errors import InputError
from marginlearn.compute._search import Matches, NeighborSearch
from marginlearn.compute._threads import row_blocks, start_workers

# Linkage holds the distances of all pairs twice: 7 GB.
MOST_LINKED = 30_000
_LINKED_AT_ONCE = 2000
_CUTS_TRIED = 60


def cluster_within(points: Floats, threshold: float) -> Ints:
    """Merge clusters for as long as their mean distance is at most ``threshold``."""
    if len(points) <= _LINKED_AT_ONCE:
        return in_order(_cut(points, threshold))
    # Two clusters merge only if some two of their rows are that close, so components stay apart.
    components, clusters = components_within(points, threshold), np.empty(len(points), np.intp)
    _check_size(int(np.bincount(components).max()), "rows lie in one chain of near neighbours")
    for rows in members_of(components):
        clusters[rows] = rows[0] * len(points) + _cut(points[rows], threshold)
    return in_order(clusters)


def cluster_into(points: Floats, n_clusters: int) -> Ints:
    _check_size(len(points), "rows are to be cut into a given number of clusters")
    clusters = scipy.cluster.hierarchy.DisjointSet(range(2 * len(points)))
    merges: Iterable[Floats] = (
        _tree(points)[: len(points) - n_clusters, :2] if len(points) > 1 else []
    )
    # Cutting by height, as fcluster does, gives too few clusters where heights tie.
    for node, children in enumerate(merges, len(points)):
        for child in children:
            clusters.merge(node, int(child))
    return in_order(np.array([clusters[row] for row in range(len(points))]))


def best_cut(points: Floats, classes: Ints) -> float:
    """Return the middle of the thresholds whose clusters agree best with the classes."""
    tree = _tree(points)
    cuts = np.linspace(tree[0, 2], tree[-1, 2], _CUTS_TRIED)
    cuts = np.union1d(cuts, np.quantile(tree[:, 2], np.linspace(0.5, 1, _CUTS_TRIED)))
    scores = _adjusted_rand(classes, tree)[np.searchsorted(tree[:, 2], cuts, "right")]
    good = cuts[scores >= scores.max() - 0.01]
    return float(good[0] + good[-1]) / 2


def _adjusted_rand(classes: Ints, tree: Floats) -> Floats:
    """Compute the adjusted Rand index before the first merge and after each.

    Each follows from the pairs that its merge joins.
    """
    children = tree[:, :2].astype(int)
    tallies, alike = [Counter([code]) for code in classes.tolist()], [0]
    for pair in children.tolist():
        few, many = sorted((tallies[child] for child in pair), key=len)
        alike.append(sum(count * many[code] for code, count in few.items()))
        many.update(few)
        tallies.append(many)
    sizes = np.append(np.ones(len(classes)), tree[:, 3])
    together, both = np.append(0, sizes[children].prod(axis=1)).cumsum(), np.cumsum(alike)
    chance = together * both[-1] / together[-1]
    return (both - chance) / ((together + both[-1]) / 2 - chance)


def _check_size(count: int, situation: str) -> None:
    if count > MOST_LINKED:
        raise InputError(
            f"{count:,} {situation}, and the limit is {MOST_LINKED:,}; cluster a sample, "
            "or embed the rows and use k-means."
        )


def _cut(points: Floats, threshold: float) -> Ints:
    if len(points) == 1:
        return np.zeros(1, np.intp)
    return (
        scipy.cluster.hierarchy.fcluster(_tree(points), threshold, "distance").astype(np.intp) - 1
    )


def _tree(points: Floats) -> Floats:
    """Build the average-linkage tree.

    Distances come from products, which are many times faster than SciPy's ``pdist`` on wide rows.
    """
    n, centred = len(points), points - points.mean(axis=0)
    centred *= (scale := power_of_two_scale(np.abs(centred).max()))
    norms, distances = np.einsum("ij,ij->i", centred, centred), np.empty(n * (n - 1) // 2)

    def fill(block: slice) -> None:
        sums = norms[block, None] + norms[block.start :]
        squares = sums - 2 * centred[block] @ centred[block.start :].T
        squares[squares < 1e-12 * sums] = 0  # Equal rows are left with rounding alone.
        start = block.start * (2 * n - block.start - 1) // 2
        above = squares[np.triu(np.ones(squares.shape, bool), 1)]
        distances[start : start + len(above)] = np.sqrt(above) / scale

    with start_workers(None) as workers:
        workers.map(fill, row_blocks(n, 128))
    return scipy.cluster.hierarchy.linkage(distances, "average")


def components_within(points: Floats, threshold: float) -> Ints:
    """Number the connected parts of the graph of all pairs within ``threshold``."""

    def links(members: Ints, batches: Iterator[Matches]) -> Ints:
        """Join what a block of queries reaches, and tie each row to the first of its part."""
        forest = np.empty((2, 0), np.intp)
        for batch in batches:
            edges = np.hstack([forest, [members[batch.queries], batch.rows]])
            rows, places = np.unique(edges, return_inverse=True)
            parts = _parts(places.reshape(2, -1), len(rows))
            forest = np.array([rows, rows[np.unique(parts, return_index=True)[1]][parts]])
        return forest

    radii = np.full(len(points), max(threshold, 0) ** 2 * (1 + 1e-6) + 1e-200)
    with start_workers(None) as workers:
        forests = NeighborSearch(points, workers).map_within(links, points, radii, workers)
    return _parts(np.hstack(forests), len(points))


def _parts(edges: Ints, n_nodes: int) -> Ints:
    graph = coo_array((np.ones(edges.shape[1], bool), tuple(edges)), shape=(n_nodes, n_nodes))
    return connected_components(graph, directed=False)[1]


def in_order(clusters: Ints) -> Ints:
    """Number clusters from 0, as they first occur."""
    _, firsts, codes = np.unique(clusters, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(firsts))[codes]


def after_merges(merges: Ints, n_clusters: int) -> Ints:
    """Return the clusters after all but the last merges. Each names one point of either side."""
    n_points = len(merges) + 1
    return _parts(merges[: n_points - n_clusters].T, n_points).astype(np.intp)
