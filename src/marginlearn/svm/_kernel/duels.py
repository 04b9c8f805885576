"""Many classes, one against one: solve a *duel* for each pair, and gather the support vectors."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items
from marginlearn.compute._progress import Advance
from marginlearn.compute._threads import Workers
from marginlearn.svm._kernel.dual import DualSolver, Settings, Solution

# Duels smaller than this spend their time in Python, where threads only get in each other's way.
_WORTH_A_THREAD = 300


@dataclass(frozen=True)
class Machine:
    """In LIBSVM's layout. A duel's decision value is positive for its first class."""

    support: Ints  # rows, class by class
    n_support: Ints  # (n_classes,)
    # (n_classes - 1, n_support): each vector's β against the other classes in their order
    coefficients: Floats
    intercepts: Floats  # (n_duels,)


def fit_duels(
    kernel: Kernel,
    items: Items,
    members: Sequence[Ints],
    costs: Sequence[Floats],
    settings: Settings,
    workers: Workers,
    advance: Advance,
) -> list[tuple[Machine, list[Solution]]]:
    """Fit a machine for each array of costs, which must rise. ``members`` are each class's rows."""
    duels = list(itertools.combinations(range(len(members)), 2))
    order = np.concatenate(members)
    starts = np.cumsum([0, *map(len, members)])
    coefficients = np.zeros((len(costs), len(members) - 1, len(order)))
    solutions: dict[tuple[int, int], list[Solution]] = {}
    largest = sum(sorted(map(len, members))[-2:])
    # A duel's share of the cache ignores the number of threads, so that its result does too.
    share = min(settings.cache_bytes / min(2, len(duels)), 128 * largest**2)
    queue, own_settings = iter(duels), replace(settings, cache_bytes=share)

    def solve_duels(lane: int) -> None:
        for first, second in queue:
            rows, split = np.concatenate([members[first], members[second]]), len(members[first])
            signs = np.where(np.arange(len(rows)) < split, 1.0, -1.0)
            solver = DualSolver(kernel, items[rows], signs, own_settings, workers)
            solutions[first, second] = []
            for table, cost in zip(coefficients, costs, strict=True):
                found = solver.solve(cost[rows])
                table[second - 1, starts[first] : starts[first + 1]] = found.beta[:split]
                table[first, starts[second] : starts[second + 1]] = found.beta[split:]
                solutions[first, second].append(replace(found, beta=np.empty(0)))
                if found.status == "not separable":
                    raise HullsTouch(first, second)
            del solver  # Its cache goes before the next one comes.
            advance(f"{len(solutions):,} of {len(duels):,} pairs of classes")

    n_lanes = min(workers.n_threads, len(duels), int(settings.cache_bytes / share))
    workers.map(solve_duels, range(n_lanes if largest >= _WORTH_A_THREAD else 1))

    fitted = []
    for number, table in enumerate(coefficients):
        kept, found = np.flatnonzero(table.any(axis=0)), [solutions[duel][number] for duel in duels]
        intercepts = np.array([each.intercept for each in found])
        n_support = np.diff(np.searchsorted(kept, starts))
        fitted.append((Machine(order[kept], n_support, table[:, kept], intercepts), found))
    return fitted


class HullsTouch(Exception):
    """The two classes, given by number, have no hard margin between them."""
