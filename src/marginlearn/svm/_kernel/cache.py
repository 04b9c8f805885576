"""Rows of the kernel matrix, computed in batches when needed and kept within a budget."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items
from marginlearn.compute._threads import Workers, even_blocks, row_blocks
from marginlearn.svm._kernel.smo import MAX_WORKING_SET, subtract_rows

_FEWEST_ROWS = 8
_WORTH_REUSING = 2**26
_PRODUCT_COLUMNS = 1024
_PRODUCT_ROWS = 256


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
        self._parts = even_blocks(n, _PRODUCT_COLUMNS)

    def working_block(self, members: Ints) -> tuple[Ints, Floats]:
        """Each member's slot in ``rows``, or else -1 and its row of the members' own block.

        In a large problem most members end at a bound or never move, so they get no whole row yet.
        """
        block = np.empty((len(members), len(members)), self.rows.dtype)
        if self.fills_in_order:
            slots, missing = assign(members, self.shelf)
            for batch in row_blocks(len(missing), _PRODUCT_ROWS):
                left = self.items[members[missing[batch]]]
                self.rows[slots[missing[batch]]] = self._kernel.block(left, self.items)
            return slots, block
        slots, own = self.shelf.slot_of[members], self.items[members]
        missing, columns = np.flatnonzero(slots < 0), own.as_columns()

        def fill(batch: slice) -> None:
            block[missing[batch]] = self._kernel.block(own[missing[batch]], columns)

        self._workers.map(fill, even_blocks(len(missing), _PRODUCT_ROWS // 2))
        return slots, block

    def subtract(self, residual: Floats, rows: Ints, changes: Floats, keep: Bools) -> None:
        """``residual -= changes @ K[rows]``. A missing row is stored only if it is to ``keep``."""
        is_stored = (changes != 0) & (keep | (self.shelf.slot_of[rows] >= 0))
        slots, missing = assign(rows[is_stored], self.shelf)
        stored = np.flatnonzero(is_stored)
        fresh = np.append(stored[missing], np.flatnonzero((changes != 0) & ~is_stored))
        batches = [(self.items[rows[fresh[b]]], b) for b in even_blocks(len(fresh), _PRODUCT_ROWS)]
        cached, new_slots = changes[stored], slots[missing]
        cached[missing] = 0

        def update(number: int) -> None:
            part = self._parts[number]
            subtract_rows(residual[part], part.start, self.rows, slots, cached)
            for left, batch in batches:
                values, homes = self._kernel.block(left, self._columns[number]), new_slots[batch]
                subtract_rows(
                    residual[part], 0, values, np.arange(len(left)), changes[fresh[batch]]
                )
                self.rows[homes, part] = values[: len(homes)]

        self._workers.map(update, range(len(self._parts)))
        if not self.fills_in_order:
            # Reuse these slots even before empty ones, whose memory is slow to touch at first.
            self.shelf.used[slots[~keep[stored]]] = -1

    @cached_property
    def _columns(self) -> list[Items]:
        return [self.items[part].as_columns() for part in self._parts]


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
        oldest = used[-1]
        for slot in range(len(row_in)):
            oldest = min(oldest, used[slot])
        for slot in range(len(row_in)):
            if used[slot] == oldest and done < n_missing:
                if row_in[slot] >= 0:
                    slot_of[row_in[slot]] = -1
                row = wanted[missing[done]]
                slots[missing[done]] = slot_of[row] = slot
                row_in[slot], used[slot] = row, used[-1]
                done += 1
    return slots, missing[:n_missing]
