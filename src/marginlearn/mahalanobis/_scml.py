"""Sparse compositional metric learning (Shi, Bellet and Sha, 2014), in its global form.

``M = Σ wₖ bₖ bₖᵀ`` combines directions, each of which tells classes apart in some region::

    minimise  mean [1 + D(anchor, closer) − D(anchor, farther)]₊ + sparsity · Σ wₖ   over w ≥ 0

Distances are measured through ``M``, so a step's work on the triplets does not grow with the basis.
"""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn._base.checks import seeded
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers
from marginlearn._base.settings import check_integer, check_n_jobs, check_positive
from marginlearn.compute._compiling import compiled
from marginlearn.compute._progress import Advance
from marginlearn.compute._search import NeighborSearch
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._constrained import Constraints, TripletLearner
from marginlearn.mahalanobis._differences import Differences
from marginlearn.mahalanobis._lbfgs import Solution, minimise
from marginlearn.mahalanobis._linear import checked_examples
from marginlearn.mahalanobis._lmnn.targets import check_class_sizes, choose_targets
from marginlearn.mahalanobis._span import Span

_N_REGIONS = 16
_REGION_TRIPLETS = 500
_REGION_AXES = 32  # at most, and no more than half of all
# The share of the mean variance that is added to that of close pairs, which may be singular.
_RIDGE = 0.1
_START = 4.0  # the pairs' mean squared distance, in margins
_COST_OF_DROPPING = 1e-4  # the share of the objective that zeros are worth, even at a lower ``tol``


