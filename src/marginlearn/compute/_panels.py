"""Products of a few dense rows with many, for which BLAS would copy the many on every call.

The right side is laid out once in *panels*: each holds one vector's worth of rows, transposed. A
product then reads a panel from start to end, and keeps its sums in registers.
"""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._simd import (
    aligned,
    as_written,
    broadcast,
    full,
    lanes,
    load,
    load_some,
    padded,
    store,
    store_some,
)

# Longer rows are multiplied this many columns at a time, so that a panel stays in the cache.
SEGMENT = 512
_CHUNK_BYTES = 2**17


def lay_out(rows: Floats) -> Floats:
    panels = aligned(padded(len(rows), rows.dtype) * rows.shape[1], rows.dtype)
    pack(panels, read_only(rows), np.arange(len(rows)))
    return panels


def multiply(left: Floats, panels: Floats, n_columns: int) -> Floats:
    if len(left) == 1 and left.dtype == np.float64:  # Float32's error bounds count on segments.
        row = np.empty(padded(n_columns, panels.dtype), panels.dtype)
        multiply_row(row, read_only(left), 0, panels)
        return row[None, :n_columns]
    values = np.empty((len(left), n_columns), panels.dtype)
    _fill(values, read_only(left), panels)
    return values


def read_only(array: Floats) -> Floats:
    """Return a read-only view, so that memory maps and ordinary arrays share one kernel."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view


@compiled(_nrt=False)
def pack(panels: Floats, points: Floats, rows: Ints) -> None:
    """Lay out some rows of ``points``. The last one fills up the last panel."""
    as_written()
    width, depth = lanes(panels), points.shape[1]
    for first in range(0, len(rows), width):
        # A few columns at a time, so that what is written stays in the nearest cache.
        for part in range(0, depth, 128):
            for lane in range(width):
                row, start = rows[min(first + lane, len(rows) - 1)], first * depth + lane
                for axis in range(part, min(part + 128, depth)):
                    panels[np.uint64(start + axis * width)] = points[
                        np.uint64(row), np.uint64(axis)
                    ]


@compiled(_nrt=False)
def multiply_row(values: Floats, points: Floats, row: int, panels: Floats) -> None:
    """Fill ``values``, of whole vectors, with one row's products. Four panels go at a time."""
    as_written()
    width, depth = lanes(panels), points.shape[1]
    last = len(values) - width
    for i in range(0, len(values), 4 * width):
        j, k, m = min(i + width, last), min(i + 2 * width, last), min(i + 3 * width, last)
        a = b = c = d = full(values, 0)
        for axis in range(depth):
            x, step = broadcast(points, row * depth + axis), axis * width
            a += x * load(panels, i * depth + step)
            b += x * load(panels, j * depth + step)
            c += x * load(panels, k * depth + step)
            d += x * load(panels, m * depth + step)
        store(values, i, a)
        store(values, j, b)
        store(values, k, c)
        store(values, m, d)


@compiled(_nrt=False, forceinline=True)
def six_rows(first: int, n_rows: int) -> Any:
    """Return six row numbers.

    Near the end the last repeats, which costs less than a loop for the rest.
    """
    last = n_rows - 1
    two, three, four = min(first + 1, last), min(first + 2, last), min(first + 3, last)
    return first, two, three, four, min(first + 4, last), min(first + 5, last)


@compiled(_nrt=False, forceinline=True)
def times_panel(left: Floats, rows: Any, start: int, stop: int, panels: Floats, offset: int) -> Any:
    """Multiply six rows of ``left``, from column ``start`` to ``stop``, by one panel.

    The panel begins at ``offset``.
    """
    width = left.shape[1]
    a = b = c = d = e = f = full(panels, 0)
    for axis in range(start, stop):
        column = load(panels, offset + (axis - start) * lanes(panels))
        a += broadcast(left, rows[0] * width + axis) * column
        b += broadcast(left, rows[1] * width + axis) * column
        c += broadcast(left, rows[2] * width + axis) * column
        d += broadcast(left, rows[3] * width + axis) * column
        e += broadcast(left, rows[4] * width + axis) * column
        f += broadcast(left, rows[5] * width + axis) * column
    return a, b, c, d, e, f


@compiled(_nrt=False)
def _fill(values: Floats, left: Floats, panels: Floats) -> None:
    (n_rows, n_columns), depth, width = values.shape, left.shape[1], lanes(values)
    # Long panels come from far, so each serves as many rows as stay in the cache.
    chunk = 6 * (_CHUNK_BYTES // (6 * min(depth, SEGMENT) * left.itemsize) if depth > 64 else 1)
    for top in range(0, n_rows, chunk):
        for start in range(0, depth, SEGMENT):
            stop = min(start + SEGMENT, depth)
            for k in range(0, n_columns, width):
                for first in range(top, min(top + chunk, n_rows), 6):
                    rows, count = six_rows(first, n_rows), n_columns - k
                    sums = times_panel(left, rows, start, stop, panels, k * depth + start * width)
                    for row in range(min(6, n_rows - first)):
                        place = (first + row) * n_columns + k
                        some = sums[row] + load_some(values, place, count) if start else sums[row]
                        store_some(values, place, count, some)
