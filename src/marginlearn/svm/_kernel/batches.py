"""Solve the problems whose kernel fits the cache, in a few compiled calls on all threads.

Narrow points go to the solver as they are, which computes only the kernel rows that it needs. For
anything else the kernel comes first, in tiles of classes. Each value is computed once, however
many problems its two rows take part in.
"""

import itertools

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._products import Items
from marginlearn.compute._simd import aligned, as_written, lanes, load_some, padded, store_some
from marginlearn.compute._threads import even_blocks
from marginlearn.svm._kernel.dual import Job
from marginlearn.svm._kernel.problems import UNSOLVED
from marginlearn.svm._kernel.rows import AS_GIVEN, POINTS, PRODUCTS, WHOLE, Source
from marginlearn.svm._kernel.shrinking import Workspace, solve_problems

# Past this many rows, working sets take less time than steps over them all.
_MOST_ROWS = 8000
# The solver reads all of a problem's points for each row, so they must stay in the cache.
_MOST_POINT_BYTES = 2**21
# A larger problem of narrow points is still tried, in case that this many rows settle it.
_FEW_ROWS = 200
# With this many columns, a tiled product is several times as fast as one row at a time. So it wins
# if a good part of the rows is needed: in small problems, in regression and at a large ν.
_WIDE = 48
_MOST_TILED = 2000
_TILE_ROWS = 360
# One call takes a few milliseconds, in squared rows, so that Ctrl-C need not wait.
_BATCH_WORK = 2**21


def solve_small(job: Job, items: Items, numbers: Ints, cache_bytes: float) -> None:
    """Try those of the problems that suit, in the precision of ``items``."""
    problems, itemsize, formula = job.problems, items.norms.itemsize, job.kernel.formula
    sizes, lanes_at_most = job.sizes[numbers], min(2, len(numbers))
    # Kernel values for one problem. The active variables' matrix adds up to a quarter.
    room = 0.8 * cache_bytes / lanes_at_most / itemsize
    most_tiled = min(_MOST_ROWS, room**0.5)

    def attempt(chosen: Bools, source: Source, positions: Ints, most_rows: float = np.inf) -> None:
        if len(some := numbers[chosen]):
            largest = int(sizes[chosen].max())
            n_rows = max(1, int(min(largest, most_rows, room / largest)))
            n_lanes = max(lanes_at_most, int(room * lanes_at_most / (largest * n_rows)))
            _solve(job, some, source, positions, n_rows, n_lanes)

    if items.products is not None:
        norms = np.zeros(len(items.products), items.products.dtype)
        norms[items.data] = items.norms
        stored = Source(PRODUCTS, formula, items.products, norms)
        attempt(sizes <= _MOST_ROWS, stored, items.data[problems.rows])
    elif not items.is_dense:
        _solve_in_tiles(job, items, numbers[sizes <= most_tiled], cache_bytes)
    else:
        points, depth = Source(POINTS, formula, items.data, items.norms), items.data.shape[1]
        is_direct = sizes <= min(_MOST_ROWS, _MOST_POINT_BYTES / itemsize / depth)
        if depth < _WIDE:
            attempt(is_direct, points, problems.rows)
            if not (is_direct.all() or problems.share):
                attempt(~is_direct, points, problems.rows, _FEW_ROWS)
            return
        needs_most_rows = problems.twins == 2 or problems.share >= 0.15
        # Among many pairs, the half of a kernel that lies within its two classes is shared.
        small = _MOST_TILED * (2 if len(problems.pairs) > 3 else 1)
        is_tiled = sizes <= (most_tiled if needs_most_rows else min(most_tiled, small))
        attempt(is_direct & ~is_tiled, points, problems.rows)
        if problems.twins == 2 and not problems.share and sizes[0] > 1000:
            attempt(is_tiled, points, problems.rows, sizes[0] / 50)  # A wide tube holds most rows.
            is_tiled &= job.outcomes.statuses[0] == UNSOLVED
        _solve_in_tiles(job, items, numbers[is_tiled], cache_bytes)


