"""A k-d tree, for points with few features.

Equal points are never parted, and each leaf keeps its rows in order. So however many copies of a
point there are, a search reads only the first k. Coordinates are stored axis by axis, so that a
leaf is screened in vector registers.
"""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._heap import Metric, clear, expand, offer, screen_limit, sort

_LEAF_ROWS = 64
_PIVOT_SAMPLE = 15


class Tree(NamedTuple):
    """A k-d tree in flat arrays.

    Node 0 is the root. A leaf of more than ``_LEAF_ROWS`` holds copies of one point.
    """

    coordinates: Floats  # (n_features, n_points + _LEAF_ROWS), so that any leaf reads as full
    rows: Ints  # (n_points,): the caller's row numbers
    nodes: Ints  # (n_nodes, 3): start, stop, and the first of two children or 0
    boxes: Floats  # (n_nodes, 2, n_features): lower and upper corners


def build_tree(points: Floats) -> Tree:
    n_points, n_features = points.shape
    coordinates, rows = np.zeros((n_features, n_points + _LEAF_ROWS)), np.arange(n_points)
    coordinates[:, :n_points] = points.T
    nodes, boxes = np.array([[0, n_points, 0]]), np.empty((1, 2, n_features))
    n_done, n_nodes = 0, 1
    while n_done < n_nodes:
        room = 2 * n_nodes + 4 * n_points // _LEAF_ROWS
        nodes, boxes = _lengthened(nodes, room), _lengthened(boxes, room)
        n_done, n_nodes = _grow(Tree(coordinates, rows, nodes, boxes), n_done, n_nodes)
    return Tree(coordinates, rows, nodes[:n_nodes], boxes[:n_nodes])


