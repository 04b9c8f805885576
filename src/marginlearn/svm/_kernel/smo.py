"""The compiled loops of the dual solver; `dual` states the problem and names its parts."""

from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled

MAX_WORKING_SET = 4096
# A working set is solved until its violation is this share of the worst, or for this many steps
# a member. After that, Newton takes over.
ROUND_REDUCTION = 0.1
STEPS_PER_MEMBER = 20

_POSITION = MAX_WORKING_SET - 1


class Variables(NamedTuple):
    beta: Floats
    residual: Floats
    lower: Floats
    upper: Floats


@compiled(inline="always")
def _ranked(value: float, position: int) -> int:
    """An integer that orders as ``value`` does, and carries ``position`` in its last bits.

    A search for the largest float and its place does not vectorise; a maximum of these does.
    """
    bits = np.float64(value).view(np.int64)
    ordered = bits ^ 0x7FFFFFFFFFFFFFFF if bits < 0 else bits
    return (ordered & ~_POSITION) | position  # type: ignore[return-value]


@compiled(inline="always")
def _row(
    block: Floats, is_gathered: Ints, i: int, cache: Floats, slots: Ints, members: Ints
) -> None:
    """Copy a row of the working set's block out of the cache, when it is first needed."""
    if not is_gathered[i]:
        is_gathered[i] = 1
        for k in range(len(members)):
            block[i, k] = cache[slots[i], np.uint64(members[k])]


@compiled(fastmath={"contract"}, error_model="numpy")
def minimise_pairs(
    variables: Variables,
    members: Ints,
    cache: Floats,
    slots: Ints,
    block: Floats,
    tol: float,
    most_steps: int,
) -> tuple[Floats, Floats, int]:
    """Take SMO steps within ``members``, choosing each pair by its second-order gain.

    A member's kernel row is in its slot of the cache, or if it has none, already in ``block``.
    Return their new ``beta`` and ``residual``, and the number of steps.
    """
    size = len(members)
    is_gathered = np.empty(size, np.int64)
    beta, residual, diagonal = np.empty(size), np.empty(size), np.empty(size)
    # Added to a residual, these hide the variables that cannot move that way.
    rise_mask, fall_mask = np.empty(size), np.empty(size)
    best, flat = _ranked(-np.inf, 0), 1e-300
    for k in range(size):
        row = members[k]
        beta[k], residual[k] = variables.beta[row], variables.residual[row]
        is_gathered[k] = slots[k] < 0
        diagonal[k] = block[k, k] if is_gathered[k] else cache[slots[k], row]
        flat = max(flat, 1e-15 * abs(diagonal[k]))
        rise_mask[k] = 0.0 if beta[k] < variables.upper[row] else -np.inf
        fall_mask[k] = 0.0 if beta[k] > variables.lower[row] else -np.inf
        best = max(best, _ranked(residual[k] + rise_mask[k], k))
    flat = flat if flat > 1e-300 else 1e-15

    for step in range(most_steps):
        i = best & _POSITION
        _row(block, is_gathered, i, cache, slots, members)
        highest, own, best, n_violating = residual[i] + rise_mask[i], diagonal[i], 0, 0
        for k in range(size):
            gap = highest - residual[k] + fall_mask[k]
            curvature = own + diagonal[k] - 2 * block[i, k]
            gain = gap * gap / (curvature if curvature > flat else flat) if gap > 0 else 0.0
            best = max(best, (np.float64(gain).view(np.int64) & ~_POSITION) | k)
            n_violating += gap > tol
        if n_violating == 0:
            return beta, residual, step
        j = best & _POSITION
        _row(block, is_gathered, j, cache, slots, members)

        ceiling, floor = variables.upper[members[i]], variables.lower[members[j]]
        curvature = max(own + diagonal[j] - 2 * block[i, j], flat)
        move = min((highest - residual[j]) / curvature, ceiling - beta[i], beta[j] - floor)
        beta[i] = ceiling if move == ceiling - beta[i] else beta[i] + move
        beta[j] = floor if move == beta[j] - floor else beta[j] - move
        rise_mask[i], fall_mask[i] = 0.0 if beta[i] < ceiling else -np.inf, 0.0
        fall_mask[j], rise_mask[j] = 0.0 if beta[j] > floor else -np.inf, 0.0
        best = _ranked(-np.inf, 0)
        for k in range(size):
            residual[k] -= move * (np.float64(block[i, k]) - block[j, k])
            best = max(best, _ranked(residual[k] + rise_mask[k], k))
    return beta, residual, most_steps


