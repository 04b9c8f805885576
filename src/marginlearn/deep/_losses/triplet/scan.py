"""The sum of the active triplets' losses and its gradient, for arrays on the CPU.

One matrix product gives the distances, and another the gradient. Between them come two comparisons
for each triplet. Those run many to an instruction and never branch, which beats sorting until
classes are very large. Neither the blocks nor the result depend on the number of threads.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from marginlearn.compute._compiling import compiled
from marginlearn.compute._threads import Workers, even_blocks

Array = NDArray[Any]  # float32 or float64

_BLOCK_ROWS = 256
# Rows a power of two apart would evict each other from the cache when a column is read.
_PADDING = 16


class Rule(NamedTuple):
    """The settings that decide which triplets are active."""

    margin: float
    is_semihard: bool
    is_squared: bool


@np.errstate(all="ignore")
def scan_triplets(
    points: list[Array], classes: Array, rule: Rule, workers: Workers
) -> tuple[float, int, list[Array]]:
    """Return the sum, the number of its terms, and its gradient for each of ``points``.

    ``points`` holds the anchors and, unless they are the same rows, the references. ``classes``
    has the anchors' first and the references' last.
    """
    # Far from the origin, the norms would swallow the distances.
    centre, is_own = points[-1].mean(axis=0), len(points) == 1
    augmented = [_augmented(each - centre) for each in points]
    anchors, references = augmented[0], augmented[-1]
    own, others = classes[: len(anchors)], classes[-len(references) :]
    margin = anchors.dtype.type(rule.margin)
    padded = np.empty((len(anchors), len(references) + _PADDING), anchors.dtype)
    slopes = padded[:, :-_PADDING]  # the sum's derivative by each squared distance

    @np.errstate(all="ignore")
    def scan(block: slice) -> tuple[float, int]:
        # (−2a, ‖a‖², 1) · (b, 1, ‖b‖²) = ‖a − b‖²
        D = np.hstack([-2 * anchors[block, :-2], anchors[block, :-3:-1]]) @ references.T
        if not rule.is_squared:
            np.sqrt(np.maximum(D, 0, out=D), out=D)
        first = block.start if is_own else len(references)
        found = _count_active(D, own[block], others, first, margin, rule.is_semihard, padded[block])
        if not rule.is_squared:
            slopes[block] /= np.where(D > 0, 2 * D, np.inf)
        return found

    def gradient(rows: Array, partners: Array, slopes_of: Callable[[slice], Array]) -> Array:
        @np.errstate(all="ignore")
        def part(block: slice) -> Array:
            sums = slopes_of(block) @ partners[:, :-1]
            return 2 * (sums[:, -1:] * rows[block, :-2] - sums[:, :-1])

        return np.concatenate(workers.map(part, even_blocks(len(rows), _BLOCK_ROWS)))

    totals, counts = zip(*workers.map(scan, even_blocks(len(anchors), _BLOCK_ROWS)), strict=True)
    if is_own:  # A row is at both ends of its distances, and one product serves for both.
        gradients = [gradient(anchors, anchors, lambda at: (slopes[at].T + slopes[:, at]).T)]
    else:
        gradients = [
            gradient(anchors, references, lambda at: slopes[at]),
            gradient(references, anchors, lambda at: slopes[:, at].T),
        ]
    return sum(totals) + rule.margin * sum(counts), sum(counts), gradients


def _augmented(rows: Array) -> Array:
    """Extend each row x to (x, 1, ‖x‖²). In a product with the slopes, the ones give their sums."""
    return np.column_stack([rows, np.ones(len(rows), rows.dtype), np.vecdot(rows, rows)])


@compiled(fastmath={"reassoc"})
def _count_active(
    D: Array, own: Array, others: Array, first: int, margin: Any, is_semihard: bool, weights: Array
) -> tuple[float, int]:
    """Fill ``weights``: in how many active triplets a distance is added, less how many subtract it.

    Anchor i is itself column ``first + i``. Return the weighted sum, and the number of triplets.
    """
    n_columns, total, count = len(others), 0.0, 0
    far, tally = np.empty(n_columns, D.dtype), np.empty(n_columns, np.int32)
    never = np.float32(np.inf)
    for i in range(len(D)):
        distances, label, out = D[i], own[i], weights[i]
        for j in range(n_columns):
            far[j] = distances[j] + (never if others[j] == label else np.float32(0))
            tally[j] = 0
        for positive in range(n_columns):
            if others[positive] == label and positive != first + i:
                low = distances[positive] if is_semihard else -never
                high, found = distances[positive] + margin, np.int32(0)
                for j in range(n_columns):
                    # A vector comparison gives −1 for true, and in 32 bits the loop stays dense.
                    hit = -np.int32((low < far[j]) & (far[j] < high))
                    tally[j] += hit
                    found = np.int32(found + hit)
                tally[positive] = -found
                count -= int(found)
        for j in range(n_columns):
            out[j] = tally[j]
            total += tally[j] * np.float64(distances[j])
    return total, count
