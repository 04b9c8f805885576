"""LMNN's objective with one map for each class: ``D(i, j)`` is measured by the map of j's class."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn.compute._search import Matches, NeighborSearch
from marginlearn.mahalanobis._differences import Differences
from marginlearn.mahalanobis._lbfgs import LBFGS, warn_of_failure
from marginlearn.mahalanobis._lmnn.impostors import pairs_per_row
from marginlearn.mahalanobis._lmnn.objective import MARGIN, Problem

_SLACK = 1.5
_TOLERANCE = 5e-4
_ROUND_STEPS = 8


@dataclass(frozen=True)
class _Sample:
    pairs: Ints  # an anchor and an impostor
    share: float  # of all such pairs

    @classmethod
    def join(cls, samples: list[Self], uniforms: Floats, room: int) -> Self:
        """Merge samples, keeping the pairs with the lowest draws.

        Every scan thus chooses much the same ones.
        """
        pairs = np.concatenate([sample.pairs for sample in samples])
        share = min(sample.share for sample in samples)
        if share == 1 and len(pairs) <= room:
            return cls(pairs, share)
        draws = (uniforms[pairs[:, 0]] + uniforms[pairs[:, 1]]) % 1
        share = min(share, np.partition(draws, room)[room]) if len(pairs) > room else share
        return cls(pairs[draws < share], share)


@dataclass(frozen=True)
class _Impostors:
    """The rows of one class that come near anchors of the others."""

    anchors: Ints
    differences: Differences
    multiplicity: float


@dataclass(frozen=True)
class MultiProblem:
    """The LMNN objective with one map for each class.

    ``maps`` has the shape (n_classes, d, d) throughout.
    """

    problem: Problem
    uniforms: Floats  # a uniform number for each row

    def descend(self) -> Iterator[tuple[Floats, float]]:
        """Yield the maps and their objective after each round of steps, from the identity on."""
        maps, lbfgs = np.array([np.eye(self.problem.points.shape[1])] * len(self._members)), LBFGS()
        while True:
            objective, impostors = self.scan(maps)
            yield maps, objective
            points = lbfgs.descend(lambda maps: self.loss_and_gradient(maps, impostors), maps)  # noqa: B023
            *_, last = islice(points, _ROUND_STEPS + 1)
            if lbfgs.has_failed(_TOLERANCE):
                warn_of_failure("MultiMetricLMNN", stacklevel=1)
                return
            maps = last.position

    def scan(self, maps: Floats) -> tuple[float, list[_Impostors]]:
        """Return the exact objective, and a working set."""
        pulls, mu = self._target_distances(maps), self.problem.push_weight
        found = self.problem.workers.map(
            lambda c: self._scan_class(self._members[c], maps[c], pulls + MARGIN), range(len(maps))
        )
        objective = (1 - mu) * np.maximum(pulls, 0).sum() + mu * sum(push for push, _ in found)
        return float(objective), [impostors for _, impostors in found]

    def loss_and_gradient(self, maps: Floats, impostors: list[_Impostors]) -> tuple[float, Floats]:
        pulls, mu = self._target_distances(maps), self.problem.push_weight
        perimeters = np.ascontiguousarray(MARGIN + pulls.T)

        def push(c: int) -> tuple[float, Floats, Floats]:
            near, weight = impostors[c], mu * impostors[c].multiplicity
            embedded = near.differences.mapped(maps[c])
            hinges = np.maximum(perimeters.take(near.anchors, axis=1) - embedded.squared(), 0)
            weights = weight * (hinges > 0)
            gradient = -embedded.cross(near.differences, weights.sum(axis=0), False)
            return weight * hinges.sum(), gradient, weights

        losses, pushes, weights = zip(
            *self.problem.workers.map(push, range(len(maps))), strict=True
        )
        anchors, gradient = np.concatenate([near.anchors for near in impostors]), np.array(pushes)
        totals = np.array([np.bincount(anchors, slot, len(pulls)) for slot in np.hstack(weights)]).T
        for c, (members, near) in enumerate(zip(self._members, self._targets, strict=True)):
            own = 1 - mu + totals[members][self.problem.targets[members] >= 0]
            gradient[c] += maps[c] @ near.scatter(own, False)
        return (1 - mu) * np.maximum(pulls, 0).sum() + sum(losses), 2 * gradient

    @cached_property
    def _members(self) -> list[Ints]:
        return members_of(self.problem.classes)

    @cached_property
    def _targets(self) -> list[Differences]:
        def of_class(members: Ints) -> Differences:
            targets = self.problem.targets[members]
            pairs = np.nonzero(targets >= 0)[0], np.searchsorted(members, targets[targets >= 0])
            return Differences(self.problem.points[members], np.column_stack(pairs))

        return [of_class(members) for members in self._members]

    def _target_distances(self, maps: Floats) -> Floats:
        """Return each row's squared distances to its targets; minus infinity for a missing one."""
        pulls = np.full(self.problem.targets.shape, -np.inf)
        for members, near, L in zip(self._members, self._targets, maps, strict=True):
            owners, slots = np.nonzero(self.problem.targets[members] >= 0)
            pulls[members[owners], slots] = near.mapped(L).squared()
        return pulls

    def _scan_class(self, members: Ints, L: Floats, perimeters: Floats) -> tuple[float, _Impostors]:
        points, classes, workers = self.problem.points, self.problem.classes, self.problem.workers
        anchors = np.flatnonzero(classes != classes[members[0]])
        per_row = pairs_per_row(len(points))

        def gather(block: Ints, batches: Iterator[Matches]) -> tuple[float, _Sample]:
            push, sample = 0.0, _Sample(np.empty((0, 2), np.intp), 1.0)
            for batch in batches:
                owners = anchors[block][batch.queries]
                push += np.maximum(perimeters[owners] - batch.squared_distances[:, None], 0).sum()
                found = _Sample(np.column_stack([owners, members[batch.rows]]), 1.0)
                sample = _Sample.join([sample, found], self.uniforms, per_row * len(block))
            return push, sample

        embedded, radii = points @ L.T, _SLACK * np.maximum(perimeters[anchors].max(axis=1), 0)
        search = NeighborSearch(embedded[members], workers)
        pushes, samples = zip(
            *search.map_within(gather, embedded[anchors], radii, workers), strict=True
        )
        sample = _Sample.join(list(samples), self.uniforms, per_row * len(members))
        differences = Differences.between(points, sample.pairs)
        return sum(pushes), _Impostors(sample.pairs[:, 0], differences, 1 / sample.share)
