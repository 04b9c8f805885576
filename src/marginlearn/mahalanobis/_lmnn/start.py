"""Where the solver works and where it starts.

It works in coordinates in which the differences between target neighbours have the same variance
in every direction. That makes the pull term a plain ``‖L‖²``, and convergence independent of the
columns' units and correlations.
"""

from dataclasses import dataclass

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._scatter import (
    leading_axes,
    principal_axes,
    reciprocal,
    standardize,
    telling_axes,
)
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.mahalanobis._lmnn.objective import Problem

INITS = ("auto", "identity", "pca", "lda", "random")

# Target neighbours may never differ along some direction, as with a rare category. This share
# of their mean variance is added to every direction, so that none is stretched without bound.
_RIDGE = 1e-3
# The mean squared distance to a target at the start, in margins. Starting wide keeps the first
# impostors few.
_START_DISTANCE = 2.0


@dataclass(frozen=True)
class Coordinates:
    """A change of basis. Its matrices are vectors of diagonals for the diagonal form."""

    points: Floats  # (X - mean) @ forward
    forward: Floats  # (n_features, rank)
    backward: Floats  # (n_features, rank), with points @ backward.T = X - mean

    def to_solver(self, components: Floats) -> Floats:
        return (
            np.abs(components).max(axis=0) * self.backward
            if self.backward.ndim == 1
            else components @ self.backward
        )

    def to_components(self, L: Floats) -> Floats:
        """Return the map on the caller's features, with the widest output first."""
        if L.ndim == 1:
            return np.diag(np.abs(L) * self.forward)
        embedded = self.points @ L.T
        turn = np.linalg.eigh(embedded.T @ embedded)[1][:, ::-1]
        return turn.T @ L @ self.forward.T


def whiten(X: Floats, targets: Ints, diagonal: bool, workers: Workers) -> Coordinates:
    """Directions in which ``X`` does not vary at all get no weight."""
    points, deviations = standardize(X)
    if diagonal:
        spread = _with_ridge(_target_scatter(points, targets, workers, diagonal=True))
        return Coordinates(points / spread, reciprocal(deviations) / spread, deviations * spread)
    variances, axes = principal_axes(points)
    sphere = axes / np.sqrt(variances)
    points = points @ sphere
    local_variances, turn = np.linalg.eigh(_target_scatter(points, targets, workers))
    spread = _with_ridge(local_variances)
    return Coordinates(
        points=points @ (turn / spread),
        forward=reciprocal(deviations)[:, None] * sphere @ (turn / spread),
        backward=deviations[:, None] * (sphere * variances) @ (turn * spread),
    )


def initial_map(
    init: str,
    problem: Problem,
    coordinates: Coordinates,
    n_components: int,
    random: np.random.RandomState,
) -> Floats:
    """The named start in the solver's coordinates, scaled to suit the margin."""
    points, rank = problem.points, problem.points.shape[1]
    n_rows = min(n_components, rank)
    # Scaled so that squares stay finite whatever the caller's units.
    backward = coordinates.backward / np.abs(coordinates.backward).max()
    if backward.ndim == 1:
        starts = {"identity": backward, "random": random.uniform(0.5, 1.5, rank)}
        L = starts.get(init, np.ones(rank))
    elif init == "random":
        L = random.standard_normal((n_rows, rank))
    elif init in ("identity", "pca"):
        L = np.asarray(np.linalg.qr(backward, mode="r"))  # Euclidean distance in the caller's space
        if n_rows < rank:
            L = leading_axes(points @ L.T, n_rows) @ L
    elif n_rows == rank:
        L = np.eye(rank)
    else:
        L = telling_axes(points, problem.classes, n_rows)
    distances = problem.target_distances(problem.embed(L), problem.anchors)
    typical = distances[distances >= 0].mean()
    return L * np.sqrt(_START_DISTANCE / max(typical, _RIDGE * np.vdot(L, L)))


def _target_scatter(
    points: Floats, targets: Ints, workers: Workers, diagonal: bool = False
) -> Floats:
    anchors, slots = np.nonzero(targets >= 0)
    others = targets[anchors, slots]

    def scatter(block: slice) -> Floats:
        differences = points[anchors[block]] - points[others[block]]
        return np.square(differences).sum(axis=0) if diagonal else differences.T @ differences

    blocks = row_blocks(len(anchors), max(4096, 8 * points.shape[1]))
    return np.sum(workers.map(scatter, blocks), axis=0) / len(anchors)


def _with_ridge(variances: Floats) -> Floats:
    return np.sqrt(variances + _RIDGE * max(variances.mean(), 1e-6))
