"""The transport problem, by the network simplex method.

Minimise ``Σ costᵢⱼ flowᵢⱼ`` over flows of at least 0 that leave each source with its supply and
reach each sink with its demand.

A basis is a spanning tree of the sources, the sinks and an artificial root, through which all mass
flows at first. A node stands for the arc to its parent, which leaves a source and enters a sink.
Masses and costs are rounded to 64-bit integers, so pivots are exact and need no tolerance, and
Cunningham's rule for the leaving arc ensures that they end.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._threads import row_blocks, start_workers

_WHOLE_MASS = 2**60
_TASK_ARCS = 2**18  # A task is short, so that Ctrl-C is soon heard.
_BLOCK_ARCS = 256  # at least so many are priced for each pivot
_NONE = -1
# The rows of a tree's table. A node's children form a list, linked both ways.
_PARENT, _CHILD, _NEXT, _PREVIOUS, _DEPTH, _FLOW, _POTENTIAL = range(7)


def transport_costs(first: Floats, second: Floats, ground: Floats, *, is_metric: bool) -> Floats:
    """Return the least cost from each row of ``first`` to each of ``second``. Rows sum to 1.

    If ``ground`` is a metric, the mass that two rows share stays where it is.
    """
    # A potential sums at most one cost for each node, and two are subtracted.
    top = 2**61 // (2 * len(ground) + 2)
    prices = np.rint(ground / (ground.max() or 1.0) * top).astype(np.int64, order="C")
    ground, sources, sinks = np.array(ground, order="C"), _whole(first), _whole(second)
    costs = np.empty(len(first) * len(second))

    def solve(pairs: slice) -> None:
        _solve_pairs(sources, sinks, ground, prices, 2 * top, is_metric, pairs.start, costs[pairs])

    with start_workers(None) as workers:
        workers.map(solve, row_blocks(len(costs), max(1, _TASK_ARCS // ground.size)))
    return costs.reshape(len(first), len(second))


def _whole(shares: Floats) -> Ints:
    """Round shares to integers with exactly one total."""
    masses = np.rint(shares * _WHOLE_MASS).astype(np.int64, order="C")
    masses[np.arange(len(masses)), masses.argmax(axis=1)] += _WHOLE_MASS - masses.sum(axis=1)
    return masses


@compiled
def _solve_pairs(
    sources: Ints,
    sinks: Ints,
    ground: Floats,
    prices: Ints,
    root_price: int,
    is_metric: bool,
    start: int,
    costs: Floats,
) -> None:
    """Fill ``costs`` for the pairs of rows that are numbered from ``start``."""
    n_bins = len(ground)
    tree, bins = np.empty((7, 2 * n_bins + 1), np.int64), np.empty(2 * n_bins, np.int64)
    arcs = np.empty(n_bins * n_bins, np.int64)
    for pair in range(len(costs)):
        p, q = sources[(start + pair) // len(sinks)], sinks[(start + pair) % len(sinks)]
        n_sources = root = 0
        for side in range(2):  # Only a bin with mass to give or to take becomes a node.
            n_sources = root
            for k in range(n_bins):
                mass = (q[k] if side else p[k]) - (min(p[k], q[k]) if is_metric else 0)
                if mass > 0:
                    bins[root], tree[_FLOW, root] = k, mass
                    tree[_POTENTIAL, root] = side * root_price
                    root += 1
        n_sinks = root - n_sources
        for i in range(n_sources):
            for j in range(n_sinks):
                arcs[i * n_sinks + j] = prices[bins[i], bins[n_sources + j]]
        tree[_CHILD, root], tree[_DEPTH, root] = _NONE, 0
        for node in range(root):
            tree[_CHILD, node], tree[_DEPTH, node] = _NONE, 1
            _attach(tree, node, root)
        _optimise(tree, arcs, n_sources, n_sinks)
        total = 0.0
        for node in range(root):
            parent = tree[_PARENT, node]
            if parent != root:
                cost = ground[bins[min(node, parent)], bins[max(node, parent)]]
                total += tree[_FLOW, node] / _WHOLE_MASS * cost
        costs[pair] = total


@compiled
def _optimise(tree: Ints, arcs: Ints, n_sources: int, n_sinks: int) -> None:
    """Pivot on the best arc of each block of sources in turn, until none has one that saves."""
    potentials = tree[_POTENTIAL]
    at_sinks = potentials[n_sources : n_sources + n_sinks]
    source = best_source = best = n_priced = n_unchanged = 0
    while n_unchanged < n_sources:
        row = arcs[source * n_sinks : (source + 1) * n_sinks]
        least = row[0] - at_sinks[0]
        for j in range(n_sinks):  # Without its place, a minimum is found by SIMD.
            least = min(least, row[j] - at_sinks[j])
        if least + potentials[source] < best:
            best, best_source = least + potentials[source], source
        source = source + 1 if source + 1 < n_sources else 0
        n_priced, n_unchanged = n_priced + n_sinks, n_unchanged + 1
        if best < 0 and (n_priced >= _BLOCK_ARCS or n_unchanged == n_sources):
            sink, sought = 0, best - potentials[best_source]
            while arcs[best_source * n_sinks + sink] - at_sinks[sink] != sought:
                sink += 1
            _pivot(tree, n_sources, best_source, n_sources + sink, best)
            best = n_priced = n_unchanged = 0


@compiled
def _pivot(tree: Ints, n_sources: int, source: int, sink: int, reduced_cost: int) -> None:
    """Send all that can go round the cycle that a new arc closes, and drop an arc that empties."""
    # Flow falls at the sources above the source, and at the sinks above the sink. Of the arcs
    # that empty, the last one from the top of the cycle leaves.
    left, right, left_out, right_out = source, sink, _NONE, _NONE
    left_flow = right_flow = 2 * _WHOLE_MASS
    while left != right:
        if tree[_DEPTH, left] > tree[_DEPTH, right]:
            if left < n_sources and tree[_FLOW, left] < left_flow:
                left_out, left_flow = left, tree[_FLOW, left]
            left = tree[_PARENT, left]
        else:
            if right >= n_sources and tree[_FLOW, right] <= right_flow:
                right_out, right_flow = right, tree[_FLOW, right]
            right = tree[_PARENT, right]
    flow = min(left_flow, right_flow)
    for node, change in ((source, -flow), (sink, flow)):
        while node != left:
            tree[_FLOW, node] += change if node < n_sources else -change
            node = tree[_PARENT, node]
    if right_flow <= left_flow:
        top, parent, leaving, shift = sink, source, right_out, reduced_cost
    else:
        top, parent, leaving, shift = source, sink, left_out, -reduced_cost
    # The subtree that was cut off now hangs from the new arc, so the path to the cut turns over.
    node = top
    while parent != leaving:
        above = tree[_PARENT, node]
        _detach(tree, node)
        _attach(tree, node, parent)
        tree[_FLOW, node], flow = flow, tree[_FLOW, node]
        parent, node = node, above
    node = top
    while True:
        tree[_POTENTIAL, node] += shift
        tree[_DEPTH, node] = tree[_DEPTH, tree[_PARENT, node]] + 1
        if tree[_CHILD, node] != _NONE:
            node = tree[_CHILD, node]
            continue
        while node != top and tree[_NEXT, node] == _NONE:
            node = tree[_PARENT, node]
        if node == top:
            return
        node = tree[_NEXT, node]


@compiled
def _attach(tree: Ints, node: int, parent: int) -> None:
    sibling = tree[_CHILD, parent]
    tree[_PARENT, node], tree[_NEXT, node], tree[_PREVIOUS, node] = parent, sibling, _NONE
    tree[_CHILD, parent] = node
    if sibling != _NONE:
        tree[_PREVIOUS, sibling] = node


@compiled
def _detach(tree: Ints, node: int) -> None:
    before, after = tree[_PREVIOUS, node], tree[_NEXT, node]
    if before == _NONE:
        tree[_CHILD, tree[_PARENT, node]] = after
    else:
        tree[_NEXT, before] = after
    if after != _NONE:
        tree[_PREVIOUS, after] = before
