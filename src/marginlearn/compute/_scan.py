"""The compiled loop for many queries: multiply a tile, then scan it while it is in cache.

`_screen_tile` finds, in float32, the pairs that *may* be near enough. Its two callers measure
those few in float64 from the caller's own coordinates, so rounding never changes an answer.
All distances here are squared, and in the scale of the tiles' `Transform`.
"""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._heap import squared_distance
from marginlearn.compute._intrinsics import (
    LANES,
    count_bits,
    different_from,
    gemm,
    lowest_bit,
    sums_at_most,
)
from marginlearn.compute._tiles import TILE, Tiles

_WORDS = TILE // LANES
# Measuring one pair directly costs about as much as this many pairs inside a product.
DIRECT_COST = 24


class Block(NamedTuple):
    """Some queries that lie close together, and the order in which they visit the tiles."""

    points: Floats  # (n_queries, n_features), the caller's coordinates
    transformed: Floats  # (n_queries, n_features)
    box_axes: Floats  # (n_box_axes, n_queries): the leading axes again, transposed
    norms: Floats  # (n_queries, n_stages)
    groups: Ints  # (n_queries,)
    limits: Floats  # (n_queries,): no pair screened above this is wanted
    route: Ints  # (n_tiles,), nearest first
    route_gaps: Floats  # (n_tiles,): lower bounds on the distance from any query
    scale: float
    rounding: float


class Scratch(NamedTuple):
    """Scratch arrays for one tile's work."""

    gaps: Floats
    live: Ints
    masks: Ints
    left: Floats
    product: Floats
    queries: Ints
    rows: Ints
    bounds: Floats


def make_scratch(n_queries: int, n_features: int) -> Scratch:
    return Scratch(
        gaps=np.empty(n_queries, np.float32),
        live=np.empty(n_queries + 1, np.int64),
        masks=np.empty(_WORDS, np.int64),
        left=np.empty(n_queries * n_features, np.float32),
        product=np.empty(n_queries * TILE, np.float32),
        queries=np.empty(n_queries * TILE, np.int32),
        rows=np.empty(n_queries * TILE, np.int32),
        bounds=np.empty(n_queries * TILE, np.float32),
    )


@compiled(inline="always")
def float32_limit(distance: float, norm: float, rounding: float) -> float:
    """Return the most that a pair at this distance can be screened at. 1e-30 covers underflow."""
    return distance + rounding * (distance + norm) + 1e-30


@compiled(fastmath={"contract", "nnan"})
def _near_box(tiles: Tiles, tile: int, block: Block, scratch: Scratch) -> int:
    """List in ``scratch.live`` the queries that the tile's bounding box does not rule out."""
    gaps, axes, live = scratch.gaps, block.box_axes, scratch.live
    for query in range(len(gaps)):
        gaps[query] = 0
    for axis in range(len(axes)):
        lower, upper = tiles.lower[tile, axis], tiles.upper[tile, axis]
        for query in range(len(gaps)):
            gap = axes[axis, query] - min(max(axes[axis, query], lower), upper)
            gaps[query] += gap * gap
    n_live = 0
    for query in range(len(gaps)):
        live[n_live] = query
        n_live += gaps[query] <= block.limits[query]
    return n_live


@compiled
def _screen_tile(tiles: Tiles, tile: int, block: Block, scratch: Scratch) -> int:
    """Write the pairs that pass the screen to the scratch's queries, rows and bounds."""
    _, live, masks, left, product, queries, rows, bounds = scratch
    n_stages, n_features = len(tiles.stages) - 1, block.transformed.shape[1]
    n_live, n_found = _near_box(tiles, tile, block, scratch), 0
    for stage in range(n_stages):
        if n_live == 0:
            break
        start, depth = tiles.stages[stage], tiles.stages[stage + 1] - tiles.stages[stage]
        for slot in range(n_live):
            # Unsigned indices spare Numba's check for negative ones, which blocks vectorising.
            query, target = live[slot], slot * depth
            for axis in range(depth):
                left[np.uint64(target + axis)] = block.transformed[query, np.uint64(start + axis)]
        right = (tile * n_features + start) * TILE
        gemm(product, left, tiles.coordinates, right, (n_live, depth, TILE), stage > 0)

        norms = (tile * n_stages + stage) * TILE
        worth_deepening = (
            TILE if stage == n_stages - 1 else TILE * (start + depth) // (n_features * DIRECT_COST)
        )
        n_deeper = 0
        for slot in range(n_live):
            query = live[slot]
            norm = block.norms[query, stage]
            limit, n_passed = block.limits[query] - norm, 0
            for word in range(_WORDS):
                lane = word * LANES
                mask = sums_at_most(product, slot * TILE + lane, tiles.norms, norms + lane, limit)
                if mask:
                    mask &= different_from(tiles.groups, tile * TILE + lane, block.groups[query])
                masks[word] = mask
                n_passed += count_bits(mask)
            if n_passed > worth_deepening:
                if n_deeper < slot:
                    for lane in range(TILE):
                        product[np.uint64(n_deeper * TILE + lane)] = product[
                            np.uint64(slot * TILE + lane)
                        ]
                live[n_deeper] = query
                n_deeper += 1
            elif n_passed:
                for word in range(_WORDS):
                    mask = masks[word]
                    while mask:
                        lane = word * LANES + lowest_bit(mask)
                        mask &= mask - 1
                        queries[n_found], rows[n_found] = query, tiles.rows[tile, lane]
                        bounds[n_found] = (
                            product[slot * TILE + lane] + tiles.norms[tile, stage, lane] + norm
                        )
                        n_found += 1
        n_live = n_deeper
    return n_found