def _lengthened(array: np.ndarray, room: int) -> np.ndarray:
    longer = np.empty((len(array) + room, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer


@compiled
def _grow(tree: Tree, node: int, n_nodes: int) -> tuple[int, int]:
    """Split nodes in turn while there is room for children. Return the next one, and how many."""
    coordinates, rows, nodes, boxes = tree
    places, sample = np.empty(len(rows), np.int64), np.empty(_PIVOT_SAMPLE)
    spare_values, spare_rows = np.empty(len(rows)), np.empty(len(rows), np.int64)
    while node < n_nodes <= len(nodes) - 2:
        start, stop = nodes[node, 0], nodes[node, 1]
        split_axis, widest = 0, 0.0
        for axis in range(len(coordinates)):
            lower, upper = _extremes(coordinates[axis, start:stop])
            boxes[node, 0, axis], boxes[node, 1, axis] = lower, upper
            if upper - lower > widest:
                split_axis, widest = axis, upper - lower
        nodes[node, 2] = 0
        if stop - start > _LEAF_ROWS and widest > 0:
            values = coordinates[split_axis, start:stop]
            pivot = _median_of_some(values, sample)
            middle = start + _place(values, pivot, pivot < boxes[node, 1, split_axis], places)
            if middle in (start, stop):  # Only NaN does this, and it must not split for ever.
                node += 1
                continue
            for axis in range(len(coordinates)):
                _move(coordinates[axis, start:stop], places, spare_values)
            _move(rows[start:stop], places, spare_rows)
            nodes[node, 2] = n_nodes
            nodes[n_nodes, 0], nodes[n_nodes, 1] = start, middle
            nodes[n_nodes + 1, 0], nodes[n_nodes + 1, 1] = middle, stop
            n_nodes += 2
        node += 1
    return node, n_nodes


@compiled(fastmath={"nnan", "nsz"})
def _extremes(values: Floats) -> tuple[float, float]:
    lower = upper = values[0]
    for slot in range(len(values)):
        lower = values[slot] if values[slot] < lower else lower
        upper = values[slot] if values[slot] > upper else upper
    return lower, upper


@compiled
def _median_of_some(values: Floats, sample: Floats) -> float:
    for count in range(len(sample)):
        value, place = values[(2 * count + 1) * len(values) // (2 * len(sample))], count
        while place and sample[place - 1] > value:
            sample[place] = sample[place - 1]
            place -= 1
        sample[place] = value
    return sample[len(sample) // 2]


@compiled
def _place(values: Floats, pivot: float, equals_go_left: bool, places: Ints) -> int:
    """Write where each value goes in a stable partition, and return how many go left."""
    n_left = 0
    for slot in range(len(values)):
        places[slot] = (values[slot] < pivot) | ((values[slot] == pivot) & equals_go_left)
        n_left += places[slot]
    left, right = 0, n_left
    for slot in range(len(values)):
        goes_left = places[slot]
        places[slot] = right + goes_left * (left - right)
        left, right = left + goes_left, right + 1 - goes_left
    return n_left


@compiled
def _move(values: np.ndarray, places: Ints, spare: np.ndarray) -> None:
    for slot in range(len(values)):
        spare[np.uint64(places[slot])] = values[slot]
    for slot in range(len(values)):
        values[slot] = spare[slot]


@compiled(inline="always")
def _add_gap(total: float, gap: float, norm: float) -> float:
    """Add one more axis to a screened distance, which stays squared if the norm is 2."""
    if norm == 2:
        return total + gap * gap
    return total + abs(gap) if norm == 1 else max(total, abs(gap))


@compiled(_nrt=False, fastmath={"contract", "nnan", "nsz"})
def _box_gaps(
    queries: Floats, query: int, boxes: Floats, node: int, metric: Metric
) -> tuple[float, float]:
    """Return screened distances to the boxes of a node and of its sibling."""
    first = second = 0.0
    for axis in range(queries.shape[1]):
        own = queries[query, axis]
        gap = own - min(max(own, boxes[node, 0, axis]), boxes[node, 1, axis])
        first = _add_gap(first, gap * metric.scale, metric.norm)
        gap = own - min(max(own, boxes[node + 1, 0, axis]), boxes[node + 1, 1, axis])
        second = _add_gap(second, gap * metric.scale, metric.norm)
    return first, second


@compiled(_nrt=False, fastmath={"contract", "nnan", "nsz"})
def _screen_leaf(
    queries: Floats, query: int, coordinates: Floats, start: int, metric: Metric, screened: Floats
) -> None:
    first, scale = np.uint64(start), metric.scale
    for slot in range(_LEAF_ROWS):
        screened[slot] = 0.0
    for axis in range(len(coordinates)):
        own = queries[query, axis]
        if metric.norm == 2:
            for slot in range(_LEAF_ROWS):
                gap = (coordinates[axis, first + np.uint64(slot)] - own) * scale
                screened[slot] += gap * gap
        else:
            for slot in range(_LEAF_ROWS):
                gap = abs(coordinates[axis, first + np.uint64(slot)] - own) * scale
                screened[slot] = _add_gap(screened[slot], gap, metric.norm)


@compiled
def search_tree(
    tree: Tree,
    points: Floats,
    groups: Ints,
    queries: Floats,
    query_groups: Ints,
    metric: Metric,
    distances: Floats,
    rows: Ints,
) -> None:
    """Write each query's nearest in order, with their distances."""
    coordinates, tree_rows, nodes, boxes = tree
    waiting, gaps = np.empty(len(nodes), np.int64), np.empty(len(nodes))
    screened = np.empty(_LEAF_ROWS)
    clear(distances, rows)
    for query in range(len(queries)):
        waiting[0], gaps[0], n_waiting, limit = 0, 0.0, 1, np.inf
        while n_waiting:
            n_waiting -= 1
            if gaps[n_waiting] > limit:
                continue
            node = waiting[n_waiting]
            start, stop, child = nodes[node, 0], nodes[node, 1], nodes[node, 2]
            if child:
                first, second = _box_gaps(queries, query, boxes, child, metric)
                is_first = first <= second  # The nearer child goes on top.
                waiting[n_waiting], gaps[n_waiting] = child + is_first, max(first, second)
                n_waiting += 1
                waiting[n_waiting], gaps[n_waiting] = child + 1 - is_first, min(first, second)
                n_waiting += 1
                continue
            are_copies = stop - start > _LEAF_ROWS
            if not are_copies:
                _screen_leaf(queries, query, coordinates, start, metric, screened)
                n_passed = 0
                for slot in range(_LEAF_ROWS):
                    n_passed += screened[slot] <= limit
                if not n_passed:
                    continue
            for slot in range(stop - start):
                if are_copies or screened[slot] <= limit:
                    row = tree_rows[start + slot]
                    if len(query_groups) and groups[row] == query_groups[query]:
                        continue
                    if offer(queries, query, points, row, metric, distances, rows):
                        limit = screen_limit(distances[query, 0], metric)
                    elif are_copies:
                        break
    sort(distances, rows)
    expand(distances, metric)