def _solve(
    job: Job, numbers: Ints, source: Source, positions: Ints, n_rows: int = 0, n_lanes: int = 0
) -> None:
    """Solve some small problems from one source of kernel values, in batches on the threads.

    ``positions`` are the variables' rows in the source. By default, all rows have room.
    """
    sizes, batches = job.sizes[numbers], [numbers]
    largest, limits = int(sizes.max()), (job.tol, job.max_iter if job.max_iter >= 0 else 2**62)
    if len(numbers) > 1 and (stages := np.square(sizes + 50).cumsum() // _BATCH_WORK)[-1]:
        batches = np.split(numbers, np.flatnonzero(np.diff(stages)) + 1)
    queue = iter(batches)

    def drain(lane: int) -> None:
        workspaces = Workspace.for_both(source, largest, job.problems.twins, n_rows or largest)
        for batch in queue:
            job.workers.check()
            given = batch, positions, job.sensitivities, workspaces, limits
            solve_problems(job.problems, *given, job.outcomes)
            job.report(batch[-1])

    job.workers.map(drain, range(min(job.workers.n_threads, len(batches), n_lanes or len(batches))))


def _solve_in_tiles(job: Job, items: Items, numbers: Ints, cache_bytes: float) -> None:
    if not len(numbers):
        return
    problems, itemsize = job.problems, items.norms.itemsize
    # The tiles on the diagonal are kept, so a small cache gets narrow ones.
    width = min(_TILE_ROWS, cache_bytes / 8 / len(problems.rows) / itemsize)
    if len(items) <= width:
        source = Source(PRODUCTS, AS_GIVEN, _gram(job, items), items.norms)
        _solve(job, numbers, source, problems.rows)
        return
    if len(problems.pairs) == 1:
        source = Source(
            WHOLE, AS_GIVEN, _gram(job, items[problems.rows[: job.sizes[0]]]), items.norms
        )
        _solve(job, numbers, source, np.arange(len(problems.rows)))
        return

    edges, group_of = _group_classes(problems.starts, width)
    groups = group_of[problems.pairs[numbers]]
    order = np.argsort(tile_of := groups[:, 0] * len(edges) + groups[:, 1], kind="stable")
    tiles = np.split(numbers[order], np.flatnonzero(np.diff(tile_of[order])) + 1)
    spans = [slice(*span) for span in itertools.pairwise(edges)]
    used = np.unique(groups).tolist()
    is_kept = sum(np.diff(edges)[used] ** 2) * itemsize < cache_bytes / 2

    def lay_out(group: int) -> tuple[Items, Floats | None]:
        own = items[problems.rows[spans[group]]].as_columns()
        return own, _gram(job, own) if is_kept else None

    laid_out = dict(zip(used, job.workers.map(lay_out, used), strict=True))

    def own(group: int) -> Floats:
        rows, kept = laid_out[group]
        return _gram(job, rows) if kept is None else kept

    def solve_tile(tile: Ints) -> None:
        a, b = group_of[problems.pairs[tile[0]]].tolist()
        left, right, values = laid_out[a][0], laid_out[b][0], own(a)
        n_a, n_b = len(left), len(right)
        positions = np.empty(len(problems.rows), np.int64)
        positions[spans[a]] = np.arange(n_a)
        if a != b:
            joined = np.empty((n_a + n_b, n_a + n_b), values.dtype)
            joined[:n_a, :n_a], joined[n_a:, n_a:] = values[:, :n_a], own(b)[:, :n_b]
            _place_twice(values := joined, job.kernel.block(left, right), 0, n_a)
            positions[spans[b]] = np.arange(n_a, n_a + n_b)
        source = Source(PRODUCTS, AS_GIVEN, values, items.norms)
        _solve(job, tile, source, positions)

    job.workers.map(solve_tile, tiles)


def _group_classes(starts: Ints, width: float) -> tuple[list[int], Ints]:
    """Join neighbouring classes up to a width. Return the groups' edges and each class's group."""
    edges, group_of = [0], []
    for start, stop in itertools.pairwise(starts.tolist()):
        if stop - edges[-1] > width and start > edges[-1]:
            edges.append(start)
        group_of.append(len(edges) - 1)
    return [*edges, int(starts[-1])], np.array(group_of)


def _gram(job: Job, items: Items) -> Floats:
    """Compute the kernel among some items, each row padded with zeros to whole vectors."""
    size, dtype = len(items), items.norms.dtype
    values = aligned(size * padded(size, dtype), dtype).reshape(size, -1)
    values[:, size:] = 0
    n_parts = 1 if size**2 * (items.product_cost + 30) < 2**25 else max(2, -(-size // _TILE_ROWS))
    parts = even_blocks(size, -(-size // n_parts))
    owns = job.workers.map(lambda part: items[part].as_columns(), parts)

    def fill(task: tuple[int, ...]) -> None:
        down, across = task
        block = job.kernel.block(owns[down], owns[across])
        if down == across:
            values[parts[down], parts[down]] = block
        else:
            _place_twice(values, block, parts[down].start, parts[across].start)

    numbers = range(len(parts))
    job.workers.map(
        fill, [*itertools.combinations(numbers, 2), *zip(numbers, numbers, strict=True)]
    )
    return values


@compiled(_nrt=False)
def _place_twice(values: Floats, block: Floats, top: int, left: int) -> None:
    """Write a block and its mirror image. NumPy's transposed copy takes three times as long."""
    as_written()
    (height, width), stride = block.shape, values.shape[1]
    for i in range(height):
        for j in range(0, width, lanes(block)):
            some = load_some(block, i * width + j, width - j)
            store_some(values, (top + i) * stride + left + j, width - j, some)
    for first in range(0, height, 128):
        for j in range(np.uint64(width)):
            row = values[left + np.int64(j), top:]
            for i in range(np.uint64(first), np.uint64(min(first + 128, height))):
                row[i] = block[i, j]
