"""Rows of a large problem's kernel matrix, computed in batches and kept within a budget."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items, look_up
from marginlearn.compute._simd import aligned, padded
from marginlearn.compute._threads import Workers, even_blocks
from marginlearn.svm._kernel.rows import subtract_rows

_LARGEST_WORKING_SET = 4096
_FEWEST_ROWS = 8
# At so low a cost, computing a value takes no longer than picking it out of a long row.
_NOT_WORTH_PICKING = 100
_PRODUCT_ROWS = 240
_PRODUCT_COLUMNS = 1024
# Less work than this, in multiplications, is not worth waking a thread for.
_WORTH_A_THREAD = 8e6


class RowCache:
    """A least-recently-used cache of kernel rows.

    Its budget also covers the working set's block.
    """

    def __init__(self, kernel: Kernel, items: Items, budget: float, workers: Workers) -> None:
        n, entries = len(items), budget / items.norms.itemsize
        self._kernel, self.items, self._workers = kernel, items, workers
        self._has_weights = kernel.name == "linear" and items.is_dense
        self._value_cost = items.product_cost + 30
        # A quarter for the block, and for the copies of it that a Newton step makes.
        most = min(_LARGEST_WORKING_SET, (entries / 16) ** 0.5)
        self.largest_working_set = int(max(_FEWEST_ROWS, most))
        self._picks = items.product_cost >= _NOT_WORTH_PICKING
        capacity = 0 if self._has_weights else int(min(n, 0.75 * entries / n))
        self._rows = np.empty((capacity, n), items.norms.dtype)
        self._slot_of, self._row_in = np.full(n + 1, -1), np.full(capacity, n)
        self._last_used, self._now = np.zeros(capacity, np.int64), 0
        # An inverted index has a part for each column, so few large ones are better.
        is_sparse = items.has_coordinates and not items.is_dense
        self._parts = even_blocks(n, max(_PRODUCT_COLUMNS, is_sparse * min(4096, -(-n // 2))))

    def block(self, rows: Ints) -> Floats:
        """Return the kernel among some rows, with the last column repeated up to whole vectors.

        Most of a working set ends at a bound or never moves, so it gets no whole rows yet.
        """
        size, dtype = len(rows), self._rows.dtype
        columns = rows.take(np.arange(padded(size, dtype)), mode="clip")
        block = aligned(size * len(columns), dtype).reshape(size, -1)
        slots = self._slot_of[rows] if self._picks else np.full(size, -1)
        missing, cached = np.flatnonzero(slots < 0), np.flatnonzero(slots >= 0)
        right = self.items[columns].as_columns() if len(missing) else self.items

        def fill(some: Ints) -> None:
            if slots[some[0]] >= 0:
                block[some] = look_up(self._rows, slots[some], columns)
            else:
                block[some] = self._kernel.block(self.items[rows[some]], right)

        tasks = [own[part] for own in (missing, cached) for part in even_blocks(len(own), 132)]
        self._run(fill, tasks, block.size * self._value_cost)
        return block

    def product(self, rows: Ints, changes: Floats, keep: Bools) -> Floats:
        """Compute ``changes @ K[rows]``. A missing row is stored only if it is one to ``keep``."""
        if self._has_weights:
            return self.items.data @ (changes @ self.items.data[rows])
        n, slots = len(self.items), self._slot_of[rows]
        is_cached = slots >= 0
        offsets, weights = slots[is_cached] * n, -changes[is_cached]
        kept = np.flatnonzero(keep & ~is_cached)
        new_slots = self._make_room(rows[kept], slots[is_cached], keep[is_cached])
        fresh = np.concatenate([kept, np.flatnonzero(~(keep | is_cached))])
        batches = [
            (self.items[rows[fresh[batch]]], -changes[fresh[batch]], new_slots[batch])
            for batch in even_blocks(len(fresh), _PRODUCT_ROWS)
        ]
        total, stored = np.zeros(n), self._rows.reshape(-1)

        def update(task: tuple[slice, Items]) -> None:
            part, right = task
            if len(offsets):
                subtract_rows(total[part], stored[part.start :], offsets, weights)
            for left, own_weights, own_slots in batches:
                values = self._kernel.block(left, right)
                starts = np.arange(0, values.size, len(right))
                subtract_rows(total[part], values.reshape(-1), starts, own_weights)
                if len(own_slots):
                    self._rows[own_slots, part] = values[: len(own_slots)]

        self._run(update, self._columns, n * (len(fresh) * self._value_cost + 15 * len(offsets)))
        return total

    def _make_room(self, rows: Ints, used: Ints, is_still_wanted: Bools) -> Ints:
        """Assign cache slots to as many of these rows as fit, sparing the slots just ``used``."""
        self._now += 1
        self._last_used[used] = self._now
        count = min(len(rows), np.count_nonzero(self._last_used < self._now))
        new_slots = np.argsort(self._last_used, kind="stable")[:count] if count else used[:0]
        self._slot_of[self._row_in[new_slots]] = -1
        self._slot_of[rows[:count]], self._row_in[new_slots] = new_slots, rows[:count]
        self._last_used[new_slots] = self._now
        # Reuse these slots even before empty ones, whose memory is slow to touch at first.
        self._last_used[used[~is_still_wanted]] = -1
        return new_slots

    def _run(self, function: Callable[[Any], None], tasks: list[Any], work: float) -> None:
        if work > _WORTH_A_THREAD:
            self._workers.map(function, tasks)
        else:
            for task in tasks:
                function(task)

    @cached_property
    def _columns(self) -> list[tuple[slice, Items]]:
        return self._workers.map(lambda part: (part, self.items[part].as_columns()), self._parts)
