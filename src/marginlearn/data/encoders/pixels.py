"""Encode images as their pixels, and put a column's high-depth images on one scale.

A 16-bit file may hold 10- or 12-bit data, and a file of floats any range. Scaling each image by its
own range would hide that one is brighter than another, so the training images set one for all.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.data.columns.images import COLOUR_SIDE, GREY_SIDE, HighDepth, Picture

# In units of white. It has room for signed data and brighter images, and tames hot pixels.
LEVEL_RANGE = (-2, 2)


def white_levels(pictures: list[Picture]) -> dict[str, float]:
    """Find the value that stands for white among high-depth integers, and among floats."""
    found: dict[str, float] = {}
    for depth in filter(None, (each.high_depth for each in pictures)):
        found[depth.type] = max(depth.white, found.get(depth.type, 0))
    return found


def white_of(depth: HighDepth, whites: Mapping[str, float]) -> float:
    """Return the training images' white level or, if none was of this type, the image's own."""
    white = whites.get(depth.type, depth.white)
    if depth.white > 1.5 * LEVEL_RANGE[1] * white:
        warnings.warn(
            f"Some images have values far above {white:g}, which was white in training, so their "
            "bright parts are lost; scale them as the training images were, or fit on both.",
            stacklevel=2,
        )
    return white


@dataclass(frozen=True)
class Pixels:
    """Brightness on a fine grid, and colour on a coarse one. Its fields are stored."""

    name: ClassVar[str] = "pixels"
    version: int = 2  # 1 reduces every image to 8 bits, by the whole range of its type
    whites: dict[str, float] = field(default_factory=dict)

    def fit(self, cells: list[Picture]) -> Self:
        return replace(self, whites=white_levels(cells))

    def transform(self, cells: list[Picture]) -> Floats:
        """Convert images to vectors. A colour cell weighs as much as the pixels it covers."""
        vectors = np.array([each.pixels for each in cells], np.float32)
        vectors /= 255
        for vector, each in zip(vectors, cells, strict=True):
            if (depth := each.high_depth) and self.version > 1:
                levels = depth.levels.astype(np.float64) / white_of(depth, self.whites)
                vector[: GREY_SIDE**2] = levels.clip(*LEVEL_RANGE)
        vectors[:, GREY_SIDE**2 :] -= np.float32(128) / 255
        vectors[:, GREY_SIDE**2 :] *= GREY_SIDE // COLOUR_SIDE
        vectors /= GREY_SIDE
        return vectors