class SCML(TripletLearner):
    """A metric that is a weighted sum of a few directions, chosen from many local ones.

    Parameters
    ----------
    n_components : int, optional
        Keep only this many of the widest outputs.
    sparsity : float, default=0.01
        The paper's β. The higher, the fewer directions are used.
    basis : array of shape (n_directions, n_features), optional
        By default, Fisher's discriminants of the triplets: of all, and of those in 16 regions.
    n_neighbors, n_impostors : int, default=3 and 10
        ``fit`` makes triplets of a row, these nearest of its class, and these nearest of others.
    n_triplets : int, default=100000
        Past this many, ``fit`` takes a sample of the rows as anchors.
    max_iter : int, default=1000
    tol : float, default=1e-3
        Stop when the last quarter of the steps gained less than this share of the objective.
    n_jobs : int, optional
        Threads for finding the neighbours. The result does not depend on it.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the anchors and the regions. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    basis_ : ndarray of shape (n_directions, n_features)
        All have one length, at which a pair's squared distance along an average direction is 1.
    weights_ : ndarray of shape (n_directions,)
    objective_ : float
        The mean hinge loss plus the cost of the weights, before any outputs are dropped.
    """

    form = "full"

    def __init__(
        self,
        *,
        n_components: int | None = None,
        sparsity: float = 0.01,
        basis: ArrayLike | None = None,
        n_neighbors: int = 3,
        n_impostors: int = 10,
        n_triplets: int = 100_000,
        max_iter: int = 1000,
        tol: float = 1e-3,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.sparsity = sparsity
        self.basis = basis
        self.n_neighbors = n_neighbors
        self.n_impostors = n_impostors
        self.n_triplets = n_triplets
        self.max_iter = max_iter
        self.tol = tol
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn from the triplets of a row, its target neighbours and its nearest impostors."""
        self._check_settings()
        points, labels, classes = checked_examples(self, X, y)
        check_class_sizes(labels, classes, self.n_neighbors)
        n_impostors = min(self.n_impostors, len(points) - np.bincount(classes).max())
        with start_workers(self.n_jobs) as workers:
            targets = choose_targets(points, classes, self.n_neighbors, workers)
            anchors = np.flatnonzero(targets[:, 0] >= 0)
            most = max(1, self.n_triplets // (self.n_neighbors * n_impostors))
            anchors = np.sort(seeded(self.random_state).permutation(anchors)[:most])
            search = NeighborSearch(points, workers, groups=classes)
            impostors = search.nearest(points[anchors], n_impostors, workers, classes[anchors]).rows
        columns = anchors[:, None, None], targets[anchors, :, None], impostors[:, None]
        triplets = np.stack(np.broadcast_arrays(*columns), axis=-1).reshape(-1, 3)
        return self._fit_triplets(points, triplets[triplets[:, 1] >= 0], were_given=False)

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        span = Span.of(constraints.differences.points, diagonal=False)
        every = constraints.differences.mapped(span.axes)
        basis: Floats
        if self.basis is None:
            basis = _local_discriminants(every, constraints, seeded(self.random_state)) @ span.axes
        else:
            basis = _checked_basis(self.basis, span.axes.shape[1])
        # Triplets share most of their pairs, so each distinct one is measured once.
        places, keys = pd.factorize(every.pairs @ [len(every.points), 1])
        distinct = Differences(every.points, np.column_stack(np.divmod(keys, len(every.points))))
        length = np.sqrt(len(span.axes) / distinct.squared()[places].mean())
        basis *= length / np.linalg.norm(basis, axis=1, keepdims=True)
        solution = self._minimise(distinct, places, basis @ span.axes.T, advance)
        self.basis_, self.weights_ = basis * constraints.scale, np.square(solution.L)
        L = np.asarray(np.linalg.qr(solution.L[:, None] * self.basis_, mode="r"))
        return replace(solution, L=L)

    def _minimise(
        self, differences: Differences, places: Ints, basis: Floats, advance: Advance
    ) -> Solution:
        """Find the square roots of the weights, which need no bounds, by L-BFGS."""
        near, far = places.reshape(2, -1)

        def loss_and_gradient(roots: Floats) -> tuple[float, Floats]:
            scaled = roots[:, None] * basis
            loss, slopes = _hinges(differences.squared(scaled.T @ scaled), near, far)
            gradient = np.einsum("ij,ij->i", scaled @ differences.scatter(slopes, False), basis)
            return loss + self.sparsity * roots @ roots, 2 * (gradient + self.sparsity * roots)

        start = np.full(len(basis), np.sqrt(_START / len(basis)))
        solution = minimise(loss_and_gradient, start, self.max_iter, self.tol, advance)
        # A root only approaches zero, so the weights that are not worth their cost are dropped.
        most = solution.objective * (1 + max(self.tol, _COST_OF_DROPPING))
        for share in [0.3, 0.1, 0.03, 0.01, 0.001]:
            roots = np.where(np.abs(solution.L) < share * np.abs(solution.L).max(), 0, solution.L)
            if (loss := loss_and_gradient(roots)[0]) <= most:
                return replace(solution, L=roots, objective=loss)
        return solution

    def _check_settings(self) -> None:
        super()._check_settings()
        check_positive("sparsity", self.sparsity)
        for name in ["n_neighbors", "n_impostors", "n_triplets"]:
            check_integer(name, getattr(self, name), 1)
        check_n_jobs(self.n_jobs)


def _local_discriminants(
    differences: Differences, constraints: Constraints, random: np.random.RandomState
) -> Floats:
    """Return the directions in which far pairs differ most for how much close ones do.

    They are found for all triplets, and for those whose anchors lie nearest to each of a few.
    """
    n_triplets = len(differences) // 2
    sample = random.permutation(n_triplets)[: _N_REGIONS * _REGION_TRIPLETS]
    anchors = constraints.rows[constraints.pairs[sample, 0]]
    anchors = (anchors - anchors[0]) * constraints.scale
    centres = anchors[:_N_REGIONS]
    regions = (np.square(centres).sum(axis=1) - 2 * anchors @ centres.T).argmin(axis=1)
    near, far = (
        np.subtract(*differences.points[differences.pairs[each].T])
        for each in (sample, sample + n_triplets)
    )
    width = near.shape[1]
    ridge = _RIDGE * np.eye(width) * (np.vdot(near, near) + np.vdot(far, far)) / (2 * near.size)

    def discriminants(near: Floats, far: Floats) -> Floats:
        return scipy.linalg.eigh(far.T @ far, near.T @ near + len(near) * ridge)[1].T[::-1]

    count = min(_REGION_AXES, (width + 1) // 2)
    local = [discriminants(near[own], far[own])[:count] for own in members_of(regions) if len(own)]
    return np.vstack([discriminants(near, far), *local])


def _checked_basis(given: ArrayLike, n_features: int) -> Floats:
    basis = checked_numbers(given, "basis")
    if basis.shape[1] != n_features or not (sizes := np.abs(basis).max(axis=1)).all():
        raise InputError(
            f"basis has shape {basis.shape} or a row of zeros; "
            f"give directions of {n_features} numbers as its rows."
        )
    return basis / sizes[:, None]


@compiled
def _hinges(D: Floats, near: Ints, far: Ints) -> tuple[float, Floats]:
    """Return the mean hinge loss, and its slope in each pair's squared distance."""
    loss, slopes = 0.0, np.zeros(len(D))
    for triplet in range(len(near)):
        excess = 1 + D[near[triplet]] - D[far[triplet]]
        is_active = 1.0 if excess > 0 else 0.0
        loss += is_active * excess
        slopes[near[triplet]] += is_active
        slopes[far[triplet]] -= is_active
    return loss / len(near), slopes / len(near)
