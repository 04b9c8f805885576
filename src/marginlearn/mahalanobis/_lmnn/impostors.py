"""The full scan: the exact objective at a map, and a working set for the steps that follow.

The working set is a weighted sample of all pairs, densest where hinges are likely to be active:

- It holds every impostor within a little more than the anchor's radius, if there is room.
- Where classes overlap those can number n², and keeping only the nearest would change the
  objective. So a crowded anchor keeps its nearest ``cap``, and the one of rank r beyond them with
  probability ``cap / r``.
- A few random *sentinels* stand for all rows outside the radius. They cost nothing until a step
  would draw far rows in unseen, or shrink the map to a point.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._search import Matches, NeighborSearch
from marginlearn.mahalanobis._lmnn.objective import MARGIN, Problem, WorkingSet, squared_distance

# The working set may hold this many pairs an anchor on average, or in all, whichever is more.
_PAIRS_PER_ANCHOR = 128
_PAIRS_IN_ALL = 2**19
# Ranks are counted in this many shells of squared distance, so that nothing needs sorting.
_SHELLS = 64
# The solver takes more slack when far rows matter, so the sentinels grow with its square.
_SENTINELS = 2


@dataclass(frozen=True)
class Scan:
    L: Floats
    objective: float  # over the scanned anchors and all of their impostors
    working_set: WorkingSet


class _Pairs(NamedTuple):
    owners: Ints  # positions in a block of anchors
    impostors: Ints
    multiplicities: Floats


def scan_impostors(
    problem: Problem, L: Floats, anchors: Ints, slack: float, uniforms: Floats
) -> Scan:
    """Gather the impostors within ``slack`` times each anchor's squared radius.

    ``uniforms`` holds a random number for each row. It makes the random choices, so that they come
    out the same in every scan and the solver can settle.
    """
    embedded = problem.embed(L)
    target_distances = problem.target_distances(embedded, anchors)
    perimeters = target_distances + MARGIN
    radii, n_sentinels = slack * perimeters.max(axis=1), round(_SENTINELS * slack**2)

    def gather(members: Ints, batches: Iterator[Matches]) -> tuple[float, WorkingSet]:
        own = anchors[members]
        hinge_sum, near = _sample_near(batches, perimeters[members], uniforms[own], uniforms)
        room = len(near.owners) + n_sentinels * len(own)
        ends = np.bincount(near.owners, minlength=len(own))
        found = WorkingSet(own, ends, np.empty(room, np.int32), np.empty(room, np.float32))
        count = _fill(found, near, embedded, problem.classes, radii[members], uniforms, n_sentinels)
        return hinge_sum, WorkingSet(
            own, ends, found.impostors[:count], found.multiplicities[:count]
        )

    search = NeighborSearch(embedded, problem.workers, groups=problem.classes)
    queries = embedded if len(anchors) == len(embedded) else embedded[anchors]
    parts = search.map_within(gather, queries, radii, problem.workers, problem.classes[anchors])
    pull, push = np.maximum(target_distances, 0).sum(), sum(hinge_sum for hinge_sum, _ in parts)
    objective = (1 - problem.push_weight) * pull + problem.push_weight * push
    return Scan(L, float(objective), _join([part for _, part in parts]))


def pairs_per_row(n_rows: int) -> int:
    """Return how many pairs the working set may hold for each row.

    Where classes overlap impostors can number n², so a sample of this size stands for them.
    """
    return max(_PAIRS_PER_ANCHOR, _PAIRS_IN_ALL // n_rows)


def _sample_near(
    batches: Iterator[Matches], perimeters: Floats, own_uniforms: Floats, uniforms: Floats
) -> tuple[float, _Pairs]:
    """Sum the hinges of every pair found, and keep as many as there is room for."""
    budget = len(perimeters) * pairs_per_row(len(uniforms))
    hinge_sum, cap = 0.0, float(len(uniforms))
    histogram = np.zeros((len(perimeters), _SHELLS), np.int64)
    shares = np.ones(histogram.size)
    cells = impostors = np.empty(0, np.int32)
    for batch in batches:
        new_cells = np.empty_like(batch.rows)
        hinge_sum += _tally(
            batch.queries, batch.squared_distances, perimeters, histogram, new_cells
        )
        cells = np.concatenate([cells, new_cells])
        impostors = np.concatenate([impostors, batch.rows])
        if histogram.sum() > budget:
            # Shares only fall as the scan goes on, so no dropped pair is missed later.
            ranks = np.maximum(1, histogram.cumsum(axis=1)).ravel()
            while histogram.ravel() @ (shares := np.minimum(1, cap / ranks)) > budget:
                cap = 0.8 * min(cap, ranks.max())
            n_kept = _subsample(cells, impostors, shares, own_uniforms, uniforms)
            cells, impostors = cells[:n_kept], impostors[:n_kept]
    return hinge_sum, _Pairs(cells // _SHELLS, impostors, 1 / shares[cells])


def _join(parts: list[WorkingSet]) -> WorkingSet:
    offsets = np.cumsum([0, *(len(part.impostors) for part in parts[:-1])])
    shifted = [
        part._replace(ends=part.ends + offset) for part, offset in zip(parts, offsets, strict=True)
    ]
    return WorkingSet(*map(np.concatenate, zip(*shifted, strict=True)))


@compiled
def _tally(
    owners: Ints, distances: Floats, perimeters: Floats, histogram: Ints, cells: Ints
) -> float:
    """Count each pair in its owner's shell, note that cell, and return the sum of the hinges."""
    total = 0.0
    for pair in range(len(owners)):
        owner, distance, hinges, perimeter = owners[pair], distances[pair], 0.0, MARGIN
        for slot in range(perimeters.shape[1]):
            hinges += max(perimeters[owner, slot] - distance, 0.0)
            perimeter = max(perimeter, perimeters[owner, slot])
        total += hinges
        # Shells are narrowest at the perimeter, where a whole class lies once classes separate.
        beyond = distance / perimeter - 1
        shell = min(
            int(_SHELLS // 3 * (1 + np.copysign(np.sqrt(abs(beyond)), beyond))), _SHELLS - 1
        )
        histogram[owner, shell] += 1
        cells[pair] = owner * _SHELLS + shell
    return total


@compiled
def _subsample(
    cells: Ints, impostors: Ints, shares: Floats, own_uniforms: Floats, uniforms: Floats
) -> int:
    """Move the pairs whose draw falls within their cell's share to the front, and count them."""
    n_kept = 0
    for pair in range(len(cells)):
        cell, impostor = cells[pair], impostors[pair]
        draw = own_uniforms[cell // _SHELLS] + uniforms[impostor]
        cells[n_kept], impostors[n_kept] = cell, impostor
        n_kept += draw - np.floor(draw) < shares[cell]
    return n_kept


@compiled
def _fill(
    working_set: WorkingSet,
    near: _Pairs,
    embedded: Floats,
    classes: Ints,
    radii: Floats,
    uniforms: Floats,
    n_sentinels: int,
) -> int:
    """List each anchor's sentinels and near pairs, which ``ends`` comes counting. Return how many.

    Sentinels are drawn from all rows, and kept if the scan did not cover them.
    """
    anchors, ends, impostors, multiplicities = working_set
    stride, count = len(embedded) / n_sentinels, 0
    for a in range(len(anchors)):
        anchor = anchors[a]
        for draw in range(n_sentinels):
            row = min(int((uniforms[anchor] + draw) * stride), len(embedded) - 1)
            is_far = squared_distance(embedded, anchor, row) >= radii[a]
            impostors[count], multiplicities[count] = row, stride
            count += is_far & (classes[row] != classes[anchor])
        ends[a], count = count, count + ends[a]
    for pair in range(len(near.owners)):
        a = near.owners[pair]
        impostors[ends[a]] = near.impostors[pair]
        multiplicities[ends[a]] = near.multiplicities[pair]
        ends[a] += 1
    return count
