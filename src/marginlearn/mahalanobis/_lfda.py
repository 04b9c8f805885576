"""Local Fisher discriminant analysis (Sugiyama, 2007): solve ``S_b φ = λ S_w φ``.

Both are sums of ``½ w (xᵢ − xⱼ)(xᵢ − xⱼ)ᵀ`` over all pairs. Two rows of a class of size m have the
affinity ``A = exp(−‖xᵢ − xⱼ‖² / (σᵢσⱼ))``, and the weights ``A/m`` in ``S_w`` and ``A(1/n − 1/m)``
in ``S_b``. Rows of different classes have the weight ``1/n`` in ``S_b``.
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn._base.checks import check_some_pair
from marginlearn._base.settings import check_integer, check_n_jobs, check_number
from marginlearn.compute._progress import progress
from marginlearn.compute._scatter import sphering, standardize
from marginlearn.compute._threads import Workers, row_blocks, start_workers
from marginlearn.mahalanobis._linear import (
    LinearMetric,
    checked_examples,
    tidy_components,
)

_TILE_SIZE = 2**17
# Where neighbours never differ, they count as having this share of all rows' variance.
_LEAST_VARIANCE = 1e-10


class LFDA(LinearMetric):
    """Fisher's discriminant for classes that have several clusters. It has a closed form.

    Parameters
    ----------
    n_components : int, optional
        Output dimensions, the most discriminative first. Unlike LDA's, they may outnumber the
        classes.
    n_neighbors : int, default=7
        ``σᵢ`` is the distance to this neighbour in the class, or in a smaller class to the last.
    shrinkage : float, default=0.0
        Mixes this share of a multiple of the identity into ``S_w``. Use some where the rows are
        few for their number of features.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.
    verbose : bool, default=False

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The rows ``√λ φ``, with ``φᵀ S_w φ = n``.
    objective_ : float
        The sum of their ``λ``.
    """

    form = "full"

    def __init__(
        self,
        n_components: int | None = None,
        *,
        n_neighbors: int = 7,
        shrinkage: float = 0.0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.n_neighbors = n_neighbors
        self.shrinkage = shrinkage
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Learn the map from rows ``X`` and their classes ``y``."""
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_number("shrinkage", self.shrinkage, 0, 1)
        check_n_jobs(self.n_jobs)
        rows, _, classes = checked_examples(self, X, y)
        check_some_pair(classes)
        n_components, n = self._output_size(rows.shape[1]), len(rows)
        points, deviations = standardize(rows)
        points *= deviations / deviations.max()
        by_class = members_of(classes)
        with (
            start_workers(self.n_jobs) as workers,
            progress("LFDA", show=self.verbose, total=len(by_class)) as advance,
        ):
            # Each scatter is ``forcesᵀ points / n``.
            within, between = np.empty_like(points), np.empty_like(points)

            def add_class(members: Ints) -> None:
                given, share = points[members], len(members) / n
                own = given - given.mean(axis=0)
                forces = _local_forces(own, self.n_neighbors, workers) / len(members)
                within[members] = forces
                between[members] = given - share * own - (1 - share) * forces
                advance("")

            workers.map(add_class, by_class)
            ratios, L = self._solve(points, within, between)
        self.components_ = tidy_components(L[:n_components] / deviations.max(), n_components)
        self.objective_ = float(ratios[:n_components].sum())
        self.n_iter_, self.converged_ = 1, True
        return self

    def _solve(self, points: Floats, within: Floats, between: Floats) -> tuple[Floats, Floats]:
        """Return the eigenvalues, largest first, and their weighted vectors as rows."""
        sphere = sphering(points)
        if self.shrinkage and sphere.shape[1] < len(sphere):
            # Shrinkage is Euclidean, so the vectors lie in the span of the rows themselves.
            basis = np.linalg.qr(points.T @ (points @ sphere))[0]
            sphere = basis @ (basis.T @ sphere)
        white = points @ sphere / len(points)
        ridge = self.shrinkage * np.vdot(within, points) / points.size * sphere.T @ sphere
        variances, axes = np.linalg.eigh((1 - self.shrinkage) * (within @ sphere).T @ white + ridge)
        axes /= np.sqrt(np.maximum(variances, _LEAST_VARIANCE))
        ratios, turn = np.linalg.eigh(axes.T @ ((between @ sphere).T @ white) @ axes)
        ratios = np.maximum(ratios, 0)
        return ratios[::-1], (sphere @ axes @ turn * np.sqrt(ratios)).T[::-1]


def _local_forces(own: Floats, k: int, workers: Workers) -> Floats:
    """Return ``Σⱼ Aᵢⱼ (xᵢ − xⱼ)`` for each row of one class."""
    rank, tiles = min(k, len(own) - 1), row_blocks(len(own), max(16, _TILE_SIZE // len(own)))
    # With two more columns, one product gives squared distances, scaled or not.
    norms, ones = np.einsum("ij,ij->i", own, own), np.ones(len(own))
    left, right = np.column_stack([-2 * own, norms, ones]), np.column_stack([own, ones, norms])

    def kth_distances(tile: slice) -> Floats:
        distances = left[tile] @ right.T
        distances.partition(rank)
        return distances[:, rank, None].copy()

    # A row with k equal ones has σ = 0, and no affinity to any row that differs from it.
    sharpness = np.maximum(np.concatenate(workers.map(kth_distances, tiles)), 1e-150) ** -0.5
    sharpened = -sharpness * right

    def forces(tile: slice) -> Floats:
        exponents = (sharpness[tile] * left[tile]) @ sharpened.T
        sums = np.exp(exponents.clip(-300, 0, out=exponents), out=exponents) @ right
        return sums[:, -2:-1] * own[tile] - sums[:, :-2]

    return np.concatenate(workers.map(forces, tiles))
