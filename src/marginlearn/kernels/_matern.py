"""Tiles of a mix of Matérn kernels: one product, then one fused pass while it is in cache.

    k(r) = rough · exp(−r) + smooth · (1 + √3 r) exp(−√3 r),    r = √(‖a − b‖² + ε²)

ε keeps the square root from magnifying float32's rounding between near rows, and the gradient
finite at equal ones. The kernel stays positive definite.
"""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import (
    as_written,
    broadcast,
    exp_negative,
    full,
    lanes,
    load_some,
    maximum,
    square_root,
    store_some,
)
from marginlearn.compute._threads import Workers, row_blocks

SQUARED_EPSILON = 1e-4  # Stored models depend on it.
TILE = 256


class Matern(NamedTuple):
    rough: float  # the weight of the Matérn ½ kernel
    smooth: float  # and of the 3/2

    def values(self, A: Floats, B: Floats) -> Floats:
        """Return the kernel between all rows, in their precision."""
        # NumPy rounds differently. A fit has loaded the kernel by now, so no model depends on this.
        if _apply.is_spared and A.dtype == np.float64:
            squares = np.square(A).sum(axis=1)[:, None] + np.square(B).sum(axis=1) - 2 * A @ B.T
            r = np.sqrt(squares.clip(0) + SQUARED_EPSILON)
            return self.rough * np.exp(-r) + self.smooth * (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)
        return self._tile(A, B, False)[0]

    def values_and_slopes(self, A: Floats, B: Floats) -> tuple[Floats, Floats]:
        """Return k and −(dk/dr) / r. The gradient of k(a, b) in a is that slope times b − a."""
        return self._tile(A, B, True)

    def lower_triangle(self, A: Floats, linear: Floats | None, workers: Workers) -> Floats:
        """Return the kernel matrix plus ``linear @ linear.T``, set on and below its diagonal."""
        K = np.empty((len(A), len(A)), A.dtype)

        def fill(rows: slice) -> None:
            for columns in row_blocks(rows.stop, 4 * TILE):
                tile = self.values(A[rows], A[columns])
                K[rows, columns] = (
                    tile if linear is None else tile + linear[rows] @ linear[columns].T
                )

        workers.map(fill, reversed(row_blocks(len(A), TILE)))
        return K

    def of_products(
        self, products: Floats, left: Floats, right: Floats, has_slopes: bool = False
    ) -> tuple[Floats, Floats]:
        """Turn inner products into values in place, given each side's squared norms."""
        slopes = np.empty_like(products) if has_slopes else products[:0]
        _apply(products.reshape(-1), slopes.reshape(-1), left, right, *map(float, self))
        return products, slopes

    def _tile(self, A: Floats, B: Floats, has_slopes: bool) -> tuple[Floats, Floats]:
        left, right = (np.einsum("ij,ij->i", each, each) for each in (A, B))
        return self.of_products(A @ B.T, left, right, has_slopes)


@compiled(_nrt=False)
def _apply(
    values: Floats, slopes: Floats, left: Floats, right: Floats, rough: float, smooth: float
) -> None:
    as_written()
    width, zero = len(right), full(values, 0)
    for row in range(len(left)):
        start, norm = row * width, broadcast(left, row)
        for j in range(0, width, lanes(values)):
            product = load_some(values, start + j, width - j)
            squared = maximum(norm + load_some(right, j, width - j) - product - product, zero)
            r = square_root(squared + SQUARED_EPSILON)
            scaled = r * 1.7320508075688772
            first, second = exp_negative(zero - r, zero - scaled)
            first, second = first * rough, second * smooth
            store_some(values, start + j, width - j, first + second + second * scaled)
            if len(slopes):
                store_some(slopes, start + j, width - j, first / r + second * 3)
