"""The LMNN objective over all pairs, for wide problems of a few thousand rows.

Among many features all rows are about equally far apart. A working set then holds only a sample of
the impostors, which a map with so many entries learns by heart, and measuring that sample takes
longer than one product that measures every pair.
"""

from itertools import combinations_with_replacement

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._threads import even_blocks
from marginlearn.mahalanobis._lmnn.objective import MARGIN, Problem

_MOST_ROWS = 4096
# With more rows than this for each output, a working set costs less than the passes over all pairs.
_ROWS_PER_OUTPUT = 8
_BLOCK_ROWS = 256
# Above this share of pairs with a weight, a dense product beats a sparse one.
_DENSE_ENOUGH = 0.08


def suits_all_pairs(problem: Problem, L: Floats) -> bool:
    return problem.is_wide and len(problem.points) <= min(_MOST_ROWS, _ROWS_PER_OUTPUT * len(L))


class AllPairs:
    """The LMNN objective over all pairs of rows.

    One n × n matrix holds first the inner products and then the pairs' weights.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem, n_rows = problem, len(problem.points)
        self._matrix = np.empty((n_rows, n_rows))
        self._blocks = even_blocks(n_rows, _BLOCK_ROWS)
        self._tiles = list(combinations_with_replacement(self._blocks, 2))

    def loss_and_gradient(self, L: Floats) -> tuple[float, Floats]:
        problem, matrix, workers = self._problem, self._matrix, self._problem.workers
        embedded = problem.embed(L)
        pulls = problem.target_distances(embedded, np.arange(len(embedded)))
        norms, forces = np.einsum("ij,ij->i", embedded, embedded), np.empty_like(embedded)

        def multiply(tile: tuple[slice, slice]) -> None:
            first, second = tile
            matrix[first, second] = products = embedded[first] @ embedded[second].T
            matrix[second, first] = products.T

        def weigh(rows: slice) -> float:
            pairs = problem.classes, problem.targets, pulls
            return _weigh(matrix, norms, *pairs, problem.push_weight, rows.start, rows.stop)

        def add_transpose(tile: tuple[slice, slice]) -> None:
            first, second = tile
            matrix[first, second] = sums = matrix[first, second] + matrix[second, first].T
            matrix[second, first] = sums.T

        def gather(rows: slice) -> None:
            weights = matrix[rows]
            totals, is_weighted = weights.sum(axis=1, keepdims=True), weights != 0
            if np.count_nonzero(is_weighted) < _DENSE_ENOUGH * weights.size:
                cells = np.flatnonzero(is_weighted)
                places = np.divmod(cells, len(matrix))
                weights = sparse.csr_array((weights.take(cells), places), weights.shape)
            forces[rows] = totals * embedded[rows] - weights @ embedded

        workers.map(multiply, self._tiles)
        loss = sum(workers.map(weigh, self._blocks))
        workers.map(add_transpose, self._tiles)
        workers.map(gather, self._blocks)
        return loss, problem.gradient(L, forces)


@compiled(fastmath={"reassoc", "contract"})
def _weigh(
    matrix: Floats,
    norms: Floats,
    classes: Ints,
    targets: Ints,
    pulls: Floats,
    push_weight: float,
    first: int,
    stop: int,
) -> float:
    """Turn some anchors' inner products into their pairs' weights, and return their loss."""
    distances, loss = np.empty(len(matrix)), 0.0
    for anchor in range(first, stop):
        for row in range(len(matrix)):
            distance = norms[anchor] + norms[row] - 2 * matrix[anchor, row]
            distances[row] = distance if classes[row] != classes[anchor] else np.inf
            matrix[anchor, row] = 0.0
        for slot in range(targets.shape[1]):
            if targets[anchor, slot] < 0:
                continue
            pull, hinges, pushes = pulls[anchor, slot], 0.0, 0.0
            for row in range(len(matrix)):
                hinge = MARGIN + pull - distances[row]
                push = push_weight if hinge > 0 else 0.0
                hinges += hinge if hinge > 0 else 0.0
                pushes += push
                matrix[anchor, row] -= push
            loss += (1 - push_weight) * pull + push_weight * hinges
            matrix[anchor, targets[anchor, slot]] += 1 - push_weight + pushes
    return loss
