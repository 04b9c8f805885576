"""Solve many small problems in a few compiled calls, on all threads.

Narrow points go to the solver as they are, which computes only the kernel rows that it needs. For
anything else, the inner products come first, in tiles of classes. Each is computed once, however
many problems its two rows take part in.
"""

import itertools
from collections.abc import Callable

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._products import Items
from marginlearn.compute._threads import even_blocks
from marginlearn.svm._kernel.dual import Job
from marginlearn.svm._kernel.rows import Matrix
from marginlearn.svm._kernel.smo import solve_problems

# Past this many variables, working sets take less time than steps over them all.
_MOST_VARIABLES = 2500
# A single problem has no others to share the threads with.
_MOST_ALONE = 1500
# The solver reads all of a problem's points for each row, so they must stay in the cache.
_MOST_POINT_BYTES = 2**19
# Up to this many variables, most of the products are needed, so all are computed.
_MOST_TILED = 1000
_FEWEST_TILED_COLUMNS = 64
_TILE_ROWS = 512
# One call takes a few milliseconds, in squared variables, so that Ctrl-C need not wait.
_BATCH_WORK = 2**20


def solve_small(
    job: Job, items: Items, numbers: Ints, cache_bytes: float, report: Callable[[], None]
) -> None:
    """Try those of the problems that are small enough, in the precision of ``items``."""
    problems, itemsize = job.problems, items.norms.itemsize
    sizes = problems.sizes()[numbers]
    most = min(
        _MOST_VARIABLES if len(numbers) > 1 else _MOST_ALONE, (cache_bytes / 2 / itemsize) ** 0.5
    )
    depth = items.data.shape[1] if items.is_dense else np.inf
    if items.products is not None:
        source, has_points, positions = items.products, False, items.data[problems.rows]
        norms = np.zeros(len(source), source.dtype)
        norms[items.data] = items.norms
    elif depth < _FEWEST_TILED_COLUMNS or (items.is_dense and sizes.mean() > _MOST_TILED):
        source, has_points, positions, norms = items.data, True, problems.rows, items.norms
        most = min(most, _MOST_POINT_BYTES / itemsize / depth)
    else:
        _solve_in_tiles(job, items, numbers[sizes <= min(most, _MOST_TILED)], cache_bytes, report)
        return
    numbers, sizes = numbers[sizes <= most], sizes[sizes <= most]
    _solve(job, numbers, sizes, (source, has_points, positions, norms), report, cache_bytes)


def _solve(
    job: Job,
    numbers: Ints,
    sizes: Ints,
    data: tuple[Floats, bool, Ints, Floats],
    report: Callable[[], None],
    cache_bytes: float = np.inf,
) -> None:
    """``data`` is a source, whether it holds points, each variable's row there, and their norms."""
    if not len(numbers):
        return
    (source, has_points, positions, norms), largest = data, int(sizes.max())
    limits = job.tol, job.max_iter if job.max_iter >= 0 else 2**62
    batches = [numbers]
    if len(numbers) > 1:
        stages = np.square(sizes + 30).cumsum() // _BATCH_WORK
        batches = np.split(numbers, np.flatnonzero(np.diff(stages)) + 1) if stages[-1] else batches
    queue = iter(batches)

    def drain(lane: int) -> None:
        matrix = Matrix.with_room(job.kernel.formula, source, has_points, largest)
        room = np.empty(largest, np.int64), np.empty((4, largest))
        for batch in queue:
            job.workers.check()
            given = matrix, positions, norms, job.sensitivities, room, limits
            solve_problems(job.problems, batch, *given, job.outcomes)
            report()

    fitting = max(1, cache_bytes / (largest**2 * source.itemsize))
    job.workers.map(drain, range(int(min(job.workers.n_threads, len(batches), fitting))))


def _solve_in_tiles(
    job: Job, items: Items, numbers: Ints, cache_bytes: float, report: Callable[[], None]
) -> None:
    problems, all_sizes = job.problems, job.problems.sizes()
    if not len(numbers):
        return
    if len(items) <= 2 * _TILE_ROWS and len(items) ** 2 * items.norms.itemsize < cache_bytes / 2:
        data = _gram(job, items), False, problems.rows, items.norms
        _solve(job, numbers, all_sizes[numbers], data, report)
        return

    # The blocks on the diagonal are kept, so a small cache gets narrow ones.
    width = min(_TILE_ROWS, cache_bytes / 8 / len(problems.rows) / items.norms.itemsize)
    edges, group_of = _group_classes(problems.starts, width)
    tile_of = group_of[problems.pairs[numbers]] @ [len(edges), 1]
    order = np.argsort(tile_of, kind="stable")
    tiles = np.split(numbers[order], np.flatnonzero(np.diff(tile_of[order])) + 1)
    spans = [slice(*span) for span in itertools.pairwise(edges)]
    used = np.unique(group_of[problems.pairs[numbers]]).tolist()
    rows = {group: items[problems.rows[spans[group]]] for group in used}
    is_kept = sum(len(each) ** 2 for each in rows.values()) * items.norms.itemsize < cache_bytes / 2
    diagonal = job.workers.map(lambda group: _gram(job, rows[group]), used if is_kept else [])
    kept = dict(zip(used, diagonal, strict=False))

    def solve_tile(tile: Ints) -> None:
        a, b = group_of[problems.pairs[tile[0]]].tolist()
        products, norms = kept[a] if is_kept else _gram(job, rows[a]), rows[a].norms
        if a != b:
            across, own = rows[a].times(rows[b]), kept[b] if is_kept else _gram(job, rows[b])
            products = np.block([[products, across], [across.T, own]])
            norms = np.concatenate([norms, rows[b].norms])
        positions = np.empty(len(problems.rows), np.int64)
        positions[spans[a]] = np.arange(len(rows[a]))
        positions[spans[b]] = np.arange(len(norms) - len(rows[b]), len(norms))
        _solve(job, tile, all_sizes[tile], (products, False, positions, norms), report)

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
    """The inner products of all pairs. Those below the diagonal are copies."""
    depth = items.data.shape[1] if items.is_dense else 100
    if len(items) ** 2 * depth < 2**25:
        return items.times(items)
    products = np.empty((len(items), len(items)), items.norms.dtype)
    parts = [(part, items[part]) for part in even_blocks(len(items), -(-len(items) // 3))]

    def fill(task: tuple[tuple[slice, Items], ...]) -> None:
        (down, left), (across, right) = task
        products[down, across] = block = left.times(right)
        products[across, down] = block.T

    tasks = [*itertools.combinations(parts, 2), *zip(parts, parts, strict=True)]
    job.workers.map(fill, tasks)
    return products
