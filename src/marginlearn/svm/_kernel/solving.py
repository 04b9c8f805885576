"""Solve all the problems of a fit, each by the quickest means that its size allows."""

from collections import deque
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items
from marginlearn.compute._progress import Advance
from marginlearn.compute._threads import Workers
from marginlearn.svm._kernel.batches import solve_small
from marginlearn.svm._kernel.dual import DualSolver, Job
from marginlearn.svm._kernel.problems import (
    CONVERGED,
    MAX_ITER,
    UNBOUNDED,
    UNSOLVED,
    Outcomes,
    Problems,
)

# Below this many rows, float32 would save nothing worth having.
_LARGE = 600
# Problems smaller than this spend their rounds in Python, where threads only get in the way.
_WORTH_A_THREAD = 300


class Settings(NamedTuple):
    tol: float
    max_iter: int  # -1 for no limit
    cache_bytes: float


def solve(
    kernel: Kernel,
    items: Items,
    problems: Problems,
    settings: Settings,
    workers: Workers,
    advance: Advance,
) -> Outcomes:
    """Overwrite the problems' coefficients. It stops at the first that turns out unbounded."""
    count, items = len(problems.pairs), items.compact()
    outcomes, largest = Outcomes.unsolved(count), float(items.norms.max())
    sensitivities = _sensitivities(kernel, items, largest)
    suits_single = len(items) > _LARGE and kernel.suits_float32(largest)
    # Without a chance of meeting the tolerance, float32 would only be a detour.
    suits_single = suits_single and settings.tol > 1e-6 and np.inf > problems.costs[0]
    single = items.astype(np.float32) if suits_single else None
    limits = float(settings.tol), int(settings.max_iter)
    data = kernel, items, single, sensitivities
    job = Job(*data, problems, problems.sizes(), outcomes, *limits, workers, advance)
    numbers = np.arange(count)
    if single is not None:
        solve_small(job, single, numbers, settings.cache_bytes)
        numbers = np.flatnonzero(
            (outcomes.statuses == CONVERGED) & job.needs_float64(outcomes.noises)
        )
        outcomes.statuses[numbers] = UNSOLVED
    if len(numbers):
        solve_small(job, items, numbers, settings.cache_bytes)
    if not outcomes.statuses.all():
        if settings.max_iter > 0:
            is_spent = (outcomes.statuses == UNSOLVED) & (outcomes.n_steps >= settings.max_iter)
            outcomes.statuses[is_spent] = MAX_ITER
        _solve_large(job, np.flatnonzero(outcomes.statuses == UNSOLVED), settings)
    return outcomes


def _sensitivities(kernel: Kernel, items: Items, largest: float) -> Floats:
    """Estimate how far each item's kernel values move for a unit relative error.

    An RBF value matters only between items of like norm. Other kernels meet the largest.
    """
    if not np.isfinite(kernel.sensitivity(largest)):
        raise InputError("The kernel's values overflow; scale the data, as StandardScaler does.")
    norms = items.norms if kernel.name == "rbf" else np.sqrt(items.norms) * largest**0.5
    return kernel.sensitivity(norms)


def _solve_large(job: Job, numbers: Ints, settings: Settings) -> None:
    if not len(numbers):
        return
    largest, statuses = int(job.sizes[numbers].max()), job.outcomes.statuses
    # A problem's share of the cache ignores the number of threads, so that its result does too.
    share = min(settings.cache_bytes / min(2, len(numbers)), 128 * largest**2)
    queue = iter(numbers.tolist())
    # With a weight vector, a linear kernel's rows are never computed, and float32 saves nothing.
    is_linear = job.kernel.name == "linear" and job.items.is_dense

    def drain(lane: int) -> None:
        for number in queue:
            is_hard = job.outcomes.n_steps[number] > 10 * job.sizes[number]
            needs_float64 = job.needs_float64(job.outcomes.noises[number])
            DualSolver(job, number, share, not (is_linear or is_hard or needs_float64)).solve()
            job.report(number)
            if statuses[number] == UNBOUNDED:
                deque(queue, maxlen=0)  # The fit has failed, so no lane need go on.

    n_lanes = min(job.workers.n_threads, len(numbers), int(settings.cache_bytes / share))
    job.workers.map(drain, range(n_lanes if largest >= _WORTH_A_THREAD else 1))
