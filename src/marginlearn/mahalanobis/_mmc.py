"""Xing, Ng, Jordan and Russell's metric for clustering (2002)::

    maximise Σ_dissimilar √D   subject to   Σ_similar D ≤ 1,  M ⪰ 0

Once the similar pairs are whitened the constraint is ``‖L‖ ≤ 1``, and the answer lies in the
direction of the least ``‖L‖² − log Σ_dissimilar √D``. That is also the diagonal form's objective.
"""

from dataclasses import replace

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_number
from marginlearn.compute._progress import Advance
from marginlearn.compute._scatter import reciprocal, sphering
from marginlearn.mahalanobis._constrained import Constraints, PairLearner
from marginlearn.mahalanobis._differences import Differences, compose
from marginlearn.mahalanobis._lbfgs import Solution, minimise

# A direction in which no similar pair differs would get an infinite weight. So they count as
# having at least this share of all rows' variance, in every direction.
_LEAST_VARIANCE = 1e-10
_LEAST_VARIANCE_WHEN_SHRUNK = 0.1


class MMC(PairLearner):
    """A metric for clustering: similar pairs stay close while dissimilar ones spread out.

    It suits classes that each form one blob, as k-means expects.

    Parameters
    ----------
    n_components : int, optional
        Keep only this many of the widest outputs.
    form : {"full", "diagonal"}, default="full"
    shrinkage : float, default=0.5
        The share of the similar pairs' squared distances that is Euclidean. 0 is the paper's
        problem, whose answer has a very low rank.
    n_pairs : int, default=10000
        How many pairs ``fit`` draws from labels.
    max_iter : int, default=1000
    tol : float, default=1e-5
        Stop when the last quarter of the steps gained about this share of the objective.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the drawing of pairs. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    objective_ : float
        ``Σ_dissimilar √D`` or, for the diagonal form, ``Σ_similar D − log Σ_dissimilar √D``. It is
        taken after shrinkage, and before any outputs are dropped.

    Examples
    --------
    >>> from marginlearn import MMC
    >>> X = [[0, 0], [0, 9], [1, 1], [1.1, 8]]
    >>> mmc = MMC().fit_pairs(X, [[0, 1], [2, 3], [0, 2], [1, 3]], [True, True, False, False])
    >>> similar, dissimilar = mmc.pair_distance([X[0], X[0]], [X[1], X[2]])
    >>> bool(similar < dissimilar)
    True
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        form: str = "full",
        shrinkage: float = 0.5,
        n_pairs: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-5,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.form = form
        self.shrinkage = shrinkage
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        differences, is_near = constraints.differences, constraints.is_near
        if is_near.all() or not is_near.any():
            raise InputError("MMC needs both similar and dissimilar pairs; add the missing kind.")
        diagonal, share = self.form == "diagonal", float(self.shrinkage)
        least = max(_LEAST_VARIANCE, share * _LEAST_VARIANCE_WHEN_SHRUNK) * is_near.sum()
        whitener = _whitener(differences, is_near.astype(float), least, diagonal)
        solution = _spread(differences[~is_near].mapped(whitener), diagonal, self, advance)
        L = compose(solution.L / np.linalg.norm(solution.L), whitener)
        if share:
            points = differences.points
            size = max(
                differences.squared() @ is_near, least * np.vdot(points, points) / len(points)
            )
            L = _mixed(np.sqrt(1 - share) * L, np.sqrt(share / size))
        L = L / np.sqrt(2) if diagonal else L
        D = differences.mapped(L).squared()
        spread = np.sqrt(D[~is_near]).sum()
        objective = D @ is_near - np.log(spread) if diagonal else spread
        return replace(solution, L=L * constraints.scale, objective=objective)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_number("shrinkage", self.shrinkage, 0, 1)


def _spread(far: Differences, diagonal: bool, mmc: MMC, advance: Advance) -> Solution:
    start = far.scatter(np.ones(len(far)), diagonal)
    start /= np.sqrt(2) * np.linalg.norm(start)
    first_spread = np.sqrt(far.mapped(start).squared()).sum()

    # The constant keeps the loss near 1, so that the tolerance is a share of the spread.
    def loss_and_gradient(L: Floats) -> tuple[float, Floats]:
        embedded = far.mapped(L)
        distances = np.sqrt(embedded.squared())
        spread = distances.sum()
        pull = embedded.cross(far, reciprocal(distances), diagonal) / spread
        return np.vdot(L, L) - np.log(spread / first_spread) + 1, 2 * L - pull

    return minimise(loss_and_gradient, start, mmc.max_iter, mmc.tol, advance)


def _whitener(differences: Differences, weights: Floats, least: float, diagonal: bool) -> Floats:
    sphere = sphering(differences.points, diagonal).T
    scatter = differences.mapped(sphere).scatter(weights, diagonal)
    if diagonal:
        return sphere / np.sqrt(np.maximum(scatter, least))
    variances, axes = np.linalg.eigh(scatter)
    return (axes / np.sqrt(np.maximum(variances, least))).T @ sphere


def _mixed(L: Floats, weight: float) -> Floats:
    """Return a map whose matrix is ``LᵀL + weight² I``."""
    if L.ndim == 1:
        return np.hypot(L, weight)
    return np.asarray(np.linalg.qr(np.vstack([L, weight * np.eye(L.shape[1])]), mode="r"))
