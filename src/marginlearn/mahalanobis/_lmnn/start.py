"""The LMNN solver's whitened coordinates, and its initial map.

It works in coordinates in which the differences between target neighbours have the same variance
in every direction. That makes the pull term a plain ``‖L‖²``, and convergence independent of the
columns' units and correlations.
"""

from dataclasses import dataclass

import numpy as np
import scipy
from scipy.linalg import solve_triangular

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._scatter import (
    class_means,
    discriminant_axes,
    leading_axes,
    principal_axes,
    reciprocal,
    standardize,
)
from marginlearn.compute._threads import Workers, row_blocks
from marginlearn.mahalanobis._lmnn.objective import MARGIN, Problem, product

INITS = ("auto", "identity", "pca", "lda", "random")

# Target neighbours may never differ along some direction, as with a rare category. This share
# of their mean variance is added to every direction, so that none is stretched without bound.
_RIDGE = 1e-3
# The mean squared distance to a target at the start, in margins. Starting wide keeps the first
# impostors few.
_START_DISTANCE = 2.0
# A wide problem's start is tuned on about this many pairs.
_TUNING_PAIRS = 2**16
# A direction without any weight has no gradient, so each keeps this share of the pull term.
_LEAST_SHARE = 0.05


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

    def to_components(self, L: Floats, workers: Workers) -> Floats:
        """Return the map on the caller's features, with the widest output first."""
        if L.ndim == 1:
            return np.diag(np.abs(L) * self.forward)
        embedded = product(self.points, L.T, workers)
        turn = np.linalg.eigh(embedded.T @ embedded)[1][:, ::-1]
        return product(product(turn.T, L, workers), self.forward.T, workers)


def whiten(X: Floats, targets: Ints, diagonal: bool, workers: Workers) -> Coordinates:
    """Change to the coordinates in which target neighbours' differences are white.

    Directions in which ``X`` does not vary at all get no weight.
    """
    points, deviations = standardize(X)
    if diagonal:
        spread = np.sqrt(_with_ridge(_target_scatter(points, targets, workers, diagonal=True)))
        return Coordinates(points / spread, reciprocal(deviations) / spread, deviations * spread)
    variances, axes = principal_axes(points)
    sphere = axes / np.sqrt(variances)
    points = product(points, sphere, workers)
    scatter = _target_scatter(points, targets, workers)
    np.fill_diagonal(scatter, _with_ridge(scatter.diagonal()))
    factor = np.linalg.cholesky(scatter)
    whitener = solve_triangular(factor, np.eye(len(factor)), lower=True).T
    return Coordinates(
        points=product(points, whitener, workers),
        forward=product(reciprocal(deviations)[:, None] * sphere, whitener, workers),
        backward=product(deviations[:, None] * (sphere * variances), factor, workers),
    )


def initial_map(
    init: str,
    problem: Problem,
    coordinates: Coordinates,
    n_components: int,
    random: np.random.RandomState,
) -> Floats:
    """Return the named start in the solver's coordinates, scaled to suit the margin."""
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
    elif n_rows == rank and problem.is_wide:
        return _tuned_start(problem, random)
    elif n_rows == rank:
        L = np.eye(rank)
    else:
        L = discriminant_axes(points, problem.classes, n_rows)
    distances = problem.target_distances(problem.embed(L), problem.anchors)
    typical = distances[distances >= 0].mean()
    return L * np.sqrt(_START_DISTANCE / max(typical, _RIDGE * np.vdot(L, L)))


def _tuned_start(problem: Problem, random: np.random.RandomState) -> Floats:
    """Find the best mix of the identity and the projection onto the span of the class means.

    A step changes the map by a small share, so it would take many to find these two weights, and
    each is dear. On a sample of the anchors they cost less than one.
    """
    points, classes, push_weight = problem.points, problem.classes, problem.push_weight
    axes = principal_axes(class_means(points, classes))[1]
    anchors = random.permutation(problem.anchors)[: max(32, _TUNING_PAIRS // len(points))]
    targets, is_impostor = problem.targets[anchors], classes[anchors, None] != classes

    def distances(rows: Floats) -> tuple[Floats, Floats, float]:
        """Return squared distances to the targets and to all rows, and the unit that they are in.

        That unit is the mean of the first.
        """
        norms = np.einsum("ij,ij->i", rows, rows)
        D = np.maximum(norms[anchors, None] + norms - 2 * rows[anchors] @ rows.T, 0)
        pulls = np.take_along_axis(D, targets, 1)
        unit = max(pulls[targets >= 0].mean(), _RIDGE * rows.shape[1], _RIDGE)
        return pulls / unit, D / unit, unit

    parts = distances(points), distances(points @ axes)

    def weights_of(logs: Floats) -> Floats:
        first, second = np.exp(np.clip(logs, -30, 30))
        return np.array([first + _LEAST_SHARE * second, second])

    def loss(logs: Floats) -> float:
        first, second = weights_of(logs)
        pulls, D = (first * parts[0][side] + second * parts[1][side] for side in (0, 1))
        perimeters = np.where(targets >= 0, MARGIN + pulls, 0)
        owners, rows = np.nonzero(is_impostor & (perimeters.max(axis=1, keepdims=True) > D))
        pushes = np.maximum(perimeters[owners] - D[owners, rows, None], 0).sum()
        return np.log((1 - push_weight) * pulls[targets >= 0].sum() + push_weight * pushes + 1e-12)

    options = {
        "initial_simplex": [[0, 0], [-3, 0], [0, -3]],
        "xatol": 0.1,
        "fatol": 0.02,
        "maxfev": 60,
    }
    found = scipy.optimize.minimize(loss, np.zeros(2), method="Nelder-Mead", options=options).x
    everywhere, along_axes = weights_of(found) / [parts[0][2], parts[1][2]]
    extra = np.sqrt(everywhere + along_axes) - np.sqrt(everywhere)
    return np.sqrt(everywhere) * np.eye(len(axes)) + extra * axes @ axes.T


def _target_scatter(
    points: Floats, targets: Ints, workers: Workers, diagonal: bool = False
) -> Floats:
    anchors, slots = np.nonzero(targets >= 0)
    others = targets[anchors, slots]

    def scatter(block: slice) -> Floats:
        differences = points[anchors[block]] - points[others[block]]
        return np.square(differences).sum(axis=0) if diagonal else differences.T @ differences

    blocks = row_blocks(len(anchors), max(2048, 2 * points.shape[1]))
    # A few blocks at a time, so that the memory for their sums stays bounded.
    batches = (workers.map(scatter, blocks[some]) for some in row_blocks(len(blocks), 16))
    return np.sum([np.sum(batch, axis=0) for batch in batches], axis=0) / len(anchors)


def _with_ridge(variances: Floats) -> Floats:
    return variances + _RIDGE * max(variances.mean(), 1e-6)