@compiled(fastmath={"contract"})
def subtract_rows(
    residual: Floats, start: int, cache: Floats, slots: Ints, changes: Floats
) -> None:
    """``residual -= changes @ cache[slots, start:]``, for a slice of the residual."""
    moved, count, first = np.empty(len(changes), np.int64), 0, np.uint64(start)
    for m in range(len(changes)):
        moved[count] = m
        count += changes[m] != 0
    moved = moved[:count]
    # Four rows at a time, so that the residual is read and written a quarter as often.
    for m in range(0, len(moved) - 3, 4):
        a, b, c, d = moved[m], moved[m + 1], moved[m + 2], moved[m + 3]
        wa, wb, wc, wd = changes[a], changes[b], changes[c], changes[d]
        a, b, c, d = slots[a], slots[b], slots[c], slots[d]
        for k in range(np.uint64(len(residual))):
            at = first + k
            residual[k] -= (
                wa * cache[a, at] + wb * cache[b, at] + wc * cache[c, at] + wd * cache[d, at]
            )
    for m in moved[len(moved) // 4 * 4 :]:
        weight, slot = changes[m], slots[m]
        for k in range(np.uint64(len(residual))):
            residual[k] -= weight * cache[slot, first + k]


@compiled
def survey(variables: Variables) -> tuple[float, float]:
    """Return the worst violation and the intercept."""
    beta, residual, lower, upper = variables
    highest, lowest, total, n_free = -np.inf, np.inf, 0.0, 0
    for k in range(len(beta)):
        can_rise, can_fall = beta[k] < upper[k], beta[k] > lower[k]
        highest = max(highest, residual[k] if can_rise else -np.inf)
        lowest = min(lowest, residual[k] if can_fall else np.inf)
        total += residual[k] * (can_rise & can_fall)
        n_free += can_rise & can_fall
    violation = highest - lowest if np.isfinite(total) else np.nan
    return violation, total / n_free if n_free else (highest + lowest) / 2


@compiled
def _push(keys: Floats, rows: Ints, key: float, row: int) -> None:
    """Replace the least entry of a min-heap."""
    parent = 0
    while 2 * parent + 1 < len(keys):
        left, right = 2 * parent + 1, min(2 * parent + 2, len(keys) - 1)
        child = right if keys[right] < keys[left] else left
        if key <= keys[child]:
            break
        keys[parent], rows[parent], parent = keys[child], rows[child], child
    keys[parent], rows[parent] = key, row


@compiled
def choose_working_set(
    variables: Variables, intercept: float, previous: Ints, n_new: int, size: int
) -> Ints:
    """The ``n_new`` worst violators, half on each side, then the last set's free variables."""
    beta, residual, lower, upper = variables
    half = n_new // 2
    # Loops fill and list here and above, because NumPy's functions take long to compile.
    keys, rows = np.empty(2 * half), np.empty(2 * half, np.int64)
    for k in range(2 * half):
        keys[k], rows[k] = -1e-300, -1
    rising, falling = (keys[:half], rows[:half]), (keys[half:], rows[half:])
    for k in range(len(beta)):
        excess = residual[k] - intercept
        if (excess > keys[0]) & (beta[k] < upper[k]):
            _push(rising[0], rising[1], excess, k)
        if (-excess > keys[half]) & (beta[k] > lower[k]):
            _push(falling[0], falling[1], -excess, k)
    members, is_member, count = np.empty(size, np.int64), np.empty(len(beta), np.int64), 0
    for k in range(len(beta)):
        is_member[k] = False
    for position in range(len(rows) + len(previous)):
        is_new = position < len(rows)
        row = rows[position] if is_new else previous[position - len(rows)]
        wanted = row >= 0 and (is_new or lower[row] < beta[row] < upper[row])
        if wanted and count < size and not is_member[row]:
            members[count], is_member[row] = row, True
            count += 1
    return members[:count]