@compiled
def _partition(distances: Floats, rows: Ints, start: int, stop: int) -> int:
    """Split a range around its middle entry, by distance and then row, without branching."""
    middle, last = (start + stop) // 2, stop - 1
    pivot, pivot_row = distances[middle], rows[middle]
    distances[middle], rows[middle] = distances[last], rows[last]
    split = np.uint64(start)
    for entry in range(np.uint64(start), np.uint64(last)):
        distance, row = distances[entry], rows[entry]
        distances[entry], rows[entry] = distances[split], rows[split]
        distances[split], rows[split] = distance, row
        split += np.uint64((distance < pivot) | ((distance == pivot) & (row < pivot_row)))
    distances[last], rows[last] = distances[split], rows[split]
    distances[split], rows[split] = pivot, pivot_row
    return np.int64(split)  # type: ignore[return-value]


@compiled
def _partial_sort(
    distances: Floats, rows: Ints, start: int, stop: int, first: int, last: int
) -> None:
    """Quicksort a range just far enough that entries ``first`` to ``last`` are in their places."""
    while stop - start > 1 and start <= last and first < stop:
        split = _partition(distances, rows, start, stop)
        # Recursing into the shorter side keeps the stack shallow.
        if split - start < stop - split:
            _partial_sort(distances, rows, start, split, first, last)
            start = split + 1
        else:
            _partial_sort(distances, rows, split + 1, stop, first, last)
            stop = split


@compiled
def scan_nearest(
    points: Floats,
    tiles: Tiles,
    block: Block,
    scratch: Scratch,
    k: int,
    distances: Floats,
    rows: Ints,
    counts: Ints,
) -> None:
    """Leave each query's k nearest, in order, at the start of its share of the flat outputs.

    A share is longer than k. Candidates are appended until it is full and then cut back to the
    best k, which costs less for each than a heap does.
    """
    n_queries = len(counts)
    share = len(rows) // n_queries
    for visit in range(len(block.route)):
        widest = 0.0
        for query in range(n_queries):
            widest = max(widest, block.limits[query])
        if block.route_gaps[visit] > widest:
            break
        for pair in range(_screen_tile(tiles, block.route[visit], block, scratch)):
            query, row = scratch.queries[pair], scratch.rows[pair]
            if scratch.bounds[pair] > block.limits[query]:
                continue
            start = query * share
            distances[start + counts[query]] = squared_distance(
                block.points, query, points, row, block.scale
            )
            rows[start + counts[query]] = row
            counts[query] += 1
            if counts[query] == share:
                kth = start + k - 1
                _partial_sort(distances, rows, start, start + share, kth, kth)
                counts[query] = k
                block.limits[query] = float32_limit(
                    distances[kth], block.norms[query, -1], block.rounding
                )
    for query in range(n_queries):
        start = query * share
        _partial_sort(distances, rows, start, start + counts[query], start, start + k - 1)


@compiled
def scan_within(
    points: Floats,
    tiles: Tiles,
    block: Block,
    scratch: Scratch,
    radii: Floats,
    visit: int,
    queries: Ints,
    rows: Ints,
    distances: Floats,
) -> tuple[int, int]:
    """List the pairs within each query's radius, from one stop on the route until room runs out.

    Return the stop to go on from, and the number of pairs listed.
    """
    widest, n_found = 0.0, 0
    for query in range(len(radii)):
        block.limits[query] = float32_limit(radii[query], block.norms[query, -1], block.rounding)
        widest = max(widest, block.limits[query])
    while visit < len(block.route) and block.route_gaps[visit] <= widest:
        if n_found + len(scratch.rows) > len(rows):
            return visit, n_found
        for pair in range(_screen_tile(tiles, block.route[visit], block, scratch)):
            query, row = scratch.queries[pair], scratch.rows[pair]
            queries[n_found], rows[n_found] = query, row
            distances[n_found] = squared_distance(block.points, query, points, row, block.scale)
            n_found += distances[n_found] < radii[query]
        visit += 1
    return len(block.route), n_found
