"""Searches that stream past every point, for when a matrix product would not pay.

Each takes one of ``n_parts`` interleaved shares of the points, so that threads can share a query.
Shares keep their distances reduced until they are merged, since a square root can make a tie.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._heap import Metric, clear, expand, offer, screen_limit, sort
from marginlearn.compute._intrinsics import LANES, count_bits, lowest_bit, sums_at_most
from marginlearn.compute._scan import DIRECT_COST, float32_limit
from marginlearn.compute._tiles import TILE, Tiles, centred

# This many values stay in cache while every query visits them.
_CHUNK_VALUES = 2**12


@compiled(fastmath={"reassoc", "contract", "nnan", "nsz"})
def _screen_rows(query: Floats, points: Floats, metric: Metric, screened: Floats) -> None:
    scale = metric.scale
    # A loop for each norm, or none would be vectorised.
    for row in range(len(points)):
        total = 0.0
        if metric.norm == 2:
            for axis in range(len(query)):
                gap = (query[axis] - points[row, axis]) * scale
                total += gap * gap
        elif metric.norm == 1:
            for axis in range(len(query)):
                total += abs(query[axis] - points[row, axis]) * scale
        else:
            for axis in range(len(query)):
                gap = abs(query[axis] - points[row, axis]) * scale
                total = gap if gap > total else total
        screened[row] = total


@compiled
def sweep_rows(
    points: Floats,
    groups: Ints,
    queries: Floats,
    query_groups: Ints,
    metric: Metric,
    distances: Floats,
    rows: Ints,
    part: int,
    n_parts: int,
) -> None:
    """Write each query's nearest in order, from the caller's own coordinates."""
    size = 1 + _CHUNK_VALUES // points.shape[1]
    screened = np.empty(size)
    clear(distances, rows)
    for start in range(part * size, len(points), n_parts * size):
        chunk = points[start : start + size]
        for query in range(len(queries)):
            _screen_rows(queries[query], chunk, metric, screened)
            limit = screen_limit(distances[query, 0], metric)
            for slot in range(len(chunk)):
                if screened[slot] <= limit:
                    if len(query_groups) and groups[start + slot] == query_groups[query]:
                        continue
                    offer(queries, query, points, start + slot, metric, distances, rows)
                    limit = screen_limit(distances[query, 0], metric)
    sort(distances, rows)
    if n_parts == 1:
        expand(distances, metric)


@compiled
def sweep_tiles(
    tiles: Tiles,
    centre: Floats,
    axes: Floats,
    rounding: float,
    points: Floats,
    queries: Floats,
    metric: Metric,
    distances: Floats,
    rows: Ints,
    part: int,
    n_parts: int,
) -> None:
    """Write each query's nearest in order, screening in float32 as a scan does.

    ``centre``, ``axes`` and ``rounding`` are the transform's. Where it has no axes, they are empty.
    """
    coordinates, tile_norms, tile_rows, _, lower, upper, stages = tiles
    n_stages, n_tiles = len(stages) - 1, (len(tile_rows) - part + n_parts - 1) // n_parts
    norms, gaps, transformed = (
        np.empty(n_stages),
        np.empty(n_tiles),
        np.empty(len(centre), np.float32),
    )
    turned = np.empty(len(centre))
    product, masks = np.empty(TILE, np.float32), np.empty(TILE // LANES, np.int64)
    clear(distances, rows)
    for query in range(len(queries)):
        _transform(queries, query, centre, metric.scale, axes, turned, transformed)
        norm, nearest, limit = 0.0, 0, np.inf
        for stage in range(n_stages):
            for axis in range(stages[stage], stages[stage + 1]):
                norm += np.float64(transformed[axis]) ** 2
            norms[stage] = norm
        for slot in range(n_tiles):
            gaps[slot] = _box_gap(transformed, lower, upper, part + slot * n_parts)
            nearest = slot if gaps[slot] < gaps[nearest] else nearest
        # The nearest tile comes first, for a tight limit. The others follow in memory's order.
        for visit in range(n_tiles):
            slot = (nearest + visit) % n_tiles
            if gaps[slot] > limit:
                continue
            tile = part + slot * n_parts
            for lane in range(TILE):
                product[lane] = 0
            stage = 0
            for stage in range(n_stages):
                _multiply(transformed, coordinates, tile, stages[stage], stages[stage + 1], product)
                offset, n_passed = (tile * n_stages + stage) * TILE, 0
                for word in range(len(masks)):
                    lane = word * LANES
                    masks[word] = sums_at_most(
                        product, lane, tile_norms, offset + lane, limit - norms[stage]
                    )
                    n_passed += count_bits(masks[word])
                if n_passed * DIRECT_COST * stages[-1] <= TILE * stages[stage + 1]:
                    break
            for word in range(len(masks)):
                mask = masks[word]
                while mask:
                    lane = word * LANES + lowest_bit(mask)
                    mask &= mask - 1
                    if product[lane] + tile_norms[tile, stage, lane] + norms[stage] <= limit:
                        row = np.int64(tile_rows[tile, lane])
                        offer(queries, query, points, row, metric, distances, rows)
                        limit = float32_limit(distances[query, 0], norm, rounding)
    sort(distances, rows)
    if n_parts == 1:
        expand(distances, metric)


@compiled(_nrt=False, fastmath={"contract", "nnan", "nsz"})
def _transform(
    queries: Floats,
    query: int,
    centre: Floats,
    scale: float,
    axes: Floats,
    turned: Floats,
    transformed: Floats,
) -> None:
    """Transform one query as `Transform.of` does.

    That method's calls to NumPy would take as long as a small search.
    """
    for axis in range(len(centre)):
        turned[axis] = 0.0 if len(axes) else centred(queries[query, axis], centre[axis], scale)
    for feature in range(len(axes)):
        value = centred(queries[query, feature], centre[feature], scale)
        for axis in range(len(centre)):
            turned[axis] += value * axes[feature, axis]
    for axis in range(len(centre)):
        transformed[axis] = turned[axis]


@compiled(_nrt=False, fastmath={"reassoc", "contract", "nnan", "nsz"})
def _box_gap(transformed: Floats, lower: Floats, upper: Floats, tile: int) -> float:
    total = np.float32(0)
    for axis in range(lower.shape[1]):
        own = transformed[axis]
        gap = own - min(max(own, lower[tile, axis]), upper[tile, axis])
        total += gap * gap
    return total  # type: ignore[return-value]


@compiled(_nrt=False, fastmath={"contract"})
def _multiply(
    transformed: Floats,
    coordinates: Floats,
    tile: int,
    start: int,
    stop: int,
    product: Floats,
) -> None:
    """Add four axes at a time. They lie far apart, since memory is prefetched page by page."""
    step = (stop - start) // 4
    for axis in range(start, start + step):
        second, third, fourth = axis + step, axis + 2 * step, axis + 3 * step
        a, b, c, d = transformed[axis], transformed[second], transformed[third], transformed[fourth]
        for lane in range(TILE):
            product[lane] = (
                product[lane]
                + a * coordinates[tile, axis, lane]
                + b * coordinates[tile, second, lane]
                + c * coordinates[tile, third, lane]
                + d * coordinates[tile, fourth, lane]
            )
    for axis in range(start + 4 * step, stop):
        a = transformed[axis]
        for lane in range(TILE):
            product[lane] += a * coordinates[tile, axis, lane]
