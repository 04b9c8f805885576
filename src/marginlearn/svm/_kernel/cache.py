"""Rows of the kernel matrix, computed in batches when needed and kept within a budget."""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._kernels import Items, Kernel
from marginlearn.compute._threads import Workers, even_blocks, row_blocks
from marginlearn.svm._kernel.smo import MAX_WORKING_SET, subtract_rows

_FEWEST_ROWS = 8
_WORTH_REUSING = 2**26
_PRODUCT_COLUMNS = 2048
_PRODUCT_ROWS = 256
_UPDATE_COLUMNS = 4096


class Shelf(NamedTuple):
    rows: Floats  # (capacity, n)
    slot_of: Ints  # (n,), or -1
    row_in: Ints  # (capacity,), or -1
    used: Ints  # (capacity + 1,): when each slot was last used, and then the time now


class RowCache:
    """The least recently used rows make way. The budget also covers the working set's block."""

    def __init__(
        self, kernel: Kernel, items: Items, dtype: DTypeLike, budget: float, workers: Workers
    ) -> None:
        n, entries = len(items), budget / np.dtype(dtype).itemsize
        self._kernel, self.items, self._workers = kernel, items.astype(dtype), workers
        # A quarter for the block, and for the copies of it that a Newton step makes.
        most = min(MAX_WORKING_SET, (entries / 16) ** 0.5, 0.75 * entries / n)
        self.largest_working_set = int(min(n, max(_FEWEST_ROWS, most)))
        capacity = int(min(n, max(_FEWEST_ROWS, 0.75 * entries / n)))
        self.rows: Floats = np.empty((capacity, n), dtype)
        self.shelf = Shelf(
            self.rows, np.full(n, -1), np.full(capacity, -1), np.zeros(capacity + 1, np.int64)
        )
        self.fills_in_order = capacity == n and self.rows.nbytes <= _WORTH_REUSING
        parts = even_blocks(n, _PRODUCT_COLUMNS)
        self._columns = [(part, self.items[part]) for part in parts]

    def fetch(self, wanted: Ints) -> Ints:
        """Return the slots in ``rows`` that hold the wanted rows until the next call."""
        slots, missing = assign(wanted, self.shelf)
        for batch in row_blocks(len(missing), _PRODUCT_ROWS):
            self._compute(wanted[missing[batch]], slots[missing[batch]])
        return slots

    def release(self, slots: Ints) -> None:
        """Reuse these slots even before empty ones, whose memory is slow to touch at first."""
        if not self.fills_in_order:
            self.shelf.used[slots] = -1

    def subtract(self, residual: Floats, slots: Ints, changes: Floats) -> None:
        self._workers.map(
            lambda part: subtract_rows(residual[part], part.start, self.rows, slots, changes),
            even_blocks(len(residual), _UPDATE_COLUMNS),
        )

    def _compute(self, rows: Ints, slots: Ints) -> None:
        left = self.items[rows]

        def fill(columns: tuple[slice, Items]) -> None:
            self.rows[slots, columns[0]] = self._kernel.block(left, columns[1])

        self._workers.map(fill, self._columns)


@compiled
def assign(wanted: Ints, shelf: Shelf) -> tuple[Ints, Ints]:
    """Give each wanted row a slot. Also return the positions of those still to be computed."""
    _, slot_of, row_in, used = shelf
    used[-1] += 1
    slots, missing, n_missing = np.empty_like(wanted), np.empty_like(wanted), 0
    for position, row in enumerate(wanted):
        slots[position] = slot_of[row]
        if slot_of[row] >= 0:
            used[slot_of[row]] = used[-1]
        else:
            missing[n_missing] = position
            n_missing += 1
    done = 0
    while done < n_missing:
        oldest = used.min()
        for slot in range(len(row_in)):
            if used[slot] == oldest and done < n_missing:
                if row_in[slot] >= 0:
                    slot_of[row_in[slot]] = -1
                row = wanted[missing[done]]
                slots[missing[done]], slot_of[row], row_in[slot], used[slot] = (
                    slot,
                    slot,
                    row,
                    used[-1],
                )
                done += 1
    return slots, missing[:n_missing]
