"""Products of dense rows that are mostly zero, yet too full for a sparse matrix to pay.

One-hot tables and line drawings are such. A row's products with 64 others are the sum of a few
rows of their transpose, a *panel*, which stays in the nearest cache while all rows pass by.
"""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._intrinsics import LANES, sum_rows
from marginlearn.compute._simd import aligned

# Up to this share of entries that are not zero, skipping the others beats BLAS.
MAX_DENSITY = 0.25
FEWEST_ROWS = 2 * LANES


class Entries(NamedTuple):
    """The non-zero entries of some rows.

    Row i has those from ``starts[i]`` to ``starts[i + 1]``.
    """

    starts: Ints
    axes: Ints
    weights: Floats


def is_mostly_zero(rows: Floats) -> bool:
    """Estimate from a sample whether the rows are at most ``MAX_DENSITY`` full."""
    sample = rows[:: 1 + len(rows) // 32]
    return bool(np.count_nonzero(sample) <= MAX_DENSITY * sample.size)


def entries(rows: Floats) -> Entries:
    places, width = np.flatnonzero(rows != 0), rows.shape[1]
    starts = np.searchsorted(places, width * np.arange(len(rows) + 1))
    return Entries(starts, places % width, rows.ravel()[places])


def lay_out(rows: Floats) -> Floats:
    """Return panels of shape (n_panels, n_features, LANES). The last overlaps the one before it."""
    firsts = np.minimum(np.arange(0, len(rows), LANES), len(rows) - LANES)
    panels = aligned(len(firsts) * rows.shape[1] * LANES, rows.dtype).reshape(
        len(firsts), -1, LANES
    )
    for panel, first in zip(panels, firsts, strict=True):
        panel[:] = rows[first : first + LANES].T
    return panels


def multiply(left: Entries, panels: Floats, n_columns: int) -> Floats:
    values = np.empty((len(left.starts) - 1, n_columns), panels.dtype)
    _fill(values, left.starts, left.axes, left.weights.astype(panels.dtype, copy=False), panels)
    return values


@compiled
def _fill(values: Floats, starts: Ints, axes: Ints, weights: Floats, panels: Floats) -> None:
    n_rows, n_columns = values.shape
    for number in range(len(panels)):
        panel, first = panels[number], min(number * LANES, n_columns - LANES)
        for row in range(n_rows):
            span = starts[row], starts[row + 1]
            sum_rows(values, row * n_columns + first, panel, axes, weights, span)
