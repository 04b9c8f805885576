"""Lay points out in float32 tiles, so that a search can skip most of them.

The tiles hold a *sketch* of the points: centred, scaled, and turned onto their principal axes.
Distances in the sketch only screen candidates, and three things make that cheap:

- A tile holds points that lie close together, so its bounding box rules it out for most queries.
- The leading axes carry most of every distance, and any part of a sum of squares is a lower
  bound on it. So the product is taken in stages, and most pairs drop out after the first.
- Centring keeps the rounding error small, and `Sketch.rounding` bounds what is left.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints, power_of_two_scale
from marginlearn.compute._threads import Workers, row_blocks

TILE = 256
_BOX_AXES = 16
_FIRST_STAGE = 32
_AXES_SAMPLE = 2048
_MAX_ROTATED_FEATURES = 1024
_FARTHEST = 1e12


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
class Sketch:
    """The map from the caller's coordinates to those of the tiles."""

    centre: Floats
    scale: float
    axes: Floats | None

    @classmethod
    def fit(cls, points: Floats) -> Self:
        n_points, n_features = points.shape
        sample = points[:: -(-n_points // _AXES_SAMPLE)]
        # The median of a few rows: one outlier would drag the mean far from all the others.
        few = sample[:: -(-len(sample) // 31)]
        centre = np.sort(few, axis=0)[len(few) // 2]
        scale = power_of_two_scale(
            max((points.max(0) - centre).max(), (centre - points.min(0)).max())
        )
        if n_points <= max(4 * TILE, n_features) or n_features > _MAX_ROTATED_FEATURES:
            return cls(centre, scale, None)
        sample = (sample - centre) * scale
        sample -= sample.mean(axis=0)
        return cls(centre, scale, np.linalg.eigh(sample.T @ sample)[1][:, ::-1].copy())

    @property
    def rounding(self) -> float:
        """A bound ``r`` such that a screened value exceeds ``D`` by at most ``r (D + ‖q‖²)``.

        A float32 sum of d products errs by at most d·2⁻²⁴ of its terms' sizes, here
        ‖q‖² + ‖p‖², and ‖p‖² ≤ 2‖q‖² + 2D. The 16 covers the other roundings.
        """
        return 3 * (len(self.centre) + 16) * 2.0**-24

    def apply(self, points: Floats, workers: Workers, n_axes: int | None = None) -> Floats:
        """Onto the leading ``n_axes``, or onto all."""
        sketched = np.empty(points[:, :n_axes].shape, np.float32)

        def sketch_block(block: slice) -> None:
            sketched[block] = self.of(points[block], n_axes)

        workers.map(sketch_block, row_blocks(len(points), 1 + 2**17 // points.shape[1]))
        return sketched

    def of(self, points: Floats, n_axes: int | None = None) -> Floats:
        part = points - self.centre
        # Drawing a remote query nearer keeps float32 finite, and a lower bound a lower bound.
        np.clip(part, -_FARTHEST / self.scale, _FARTHEST / self.scale, out=part)
        part *= self.scale
        turned = part[:, :n_axes] if self.axes is None else part @ self.axes[:, :n_axes]
        return turned.astype(np.float32)


def spatial_order(sketched: Floats, leaf_size: int) -> Ints:
    """Order rows as the leaves of a k-d tree, each but the last of exactly ``leaf_size`` rows."""
    order = np.arange(len(sketched))
    nodes = [order]
    while nodes:
        node = nodes.pop()
        if len(node) > leaf_size:
            sample = sketched[node[:: 1 + len(node) // 64], :_BOX_AXES]
            sample -= sample.sum(axis=0) / len(sample)
            widest = np.einsum("ij,ij->j", sample, sample).argmax()
            middle = -(-len(node) // leaf_size) // 2 * leaf_size
            node[:] = node[np.argpartition(sketched[node, widest], middle)]
            nodes += [node[:middle], node[middle:]]
    return order


def stage_norms(sketched: Floats, stages: Ints) -> Floats:
    """Squared norms of shape (n_rows, n_stages), over the axes up to each stage's end."""
    parts = (sketched[:, start:stop] for start, stop in pairwise(stages))
    squares = [np.einsum("ij,ij->i", part, part, dtype=np.float64) for part in parts]
    return np.cumsum(np.column_stack(squares), axis=1)


def build_tiles(points: Floats, sketch: Sketch, groups: Ints, workers: Workers) -> Tiles:
    """Wide points are sketched tile by tile, so that the whole sketch is held only once."""
    n_points, n_features = points.shape
    n_tiles, n_box_axes = -(-n_points // TILE), min(n_features, _BOX_AXES)
    stages, leading = _stages(n_features), sketch.apply(points, workers, n_box_axes)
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
        sketched = leading[own] if n_box_axes == n_features else sketch.of(points[own])
        norms = stage_norms(sketched, stages)
        tiles.norms[some] = norms.reshape(-1, TILE, norms.shape[1]).transpose(0, 2, 1)
        coordinates = tiles.coordinates[some]
        coordinates[:] = sketched.reshape(-1, TILE, n_features).transpose(0, 2, 1)
        tiles.lower[some] = coordinates[:, :n_box_axes].min(axis=2)
        tiles.upper[some] = coordinates[:, :n_box_axes].max(axis=2)
        coordinates *= -2

    workers.map(fill, row_blocks(n_tiles, 1 + 512 // n_features))
    tiles.norms[-1, :, n_points - (n_tiles - 1) * TILE :] = np.nan
    return tiles


def _stages(n_features: int) -> Ints:
    """Stages double in depth, so that looking between them costs little when nothing drops out."""
    stages, stop = [0], _FIRST_STAGE
    while 1.5 * stop < n_features:
        stages.append(stop)
        stop *= 2
    return np.array([*stages, n_features])
