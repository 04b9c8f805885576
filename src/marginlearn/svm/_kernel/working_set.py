"""Choose the few variables of a large problem that one round works on."""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.svm._kernel.problems import Variables


def choose_working_set(
    variables: Variables, intercepts: tuple[float, float], previous: Ints, n_new: int, size: int
) -> Ints:
    """Choose the ``n_new`` worst violators, then the last set's free variables, newest first.

    The violators are shared evenly among the groups, and between rising and falling.
    """
    n_heaps = 4 if variables.split < len(variables.beta) else 2
    shape = n_heaps, max(1, n_new // n_heaps)
    keys, worst = np.full(shape, -1e-300), np.full(shape, -1)
    members, is_member = np.empty(size, np.int64), np.zeros(len(variables.beta), bool)
    _find_worst(variables, intercepts, keys, worst)
    return members[: _join(variables, worst.reshape(-1), previous, is_member, members)]


@compiled(_nrt=False)
def _find_worst(
    variables: Variables, intercepts: tuple[float, float], keys: Floats, worst: Ints
) -> None:
    beta, residual, lower, upper, split = variables
    for heap in range(len(keys)):
        start, stop = (split, len(beta)) if heap >= 2 else (0, split)
        sign, bounds = (-1.0, lower) if heap % 2 else (1.0, upper)
        own_keys, own, intercept = keys[heap], worst[heap], intercepts[heap // 2]
        for k in range(np.uint64(start), np.uint64(stop)):
            excess = sign * (residual[k] - intercept)
            if (excess > own_keys[0]) & (beta[k] != bounds[k]):
                _push(own_keys, own, excess, np.int64(k))


@compiled(_nrt=False)
def _push(keys: Floats, entries: Ints, key: float, entry: int) -> None:
    """Replace the least entry of a min-heap."""
    parent = 0
    while 2 * parent + 1 < len(keys):
        left, right = 2 * parent + 1, min(2 * parent + 2, len(keys) - 1)
        child = right if keys[right] < keys[left] else left
        if key <= keys[child]:
            break
        keys[parent], entries[parent], parent = keys[child], entries[child], child
    keys[parent], entries[parent] = key, entry


@compiled(_nrt=False)
def _join(variables: Variables, new: Ints, previous: Ints, is_member: Ints, members: Ints) -> int:
    count = 0
    for position in range(len(new) + len(previous)):
        is_new = position < len(new)
        k = new[position] if is_new else previous[position - len(new)]
        wanted = k >= 0 and (is_new or variables.lower[k] < variables.beta[k] < variables.upper[k])
        if wanted and count < len(members) and not is_member[k]:
            members[count], is_member[k] = k, True
            count += 1
    return count
