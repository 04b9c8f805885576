"""Solve the problems whose kernel fits the cache, in a few compiled calls on all threads.

Narrow points go to the solver as they are, which computes only the kernel rows that it needs. For
anything else the kernel comes first, in tiles of classes. Each value is computed once, however
many problems its two rows take part in.
"""

import itertools
from collections.abc import Callable

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._products import Items
from marginlearn.compute._simd import aligned, as_written, lanes, load_some, padded, store_some
from marginlearn.compute._threads import even_blocks
from marginlearn.svm._kernel.dual import Job
from marginlearn.svm._kernel.rows import AS_GIVEN, POINTS, PRODUCTS, WHOLE, Source
from marginlearn.svm._kernel.shrinking import Room, solve_problems

# Past this many rows, working sets take less time than steps over them all.
_MOST_ROWS = 8000
# The solver reads all of a problem's points for each row, so they must stay in the cache.
_MOST_POINT_BYTES = 2**21
# With this many columns, a tiled product is several times as fast as one row at a time. So it wins
# if a good part of the rows is needed: in small problems, in regression and at a large ν.
_WIDE = 48
_MOST_TILED = 1000
_MOST_SPARSE_TILED = 4000
_TILE_ROWS = 500
# One call takes a few milliseconds, in squared rows, so that Ctrl-C need not wait.
_BATCH_WORK = 2**21


def solve_small(
    job: Job, items: Items, numbers: Ints, cache_bytes: float, report: Callable[[], None]
) -> None:
    """Try those of the problems that are small enough, in the precision of ``items``."""
    problems, itemsize, formula = job.problems, items.norms.itemsize, job.kernel.formula
    sizes = problems.sizes()[numbers]
    # The active variables' matrix adds up to a quarter.
    most = min(_MOST_ROWS, (0.8 * cache_bytes / min(2, len(numbers)) / itemsize) ** 0.5)
    depth = items.data.shape[1] if items.is_dense else np.inf
    needs_most_rows = problems.twins == 2 or problems.share >= 0.15
    most_tiled = _MOST_TILED if depth < np.inf else _MOST_SPARSE_TILED
    if items.products is not None:
        norms = np.zeros(len(items.products), items.products.dtype)
        norms[items.data] = items.norms
        source, positions = (
            Source(PRODUCTS, formula, items.products, norms),
            items.data[problems.rows],
        )
    elif depth < _WIDE or (not needs_most_rows and depth < np.inf and sizes.min() > most_tiled):
        source, positions = Source(POINTS, formula, items.data, items.norms), problems.rows
        most = min(most, _MOST_POINT_BYTES / itemsize / depth)
    else:
        if len(
            numbers := numbers[sizes <= (most if needs_most_rows else min(most, 2 * most_tiled))]
        ):
            _solve_in_tiles(job, items, numbers, cache_bytes, report)
        return
    if (is_small := sizes <= most).any():
        _solve(job, numbers[is_small], sizes[is_small], source, positions, report, cache_bytes)


def _solve(
    job: Job,
    numbers: Ints,
    sizes: Ints,
    source: Source,
    positions: Ints,
    report: Callable[[], None],
    cache_bytes: float = np.inf,
) -> None:
    """``positions`` are the variables' rows in the source."""
    largest, batches = int(sizes.max()), [numbers]
    limits = job.tol, job.max_iter if job.max_iter >= 0 else 2**62
    if len(numbers) > 1 and (stages := np.square(sizes + 50).cumsum() // _BATCH_WORK)[-1]:
        batches = np.split(numbers, np.flatnonzero(np.diff(stages)) + 1)
    queue = iter(batches)

    def drain(lane: int) -> None:
        rooms = Room.for_both(source, largest * job.problems.twins, largest)
        for batch in queue:
            job.workers.check()
            solve_problems(
                job.problems, batch, positions, job.sensitivities, rooms, limits, job.outcomes
            )
            report()

    fitting = max(1, 0.8 * cache_bytes / (largest**2 * source.array.itemsize))
    job.workers.map(drain, range(int(min(job.workers.n_threads, len(batches), fitting))))


def _solve_in_tiles(
    job: Job, items: Items, numbers: Ints, cache_bytes: float, report: Callable[[], None]
) -> None:
    problems, all_sizes, itemsize = job.problems, job.problems.sizes(), items.norms.itemsize
    # The tiles on the diagonal are kept, so a small cache gets narrow ones.
    width = min(_TILE_ROWS, cache_bytes / 8 / len(problems.rows) / itemsize)
    if len(items) <= width:
        source = Source(PRODUCTS, AS_GIVEN, _gram(job, items), items.norms)
        _solve(job, numbers, all_sizes[numbers], source, problems.rows, report)
        return
    if len(problems.pairs) == 1:
        source = Source(
            WHOLE, AS_GIVEN, _gram(job, items[problems.rows[: all_sizes[0]]]), items.norms
        )
        _solve(job, numbers, all_sizes, source, np.arange(len(problems.rows)), report)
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
        _solve(job, tile, all_sizes[tile], source, positions, report)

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
    """The kernel among some items, each row padded with zeros to whole vectors."""
    size, dtype = len(items), items.norms.dtype
    values = aligned(size * padded(size, dtype), dtype).reshape(size, -1)
    values[:, size:], depth = 0, items.data.shape[1] if items.is_dense else 200
    n_parts = 1 if size**2 * (depth + 30) < 2**25 else max(2, -(-size // _TILE_ROWS))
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
