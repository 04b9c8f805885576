"""The dual solver's rounds as one compiled loop, for the commonest case.

That is a dense RBF problem whose whole kernel would fit the cache. Its rounds are so short that
Python would cost as much as the work, and threads would queue for the interpreter. The general
loop in `dual` checks the result, and goes on from it if need be.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._intrinsics import gemm
from marginlearn.compute._kernels import gaussian32
from marginlearn.svm._kernel.cache import Shelf, assign
from marginlearn.svm._kernel.smo import (
    ROUND_REDUCTION,
    STEPS_PER_MEMBER,
    Variables,
    choose_working_set,
    minimise_pairs,
    subtract_rows,
    survey,
)


@compiled
def run_gaussian_rounds(
    variables: Variables,
    shelf: Shelf,
    points: Floats,
    transposed: Floats,
    norms: Floats,
    gamma: float,
    n_new: int,
    n_rounds: int,
    tol: float,
) -> tuple[Ints, int]:
    """Return the last working set and the number of steps. Slots must fill in order."""
    n, depth = points.shape
    members, n_steps = np.empty(0, np.int64), 0
    left, left_norms = np.empty((2 * n_new, depth), np.float32), np.empty(2 * n_new, np.float32)
    for _ in range(n_rounds):
        violation, intercept = survey(variables)
        if not violation > tol:
            break
        members = choose_working_set(variables, intercept, members, n_new, 2 * n_new)
        slots, missing = assign(members, shelf)
        count = len(missing)
        if count:
            for row in range(count):
                left_norms[row] = norms[members[missing[row]]]
                for axis in range(depth):
                    left[row, axis] = points[members[missing[row]], axis]
            fresh = shelf.rows[slots[missing[0]] : slots[missing[0]] + count]
            gemm(fresh, left, transposed, 0, (count, depth, n), np.float32(0))
            gaussian32(fresh, left_norms, norms, np.float32(gamma))
        goal, patience = (
            max(0.9 * tol, ROUND_REDUCTION * violation),
            STEPS_PER_MEMBER * len(members),
        )
        block = np.empty((len(members), len(members)), np.float32)
        beta, changes, taken = minimise_pairs(
            variables, members, shelf.rows, slots, block, goal, patience
        )
        for k, row in enumerate(members):
            changes[k], variables.beta[row] = beta[k] - variables.beta[row], beta[k]
        subtract_rows(variables.residual, np.int64(0), shelf.rows, slots, changes)
        n_steps += taken
        if taken == patience:
            break
    return members, n_steps
