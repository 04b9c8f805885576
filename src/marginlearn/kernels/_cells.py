"""Split a learned space into cells of about equal size, each time across its widest direction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import row_blocks

_AXES = 16
_SAMPLED_ROWS = 4000


@dataclass(frozen=True)
class Cells:
    """A complete binary tree, in which node n has the children 2n + 1 and 2n + 2."""

    axes: Floats  # from the features to the learned space's widest directions
    normals: Floats  # of each node's plane, in those directions
    offsets: Floats

    @classmethod
    def whole(cls, n_features: int) -> Self:
        return cls(np.empty((n_features, 0)), np.empty((0, 0)), np.empty(0))

    @classmethod
    def fit(cls, Z: Floats, map: Floats, most_rows: int) -> Self:
        sample = Z[:: 1 + len(Z) // _SAMPLED_ROWS].astype(np.float64)
        widest = _widest(sample * map if map.ndim == 1 else sample @ map, _AXES)
        axes = map[:, None] * widest if map.ndim == 1 else map @ widest
        places = _project(Z, axes)
        n_nodes = 2 ** int(np.ceil(np.log2(len(Z) / most_rows))) - 1
        members, normals, offsets = (
            [np.arange(len(Z))],
            np.zeros((n_nodes, axes.shape[1])),
            np.zeros(n_nodes),
        )
        for node in range(n_nodes):
            own = places[rows := members[node]]
            if len(rows):
                normals[node] = _widest(own[:: 1 + len(own) // _SAMPLED_ROWS], 1)[:, 0]
                offsets[node] = _between_middle(own @ normals[node])
            is_above = own @ normals[node] > offsets[node]
            members += [rows[~is_above], rows[is_above]]
        return cls(axes, normals, offsets)

    def __len__(self) -> int:
        return len(self.offsets) + 1

    def project(self, Z: Floats) -> Floats:
        return _project(Z, self.axes)

    def find(self, places: Floats) -> Ints:
        """Return the cell of each row that `project` gave."""
        nodes = np.zeros(len(places), np.intp)
        for _ in range(len(self).bit_length() - 1):
            heights = np.einsum("ij,ij->i", places, self.normals[nodes])
            nodes = 2 * nodes + 1 + (heights > self.offsets[nodes])
        return nodes - len(self.offsets)

    def nearest_rows(self, places: Floats, homes: Ints, cell: int, count: int) -> Ints:
        """Return a cell's rows and then those least far beyond its planes, ``count`` in all."""
        node, outside = cell + len(self.offsets), np.where(homes == cell, -1.0, 0)
        while node:
            side, node = 1 if node % 2 else -1, (node - 1) // 2
            outside += (side * (places @ self.normals[node] - self.offsets[node])).clip(0) ** 2
        return (
            np.sort(np.argpartition(outside, count)[:count])
            if count < len(homes)
            else np.arange(len(homes))
        )


def _project(Z: Floats, axes: Floats) -> Floats:
    return np.concatenate([Z[rows] @ axes for rows in row_blocks(len(Z), 4096)])


def _widest(points: Floats, count: int) -> Floats:
    centred = points - points.mean(axis=0)
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]


def _between_middle(heights: Floats) -> float:
    """Return a cut near the median that no row lies on, so that rounding moves none across it."""
    distinct = np.unique(heights.round(5))
    place = min(int(np.searchsorted(distinct, np.median(heights))), len(distinct) - 1)
    return float(distinct[place] + (distinct[place - 1] if place else distinct[0] + 1)) / 2
