"""The LMNN objective and its gradient, on a working set of impostors.

With ``D(i, j) = ‖L(xᵢ − xⱼ)‖²``, ``j ⇝ i`` for a target neighbour of i, and ``μ = push_weight``::

    (1 − μ) Σ_{j⇝i} D(i, j)  +  μ Σ_{j⇝i} Σ_{l: yₗ ≠ yᵢ} [1 + D(i, j) − D(i, l)]₊

Once the active hinges are known this is a weighted sum of squared distances. So its gradient is
gathered as a force on each embedded point, and one product carries the forces back to ``L``.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._threads import Workers, even_blocks, row_blocks

MARGIN = 1.0

# Blocks hold about this many numbers: enough work to be worth handing to another thread.
_BLOCK_SIZE = 2**16
_BATCH = 1024
# From this many features on, products with the map are most of a step's work.
_WIDE = 200
_PRODUCT_ROWS = 256


class WorkingSet(NamedTuple):
    """Impostors listed anchor by anchor: those of ``anchors[a]`` stop at ``ends[a]``."""

    anchors: Ints
    ends: Ints
    impostors: Ints
    multiplicities: Floats  # how many impostors each listed one stands for


@dataclass(frozen=True)
class Problem:
    """One pass's data. A map ``L`` is a matrix, or a vector that holds a diagonal."""

    points: Floats
    classes: Ints
    targets: Ints
    push_weight: float
    workers: Workers

    @property
    def anchors(self) -> Ints:
        """The rows that have a target neighbour. The others act only as impostors."""
        return np.flatnonzero(self.targets.max(axis=1) >= 0)

    @property
    def is_wide(self) -> bool:
        return self.points.shape[1] >= _WIDE

    def embed(self, L: Floats) -> Floats:
        if L.ndim == 2 and self.is_wide:
            return product(self.points, L.T, self.workers)
        embedded = np.empty((len(self.points), len(L)))
        apply = np.multiply if L.ndim == 1 else np.matmul
        self.workers.map(
            lambda block: apply(self.points[block], L.T, out=embedded[block]),
            self._blocks(len(self.points)),
        )
        return embedded

    def target_distances(self, embedded: Floats, anchors: Ints) -> Floats:
        """Return ``D(i, j)`` for each anchor and target, with minus infinity for a missing one."""
        distances = np.empty((len(anchors), self.targets.shape[1]))
        self.workers.map(
            lambda block: _measure_targets(
                embedded, self.targets, anchors[block], distances[block]
            ),
            self._blocks(len(anchors)),
        )
        return distances

    def loss_and_gradient(self, L: Floats, working_set: WorkingSet) -> tuple[float, Floats]:
        embedded, n_points = self.embed(L), len(self.points)
        target_weights = np.empty((len(working_set.anchors), self.targets.shape[1]))
        impostor_weights = np.empty(len(working_set.impostors))
        pairs = embedded, self.targets, working_set, target_weights, impostor_weights
        losses = self.workers.map(
            lambda block: _weigh_pairs(*pairs, self.push_weight, block.start, block.stop),
            self._blocks(len(working_set.anchors)),
        )
        # Each thread owns a range of rows and adds their forces in the order of the pairs, so
        # the sums are the same for any number of threads.
        forces = np.empty_like(embedded)
        n_ranges = min(self.workers.n_threads, len(losses))
        self.workers.map(
            lambda rows: _gather_forces(*pairs, forces, rows.start, rows.stop),
            row_blocks(n_points, -(-n_points // n_ranges)),
        )
        return sum(losses), self.gradient(L, forces)

    def gradient(self, L: Floats, forces: Floats) -> Floats:
        """Carry the forces on the embedded points back to the map."""
        blocks = self._blocks(len(forces))
        if L.ndim == 2 and self.is_wide and len(blocks) <= len(L) / _PRODUCT_ROWS + 1:
            return product(2 * forces.T, self.points, self.workers)

        def carry_back(block: slice) -> Floats:
            if L.ndim == 1:
                return np.einsum("ij,ij->j", forces[block], self.points[block])
            return forces[block].T @ self.points[block]

        return 2 * np.sum(self.workers.map(carry_back, blocks), axis=0)

    def _blocks(self, n_rows: int) -> list[slice]:
        n_features = self.points.shape[1]
        return row_blocks(n_rows, max(_BLOCK_SIZE // n_features, 4 * n_features, 1024))


def product(A: Floats, B: Floats, workers: Workers) -> Floats:
    """Compute ``A @ B`` on all threads, in blocks that do not depend on their number."""
    result = np.empty((len(A), B.shape[1]))
    n_blocks = 2 * -(-len(A) // (2 * max(_PRODUCT_ROWS, _BLOCK_SIZE // max(1, B.shape[1]))))
    blocks = even_blocks(len(A), -(-len(A) // n_blocks))
    workers.map(lambda rows: np.matmul(A[rows], B, out=result[rows]), blocks)
    return result


@compiled(fastmath={"reassoc", "contract"})
def squared_distance(embedded: Floats, i: int, j: int) -> float:
    total = 0.0
    for axis in range(embedded.shape[1]):
        difference = embedded[i, axis] - embedded[j, axis]
        total += difference * difference
    return total


@compiled
def _measure_targets(embedded: Floats, targets: Ints, anchors: Ints, distances: Floats) -> None:
    for a in range(len(anchors)):
        for slot in range(targets.shape[1]):
            target = targets[anchors[a], slot]
            distances[a, slot] = (
                squared_distance(embedded, anchors[a], target) if target >= 0 else -np.inf
            )


@compiled(fastmath={"reassoc", "contract"})
def _weigh_pairs(
    embedded: Floats,
    targets: Ints,
    working_set: WorkingSet,
    target_weights: Floats,
    impostor_weights: Floats,
    push_weight: float,
    first: int,
    stop: int,
) -> float:
    """Write each pair's weight in the sum of squared distances, and return the anchors' loss."""
    anchors, ends, impostors, multiplicities = working_set
    most, loss = ends[first] - (ends[first - 1] if first else 0), 0.0
    for a in range(first + 1, stop):
        most = max(most, ends[a] - ends[a - 1])
    distances = np.empty(most)
    for a in range(first, stop):
        anchor, start = anchors[a], np.uint64(ends[a - 1] if a else 0)
        count = np.uint64(ends[a]) - start
        # No loop over impostors branches, so loads overlap and the hinges are vectorised.
        for pair in range(count):
            distances[pair] = squared_distance(embedded, anchor, impostors[start + pair])
            impostor_weights[start + pair] = 0.0
        for slot in range(targets.shape[1]):
            target_weights[a, slot] = 0.0
            if targets[anchor, slot] < 0:
                continue
            pull, weight = (
                squared_distance(embedded, anchor, targets[anchor, slot]),
                1 - push_weight,
            )
            loss += weight * pull
            for pair in range(count):
                hinge = MARGIN + pull - distances[pair]
                push = push_weight * multiplicities[start + pair] * (hinge > 0)
                loss += push * hinge
                weight += push
                impostor_weights[start + pair] -= push
            target_weights[a, slot] = weight
    return loss


@compiled(fastmath={"contract"})
def _add_forces(
    forces: Floats, embedded: Floats, ons: Ints, others: Ints, weights: Floats, count: int
) -> None:
    for pair in range(count):
        on, other, weight = ons[pair], others[pair], weights[pair]
        for axis in range(embedded.shape[1]):
            forces[on, axis] += weight * (embedded[on, axis] - embedded[other, axis])


@compiled
def _gather_forces(
    embedded: Floats,
    targets: Ints,
    working_set: WorkingSet,
    target_weights: Floats,
    impostor_weights: Floats,
    forces: Floats,
    first: int,
    stop: int,
) -> None:
    """Sum ``weight · (zᵢ − zⱼ)`` over the pairs of each row from ``first`` to ``stop``."""
    anchors, ends, impostors, _ = working_set
    k = targets.shape[1]
    for row in range(first, stop):
        for axis in range(forces.shape[1]):
            forces[row, axis] = 0.0
    # Which pairs are active is as good as random, so they are listed without branching.
    ons, others = np.empty(_BATCH + 2, np.uint64), np.empty(_BATCH + 2, np.uint64)
    weights, count = np.empty(_BATCH + 2), np.uint64(0)
    for a in range(len(anchors)):
        anchor, start = anchors[a], ends[a - 1] if a else 0
        owns_anchor = first <= anchor < stop
        for slot in range(k + ends[a] - start):
            if slot < k:
                other, weight = targets[anchor, slot], target_weights[a, slot]
            else:
                pair = np.uint64(start + slot - k)
                other, weight = impostors[pair], impostor_weights[pair]
            ons[count], others[count], weights[count] = anchor, other, weight
            count += np.uint64((weight != 0) & owns_anchor)
            ons[count], others[count], weights[count] = other, anchor, weight
            count += np.uint64((weight != 0) & (first <= other) & (other < stop))
            if count >= _BATCH:
                _add_forces(forces, embedded, ons, others, weights, count)
                count = np.uint64(0)
    _add_forces(forces, embedded, ons, others, weights, count)
