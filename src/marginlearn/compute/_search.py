"""Exact Euclidean search: the k nearest points, or all points within a radius."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._scan import (
    Block,
    Scratch,
    make_scratch,
    measure,
    scan_nearest,
    scan_within,
)
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.compute._tiles import TILE, Sketch, build_tiles, spatial_order, stage_norms

Result = TypeVar("Result")

_BLOCK_QUERIES = 256
_BLOCK_NEIGHBORS = 2**20
_FEW_QUERIES = 4
# Among fewer features than this, bounding boxes spare a single query most of the tiles.
_WIDE = 32


@dataclass(frozen=True)
class Neighbors:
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
    """

    def __init__(self, points: Floats, workers: Workers, groups: Ints | None = None) -> None:
        # A read-only view of every input, so that memory maps need no kernels of their own.
        self._points = np.ascontiguousarray(points, np.float64).view()
        self._points.flags.writeable = False
        self._sketch = Sketch.fit(self._points)
        groups = np.zeros(len(points), np.int32) if groups is None else groups
        self._tiles = build_tiles(self._points, self._sketch, groups, workers)

    def nearest(
        self, queries: Floats, k: int, workers: Workers, groups: Ints | None = None
    ) -> Neighbors:
        """Find each query's k nearest. There must be k points outside its group."""
        found = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.intp))

        def store(members: Ints, neighbors: Neighbors) -> None:
            found.distances[members], found.rows[members] = neighbors.distances, neighbors.rows

        if k and groups is None and len(queries) <= _FEW_QUERIES and queries.shape[1] >= _WIDE:
            for query in range(len(queries)):
                store(np.array([query]), self._sweep(queries[query : query + 1], k, workers))
        elif k:
            self.map_nearest(store, queries, np.full(len(queries), k), workers, groups)
        return found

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

        def search(members: Ints, block: Block, scratch: Scratch) -> Result:
            depth = int(k[members].max())
            shape = len(members), depth + 1 + depth // 2
            distances, rows = np.empty(shape), np.empty(shape, np.int32)
            counts = np.zeros(len(members), np.int64)
            outputs = distances.ravel(), rows.ravel(), counts
            scan_nearest(self._points, self._tiles, block, scratch, depth, *outputs)
            unsquared = np.sqrt(distances[:, :depth]) / block.scale
            return reduce(members, Neighbors(unsquared, rows[:, :depth]))

        size = int(np.clip(_BLOCK_NEIGHBORS // k.max(initial=1), 16, _BLOCK_QUERIES))
        return self._map_blocks(search, queries, groups, size, workers)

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

        def batches(members: Ints, block: Block, scratch: Scratch) -> Iterator[Matches]:
            radii = squared_radii[members].astype(np.float64) * block.scale * block.scale
            room, visit = 2 * len(scratch.rows), 0
            while visit < len(block.route):
                found = np.empty(room, np.int32), np.empty(room, np.int32), np.empty(room)
                visit, count = scan_within(
                    self._points, self._tiles, block, scratch, radii, visit, *found
                )
                positions, rows, distances = found
                unscaled = distances[:count] / block.scale / block.scale
                yield Matches(positions[:count], rows[:count], unscaled)

        def search(members: Ints, block: Block, scratch: Scratch) -> Result:
            return reduce(members, batches(members, block, scratch))

        return self._map_blocks(search, queries, groups, _BLOCK_QUERIES, workers)

    def _sweep(self, query: Floats, k: int, workers: Workers) -> Neighbors:
        """One query cannot fill a product, so it streams the tiles from memory on all threads."""
        tiles, scale = self._tiles, self._sketch.scale
        query = np.ascontiguousarray(query, np.float64)
        sketched = self._sketch.apply(query, workers)[0]
        screened = np.empty(tiles.rows.shape, np.float32)

        def screen(some: slice) -> None:
            np.matmul(sketched, tiles.coordinates[some], out=screened[some])
            screened[some] += tiles.norms[some, -1]

        workers.map(screen, row_blocks(len(screened), 1 + 2**13 // len(sketched)))
        # Any k points bound the k-th distance. The padding's NaN is never among these.
        guess = tiles.rows.ravel()[np.argpartition(screened, k - 1, axis=None)[:k]]
        bound = measure(query, 0, self._points, guess, scale).max()
        norm = np.square(sketched, dtype=np.float64).sum()
        limit = bound + self._sketch.rounding * (bound + norm) + 1e-30
        rows = tiles.rows[screened <= limit - norm]
        squares = measure(query, 0, self._points, rows, scale)
        best = np.lexsort([rows, squares])[:k]
        return Neighbors(np.sqrt(squares[best]) / scale, rows[best])

    def _map_blocks(
        self,
        search: Callable[[Ints, Block, Scratch], Result],
        queries: Floats,
        groups: Ints | None,
        size: int,
        workers: Workers,
    ) -> list[Result]:
        tiles = self._tiles
        all_sketched = self._sketch.apply(queries, workers)
        all_groups = np.full(len(queries), -1) if groups is None else groups
        are_own = len(queries) == len(self._points) and np.may_share_memory(queries, self._points)
        if are_own and size == TILE:
            order = tiles.rows.ravel().astype(np.intp)
        else:
            order = spatial_order(all_sketched, size)

        def search_block(part: slice) -> Result:
            members = order[part]
            sketched = all_sketched[members]
            box_axes = np.ascontiguousarray(sketched[:, : tiles.lower.shape[1]].T)
            lower, upper = box_axes.min(axis=1), box_axes.max(axis=1)
            gaps = np.maximum(np.maximum(tiles.lower - upper, lower - tiles.upper), 0)
            gaps = np.einsum("ij,ij->i", gaps, gaps)
            offsets = tiles.lower + tiles.upper - (lower + upper)
            route = np.lexsort([np.einsum("ij,ij->i", offsets, offsets), gaps])
            block = Block(
                points=np.ascontiguousarray(queries[members], np.float64),
                sketched=sketched,
                box_axes=box_axes,
                norms=stage_norms(sketched, tiles.stages),
                groups=all_groups[members].astype(np.int32),
                limits=np.full(len(members), np.inf),
                route=route,
                route_gaps=gaps[route],
                scale=self._sketch.scale,
                rounding=self._sketch.rounding,
            )
            return search(members, block, make_scratch(*sketched.shape))

        return workers.map(search_block, row_blocks(len(queries), size))
