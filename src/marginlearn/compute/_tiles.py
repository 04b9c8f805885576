"""Lay points out in float32 tiles, so that a search can skip most of them.

The tiles hold a transformed copy of the points: centred, scaled and, where that pays, rotated onto
their principal axes. Distances there only screen candidates, and three things make that cheap:

- A tile holds points that lie close together, so its bounding box rules it out for most queries.
- The leading axes carry most of every distance, and any part of a sum of squares is a lower
  bound on it. So the product is taken in stages, and most pairs drop out after the first.
- Centring keeps the rounding error small, and `Transform.rounding` bounds what is left.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints, power_of_two_scale
from marginlearn.compute._compiling import compiled
from marginlearn.compute._threads import Workers, row_blocks

TILE = 256
_BOX_AXES = 16
_FIRST_STAGE = 32
_AXES_SAMPLE = 2048
_MAX_ROTATED_FEATURES = 1024
_FARTHEST = 1e12
_BLOCK_VALUES = 2**17
# Rows are transposed this many at a time, so that each line of the cache is written whole.
_STRIP = 16


class Tiles(NamedTuple):
    """Reference points as the kernels read them. The last tile is padded with NaN norms."""

    coordinates: Floats  # (n_tiles, n_features, TILE), times -2
    norms: Floats  # (n_tiles, n_stages, TILE): squared, over the axes up to each stage's end
    rows: Ints  # (n_tiles, TILE): the caller's row numbers
    groups: Ints  # (n_tiles, TILE)
    lower: Floats  # (n_tiles, n_box_axes): corners of the bounding boxes
    upper: Floats
    stages: Ints  # (n_stages + 1,): the first axis of each stage, then n_features


@dataclass(frozen=True)
class Transform:
    """The map from the caller's coordinates to those of the tiles."""

    centre: Floats
    scale: float
    axes: Floats | None

    @classmethod
    def fit(cls, points: Floats, scale: float, rotate: bool = False) -> Self:
        """Choose the centre and, with ``rotate``, the principal axes.

        ``scale`` comes from `scale_of`. Axes that would gain nothing are left as they are.
        """
        n_points, n_features = points.shape
        sample = points[:: -(-n_points // _AXES_SAMPLE)]
        # The median of a few rows: one outlier would drag the mean far from all the others.
        few = sample[:: -(-len(sample) // 31)]
        centre = np.sort(few, axis=0)[len(few) // 2]
        if not rotate:
            return cls(centre, scale, None)
        sample = (sample - centre) * scale
        sample -= sample.mean(axis=0)
        variances, axes = np.linalg.eigh(sample.T @ sample)
        # A sample of pure noise gives its leading half of the axes a little less than this share.
        by_chance = 0.55 + 0.45 * np.sqrt(n_features / len(sample))
        is_flat = variances[n_features // 2 :].sum() <= by_chance * variances.sum()
        is_wide = n_features > _FIRST_STAGE
        return cls(centre, scale, None if is_flat and is_wide else axes[:, ::-1].copy())

    @property
    def rounding(self) -> float:
        """A bound ``r`` such that a screened value exceeds ``D`` by at most ``r (D + ‖q‖²)``.

        A float32 sum of d products errs by at most d·2⁻²⁴ of its terms' sizes, here
        ‖q‖² + ‖p‖², and ‖p‖² ≤ 2‖q‖² + 2D. The 16 covers the other roundings.
        """
        return 3 * (len(self.centre) + 16) * 2.0**-24

    def apply(self, points: Floats, workers: Workers, n_axes: int | None = None) -> Floats:
        """Transform the points, keeping the leading ``n_axes`` or by default all."""
        points, transformed = read_only(points), np.empty(points[:, :n_axes].shape, np.float32)

        def transform_block(block: slice) -> None:
            transformed[block] = self.of(points, np.arange(block.start, block.stop), n_axes)

        workers.map(transform_block, row_blocks(len(points), 1 + _BLOCK_VALUES // points.shape[1]))
        return transformed

    def of(self, points: Floats, rows: Ints, n_axes: int | None = None) -> Floats:
        width = n_axes if n_axes and self.axes is None else len(self.centre)
        part = np.empty((len(rows), width))
        _centre(read_only(points), rows, self.centre, self.scale, part)
        return part if self.axes is None else part @ self.axes[:, :n_axes]


def read_only(points: Floats) -> Floats:
    """Return a read-only view in float64 and C order.

    Memory maps then need no kernels of their own.
    """
    view = np.ascontiguousarray(points, np.float64).view()
    view.setflags(write=False)
    return view


def scale_of(points: Floats, workers: Workers) -> float:
    """Return the power of two that brings the differences between points to about 1."""
    points = read_only(points)
    if _widest_gap.is_spared and points.size <= 2**24:
        with np.errstate(over="ignore"):
            return power_of_two_scale(
                np.abs([points.min(axis=0), points.max(axis=0)] - points[0]).max()
            )
    blocks = row_blocks(len(points), 1 + 8 * _BLOCK_VALUES // points.shape[1])
    gaps = workers.map(lambda block: _widest_gap(points[block], points[0]), blocks)
    return power_of_two_scale(max(gaps))


def rotation_pays(shape: tuple[int, ...], n_queries: int) -> bool:
    """Return whether rotating onto the principal axes costs less than it may save."""
    n_points, n_features = shape
    if n_points <= max(4 * TILE, n_features) or n_features > _MAX_ROTATED_FEATURES:
        return False
    cost_in_queries = n_features * (3 + (27 * n_features + _AXES_SAMPLE) / n_points)
    return n_features <= _FIRST_STAGE or n_queries >= cost_in_queries


@compiled(fastmath={"nnan", "nsz"})
def _widest_gap(points: Floats, origin: Floats) -> float:
    gaps = np.empty(len(origin))
    for axis in range(len(origin)):
        gaps[axis] = 0.0
    for row in range(len(points)):
        for axis in range(len(origin)):
            gaps[axis] = max(gaps[axis], abs(points[row, axis] - origin[axis]))
    widest = 0.0
    for axis in range(len(origin)):
        widest = max(widest, gaps[axis])
    return widest


@compiled(inline="always")
def centred(value: float, centre: float, scale: float) -> float:
    """Centre, scale and clip one coordinate.

    Drawing a remote query nearer keeps float32 finite, and a lower bound a lower bound.
    """
    return min(max((value - centre) * scale, -_FARTHEST), _FARTHEST)


@compiled(fastmath={"nnan", "nsz"})
def _centre(points: Floats, rows: Ints, centre: Floats, scale: float, part: Floats) -> None:
    for slot in range(len(rows)):
        row = rows[slot]
        for axis in range(part.shape[1]):
            part[slot, axis] = centred(points[row, axis], centre[axis], scale)


def spatial_order(transformed: Floats, leaf_size: int) -> Ints:
    """Order rows as the leaves of a k-d tree, each but the last of exactly ``leaf_size`` rows."""
    order = np.arange(len(transformed))
    nodes = [order]
    while nodes:
        node = nodes.pop()
        if len(node) > leaf_size:
            sample = transformed[node[:: 1 + len(node) // 64], :_BOX_AXES]
            sample -= sample.sum(axis=0) / len(sample)
            widest = np.einsum("ij,ij->j", sample, sample).argmax()
            middle = -(-len(node) // leaf_size) // 2 * leaf_size
            node[:] = node[np.argpartition(transformed[node, widest], middle)]
            nodes += [node[:middle], node[middle:]]
    return order


def stage_norms(transformed: Floats, stages: Ints) -> Floats:
    """Return squared norms of shape (n_rows, n_stages), over the axes up to each stage's end."""
    parts = (transformed[:, start:stop] for start, stop in pairwise(stages))
    squares = [np.einsum("ij,ij->i", part, part, dtype=np.float64) for part in parts]
    return np.cumsum(np.column_stack(squares), axis=1)


def build_tiles(points: Floats, transform: Transform, groups: Ints, workers: Workers) -> Tiles:
    """Lay the points out in tiles, each of points that lie close together.

    Wide points are transformed tile by tile, so that the transformed copy is held only once.
    """
    points, (n_points, n_features) = read_only(points), points.shape
    n_tiles, n_box_axes = -(-n_points // TILE), min(n_features, _BOX_AXES)
    stages, leading = _stages(n_features), transform.apply(points, workers, n_box_axes)
    rows = np.pad(spatial_order(leading, TILE), (0, -n_points % TILE), "edge").reshape(-1, TILE)
    tiles = Tiles(
        coordinates=np.empty((n_tiles, n_features, TILE), np.float32),
        norms=np.empty((n_tiles, len(stages) - 1, TILE), np.float32),
        rows=rows.astype(np.int32),
        groups=groups[rows].astype(np.int32),
        lower=np.empty((n_tiles, n_box_axes), np.float32),
        upper=np.empty((n_tiles, n_box_axes), np.float32),
        stages=stages,
    )

    def fill(some: slice) -> None:
        own = rows[some].ravel()
        if transform.axes is None:
            _fill(tiles, some.start, points, own, transform.centre, transform.scale)
        else:
            turned = read_only(transform.of(points, own))
            _fill(tiles, some.start, turned, np.arange(len(own)), np.zeros(n_features), 1.0)

    workers.map(fill, row_blocks(n_tiles, 1 + 512 // n_features))
    tiles.norms[-1, :, n_points - (n_tiles - 1) * TILE :] = np.nan
    return tiles


@compiled(fastmath={"nnan", "nsz"})
def _fill(
    tiles: Tiles, first: int, points: Floats, rows: Ints, centre: Floats, scale: float
) -> None:
    """Write the coordinates, norms and boxes of as many tiles as ``rows`` fills."""
    coordinates, norms, _, _, lower, upper, stages = tiles
    squares, strip = np.empty(TILE), np.empty((_STRIP, len(centre)), np.float32)
    for tile in range(first, first + len(rows) // TILE):
        for start in range(0, TILE, _STRIP):
            for lane in range(_STRIP):
                row = rows[(tile - first) * TILE + start + lane]
                for axis in range(len(centre)):
                    strip[lane, axis] = centred(points[row, axis], centre[axis], scale)
                for axis in range(lower.shape[1]):
                    value, is_first = strip[lane, axis], start + lane == 0
                    lower[tile, axis] = value if is_first else min(lower[tile, axis], value)
                    upper[tile, axis] = value if is_first else max(upper[tile, axis], value)
            for axis in range(len(centre)):
                for lane in range(_STRIP):
                    coordinates[tile, axis, np.uint64(start + lane)] = (
                        np.float32(-2) * strip[lane, axis]
                    )
        for lane in range(TILE):
            squares[lane] = 0.0
        for stage in range(len(stages) - 1):
            for axis in range(stages[stage], stages[stage + 1]):
                for lane in range(TILE):
                    squares[lane] += np.float64(coordinates[tile, axis, lane]) ** 2
            for lane in range(TILE):
                norms[tile, stage, lane] = squares[lane] / 4


def _stages(n_features: int) -> Ints:
    """Return the first axis of each stage, and then ``n_features``.

    Stages double in depth, so that looking between them costs little when nothing drops out.
    """
    stages, stop = [0], _FIRST_STAGE
    while 1.5 * stop < n_features:
        stages.append(stop)
        stop *= 2
    return np.array([*stages, n_features])
