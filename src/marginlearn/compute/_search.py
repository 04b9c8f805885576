"""Exact search: the k nearest points, or all points within a radius.

A search takes whichever of these is quickest, and all give the same answer to the last bit:

- a k-d tree (`_tree`), among few features;
- a sweep (`_sweep`), for little work, a few queries, or a distance other than the Euclidean;
- a scan of tiles by matrix products (`_scan`), for everything else.

A small job does without all three, and measures every pair in NumPy.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._heap import expand, minkowski_metric, squared_distances
from marginlearn.compute._scan import Block, Scratch, make_scratch, scan_nearest, scan_within
from marginlearn.compute._sweep import sweep_rows, sweep_tiles
from marginlearn.compute._threads import Workers, even_blocks, row_blocks
from marginlearn.compute._tiles import (
    TILE,
    Tiles,
    Transform,
    build_tiles,
    read_only,
    rotation_pays,
    scale_of,
    spatial_order,
    stage_norms,
)
from marginlearn.compute._tree import Tree, build_tree, search_tree

Result = TypeVar("Result")

_BLOCK_QUERIES = 256
_BLOCK_NEIGHBORS = 2**20
_FEW_QUERIES = 4
_SWEEP_QUERIES = 32
_TREE_QUERIES = 256
# A tree beats a scan up to this many features and neighbours, and a sweep up to more features.
_TREE_FEATURES = 8
_TREE_NEIGHBORS = 256
_TREE_FEATURES_WITHOUT_SCAN = 16
# Up to this many values, and visits to them, a sweep ends before tiles could be laid out.
_SMALL_POINTS = 2**16
_SMALL_SWEEP = 2**21
# Sweeping this many values takes longer than waking a thread.
_PART_VALUES = 2**19
# A small job visits up to this many values without a tree or tiles.
_SMALL_JOB_VISITS = 2**24
_NO_GROUPS = np.empty(0, np.int32)
_NO_AXES = np.empty((0, 0))


class Neighbors(NamedTuple):
    """Each query's nearest points, ordered by distance and then by row."""

    distances: Floats  # (n_queries, k), unsquared
    rows: Ints  # (n_queries, k)


@dataclass(frozen=True)
class Matches:
    """Some of the pairs that a radius search found for one block of queries."""

    queries: Ints  # positions in the block
    rows: Ints
    squared_distances: Floats


class NeighborSearch:
    """An index over finite points. Answers are those of a plain float64 loop.

    Points and queries may carry non-negative ``groups``, and a query never finds a point of its
    own group. Row numbers as groups leave the query itself out; classes leave only impostors.
    ``p`` is the power of the Minkowski distance. Only `nearest` serves others than 2.

    The points are laid out by the first search that needs it, and must not change.
    """

    def __init__(
        self, points: Floats, workers: Workers, groups: Ints | None = None, p: float = 2
    ) -> None:
        self._points = read_only(points)
        self._groups = (
            np.zeros(len(points), np.int32) if groups is None else groups.astype(np.int32)
        )
        self._metric = minkowski_metric(p, scale_of(self._points, workers), points.shape[1])
        widest = _TREE_FEATURES if p == 2 else _TREE_FEATURES_WITHOUT_SCAN
        self._is_narrow = points.shape[1] <= widest
        self._tree: Tree | None = None
        self._layout: tuple[Transform, Tiles] | None = None
        self._n_scanned = 0

    def prepare(self) -> Self:
        """Build the tree now, if there is to be one. Tiles wait to see how many queries come."""
        if self._is_narrow and self._tree is None and not search_tree.is_spared:
            self._tree = build_tree(self._points)
        return self

    def nearest(
        self, queries: Floats, k: int, workers: Workers, groups: Ints | None = None
    ) -> Neighbors:
        """Find each query's k nearest. There must be k points outside its group."""
        n_queries, size, is_euclidean = len(queries), self._points.size, self._metric.p == 2
        if not k or not n_queries:
            return _room(n_queries, k)
        own = _NO_GROUPS if groups is None else groups.astype(np.int32)
        if self._is_small_job(n_queries):
            return self._search_plainly(read_only(queries), own, k, workers)
        if self._is_narrow and (k <= _TREE_NEIGHBORS or not is_euclidean):
            return self._search_tree(read_only(queries), own, k, workers)
        if not is_euclidean or (size <= _SMALL_POINTS and n_queries * size <= _SMALL_SWEEP):
            return self._sweep_rows(read_only(queries), own, k, workers)
        if n_queries <= _FEW_QUERIES and groups is None:
            return self._sweep_tiles(read_only(queries), k, workers)
        return self._scan_all(queries, groups, k, workers)

    def map_nearest(
        self,
        reduce: Callable[[Ints, Neighbors], Result],
        queries: Floats,
        k: Ints,
        workers: Workers,
        groups: Ints | None = None,
    ) -> list[Result]:
        """Call ``reduce(members, neighbors)`` for each block of queries, on the workers.

        A block gets as many neighbours as the largest ``k`` among its members. Only what
        ``reduce`` returns is kept, so memory stays bounded however large ``k`` is.
        """
        n_queries, own = len(queries), _NO_GROUPS if groups is None else groups.astype(np.int32)
        if (
            self._is_small_job(n_queries, True)
            and 0 < n_queries * k.max(initial=0) <= _BLOCK_NEIGHBORS
        ):
            found = self._search_plainly(read_only(queries), own, int(k.max()), workers)
            return [reduce(np.arange(n_queries), found)]
        return self._scan(reduce, queries, k, groups, _BLOCK_QUERIES, workers)

    def map_within(
        self,
        reduce: Callable[[Ints, Iterator[Matches]], Result],
        queries: Floats,
        squared_radii: Floats,
        workers: Workers,
        groups: Ints | None = None,
    ) -> list[Result]:
        """Call ``reduce(members, matches)`` for each block of queries, on the workers.

        The pairs strictly inside each query's radius arrive in batches of bounded size.
        """
        transform, tiles = self._laid_out(len(queries), workers)

        def batches(members: Ints, block: Block, scratch: Scratch) -> Iterator[Matches]:
            radii = squared_radii[members].astype(np.float64) * block.scale * block.scale
            room, visit = 2 * len(scratch.rows), 0
            while visit < len(block.route):
                found = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
                visit, count = scan_within(
                    self._points, tiles, block, scratch, radii, visit, *found
                )
                positions, rows, distances = found
                unscaled = distances[:count] / block.scale / block.scale
                yield Matches(positions[:count], rows[:count], unscaled)

        def search(members: Ints, block: Block, scratch: Scratch) -> Result:
            return reduce(members, batches(members, block, scratch))

        return self._map_blocks(search, transform, tiles, queries, groups, _BLOCK_QUERIES, workers)

    def _is_small_job(self, n_queries: int, is_scan: bool = False) -> bool:
        usual = search_tree if self._is_narrow and not is_scan else scan_nearest
        return usual.is_spared and n_queries * self._points.size <= _SMALL_JOB_VISITS

    def _search_plainly(self, queries: Floats, groups: Ints, k: int, workers: Workers) -> Neighbors:
        if self._metric.p != 2:
            return self._sweep_rows(queries, groups, k, workers)
        found = _room(len(queries), k)
        for some in row_blocks(len(queries), 1 + _SMALL_POINTS // self._points.size):
            squares = squared_distances(queries[some], self._points, self._metric.scale)
            if len(groups):
                squares[groups[some, None] == self._groups] = np.nan  # which is sorted last
            rows = found.rows[some] = squares.argsort(kind="stable")[:, :k]
            with np.errstate(over="ignore"):
                nearest = np.sqrt(np.take_along_axis(squares, rows, 1))
                found.distances[some] = nearest / self._metric.scale
        return found

    def _search_tree(self, queries: Floats, groups: Ints, k: int, workers: Workers) -> Neighbors:
        if self._tree is None:
            self._tree = build_tree(self._points)
        tree, found = self._tree, _room(len(queries), k)
        if len(queries) <= _TREE_QUERIES:
            search_tree(tree, self._points, self._groups, queries, groups, self._metric, *found)
            return found
        # Queries that lie close together find the same leaves in cache.
        order = build_tree(queries).rows

        def search(some: slice) -> None:
            members = order[some]
            own = groups[members] if len(groups) else groups
            part = self._search_tree(read_only(queries[members]), own, k, workers)
            found.distances[members], found.rows[members] = part

        workers.map(search, even_blocks(len(queries), _TREE_QUERIES))
        return found

    def _sweep_rows(self, queries: Floats, groups: Ints, k: int, workers: Workers) -> Neighbors:
        if len(queries) <= _SWEEP_QUERIES:
            arguments = self._points, self._groups, queries, groups
            return self._in_parts(sweep_rows, arguments, len(queries), k, workers)
        parts = workers.map(
            lambda some: self._sweep_rows(queries[some], groups[some], k, workers),
            even_blocks(len(queries), _SWEEP_QUERIES),
        )
        return Neighbors(*map(np.vstack, zip(*parts, strict=True)))

    def _sweep_tiles(self, queries: Floats, k: int, workers: Workers) -> Neighbors:
        transform, tiles = self._laid_out(0, workers)
        axes = _NO_AXES if transform.axes is None else transform.axes
        arguments = tiles, transform.centre, axes, transform.rounding, self._points, queries
        return self._in_parts(sweep_tiles, arguments, len(queries), k, workers)

    def _in_parts(
        self, sweep: Any, arguments: tuple[Any, ...], n_queries: int, k: int, workers: Workers
    ) -> Neighbors:
        """Divide the points among the threads if they are many, and merge what each finds."""
        n_parts = n_queries * self._points.size // _PART_VALUES
        if n_parts <= 1 or (n_parts := min(n_parts, workers.n_threads)) == 1:
            sweep(*arguments, self._metric, *(found := _room(n_queries, k)), 0, 1)
            return found
        parts = [_room(n_queries, k) for _ in range(n_parts)]
        workers.map(
            lambda part: sweep(*arguments, self._metric, *parts[part], part, n_parts),
            range(n_parts),
        )
        distances, rows = (np.concatenate(side, axis=1) for side in zip(*parts, strict=True))
        best = np.arange(n_queries)[:, None], np.lexsort([rows, distances])[:, :k]
        found = Neighbors(np.ascontiguousarray(distances[best]), rows[best])
        expand(found.distances, self._metric)
        return found

    def _scan_all(
        self, queries: Floats, groups: Ints | None, k: int, workers: Workers
    ) -> Neighbors:
        found = _room(len(queries), k)

        def store(members: Ints, neighbors: Neighbors) -> None:
            found.distances[members], found.rows[members] = neighbors.distances, neighbors.rows

        # No answer depends on the block that its query is in, so each thread may as well have one.
        is_large = len(queries) * self._points.size > 32 * _PART_VALUES
        size = min(_BLOCK_QUERIES, -(-len(queries) // (workers.n_threads if is_large else 1)))
        self._scan(store, queries, np.full(len(queries), k), groups, size, workers)
        return found

    def _scan(
        self,
        reduce: Callable[[Ints, Neighbors], Result],
        queries: Floats,
        k: Ints,
        groups: Ints | None,
        most_queries: int,
        workers: Workers,
    ) -> list[Result]:
        transform, tiles = self._laid_out(len(queries), workers)

        def search(members: Ints, block: Block, scratch: Scratch) -> Result:
            depth = int(k[members].max())
            shape = len(members), depth + 1 + depth // 2
            distances, rows = np.empty(shape), np.empty(shape, np.int32)
            counts = np.zeros(len(members), np.int64)
            outputs = distances.ravel(), rows.ravel(), counts
            scan_nearest(self._points, tiles, block, scratch, depth, *outputs)
            unsquared = np.sqrt(distances[:, :depth]) / block.scale
            return reduce(members, Neighbors(unsquared, rows[:, :depth]))

        size = max(16, min(_BLOCK_NEIGHBORS // int(k.max(initial=1)), most_queries))
        return self._map_blocks(search, transform, tiles, queries, groups, size, workers)

    def _laid_out(self, n_queries: int, workers: Workers) -> tuple[Transform, Tiles]:
        """Return the transform and the tiles, building them on first use.

        They are built once more when enough queries have come to pay for rotation.
        """
        before, layout = self._n_scanned, self._layout
        if layout is None or n_queries:
            self._n_scanned += n_queries
            rotate = rotation_pays(self._points.shape, before + n_queries)
            if layout is None or (rotate and not rotation_pays(self._points.shape, before)):
                transform = Transform.fit(self._points, self._metric.scale, rotate)
                if layout is None or transform.axes is not None:
                    layout = self._layout = None  # One layout in memory at a time.
                    layout = transform, build_tiles(self._points, transform, self._groups, workers)
                    self._layout = layout
        return layout

    def _map_blocks(
        self,
        search: Callable[[Ints, Block, Scratch], Result],
        transform: Transform,
        tiles: Tiles,
        queries: Floats,
        groups: Ints | None,
        size: int,
        workers: Workers,
    ) -> list[Result]:
        all_transformed = transform.apply(queries, workers)
        all_groups = np.full(len(queries), -1) if groups is None else groups
        are_own = len(queries) == len(self._points) and np.may_share_memory(queries, self._points)
        if are_own and size == TILE:
            order = tiles.rows.ravel().astype(np.intp)
        else:
            order = spatial_order(all_transformed, size)

        def search_block(part: slice) -> Result:
            members = order[part]
            transformed = all_transformed[members]
            box_axes = np.ascontiguousarray(transformed[:, : tiles.lower.shape[1]].T)
            lower, upper = box_axes.min(axis=1), box_axes.max(axis=1)
            gaps = np.maximum(np.maximum(tiles.lower - upper, lower - tiles.upper), 0)
            gaps = np.einsum("ij,ij->i", gaps, gaps)
            offsets = tiles.lower + tiles.upper - (lower + upper)
            route = np.lexsort([np.einsum("ij,ij->i", offsets, offsets), gaps])
            block = Block(
                points=np.ascontiguousarray(queries[members], np.float64),
                transformed=transformed,
                box_axes=box_axes,
                norms=stage_norms(transformed, tiles.stages),
                groups=all_groups[members].astype(np.int32),
                limits=np.full(len(members), np.inf),
                route=route,
                route_gaps=gaps[route],
                scale=transform.scale,
                rounding=transform.rounding,
            )
            return search(members, block, make_scratch(*transformed.shape))

        return workers.map(search_block, row_blocks(len(queries), size))


def _room(n_queries: int, k: int) -> Neighbors:
    return Neighbors(np.empty((n_queries, k)), np.empty((n_queries, k), np.intp))
