"""Metric learning from relative comparisons by least squared residuals (Liu, Guo, Zhang, Jia and
Wang, 2012). A quadruplet (a, b, c, d) says that a and b are closer than c and d::

    tr(M M₀⁻¹) − log det(M M₀⁻¹) − d  +  slack_cost · Σ weight · [√D(a, b) − √D(c, d)]₊²
"""

from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import checked_training_rows, checked_weights
from marginlearn._base.errors import InputError
from marginlearn.compute._progress import Advance
from marginlearn.compute._scatter import reciprocal
from marginlearn.constraints._checks import check_quadruplets
from marginlearn.mahalanobis._constrained import (
    Constraints,
    TripletLearner,
    are_equal,
    check_slack_cost,
)
from marginlearn.mahalanobis._differences import Differences, compose
from marginlearn.mahalanobis._lbfgs import Solution, minimise
from marginlearn.mahalanobis._prior import balancing_map, divergence, inverse, prior_map
from marginlearn.mahalanobis._span import Span

# What ``slack_cost="auto"`` shares among the quadruplets, so that many do not drown the prior.
_TOTAL_SLACK_COST = 500


class LSML(TripletLearner):
    """The metric nearest to a prior one that orders the distances within quadruplets.

    A triplet (anchor, closer, farther) is the quadruplet (anchor, closer, anchor, farther).

    Parameters
    ----------
    n_components : int, optional
        Keep only this many of the widest outputs.
    form : {"full", "diagonal"}, default="full"
    prior : "identity" or array of shape (n_features, n_features), default="identity"
        The matrix ``M₀``, such as ``Covariance().fit(X).get_mahalanobis_matrix()``.
    slack_cost : float or "auto", default="auto"
        How much each squared residual counts against the prior. "auto" is 500 over the sum of
        the weights, and over the median squared distance under the prior.
    n_triplets : int, default=10000
        How many triplets ``fit`` draws from labels.
    max_iter : int, default=1000
    tol : float, default=1e-4
        Stop when the last quarter of the steps gained less than this share of the objective.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the drawing of triplets. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    slack_cost_ : float
    objective_ : float
        The divergence from the prior plus the cost of residuals, before any outputs are dropped.

    Examples
    --------
    >>> from marginlearn import LSML
    >>> X = [[0, 0], [0, 3], [5, 5], [6, 5]]
    >>> lsml = LSML().fit_quadruplets(X, [[0, 1, 2, 3]])
    >>> lsml.pair_distance([X[0], X[2]], [X[1], X[3]]).round(1)
    array([1.3, 1.3])
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        form: str = "full",
        prior: str | ArrayLike = "identity",
        slack_cost: float | str = "auto",
        n_triplets: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-4,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.form = form
        self.prior = prior
        self.slack_cost = slack_cost
        self.n_triplets = n_triplets
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def fit_quadruplets(
        self, X: ArrayLike, quadruplets: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from (m, 4) row numbers of ``X``, whose first two are closer than their last two.

        ``sample_weight`` says how much each quadruplet counts.
        """
        self._check_settings()
        points = checked_training_rows(self, X)
        rows = check_quadruplets(quadruplets, len(points))
        weights = checked_weights(sample_weight, len(rows))
        kept = self._keep_possible(are_equal(points, rows[:, 2:]), "quadruplet", were_given=True)
        pairs = np.concatenate([rows[kept, :2], rows[kept, 2:]])
        return self._learn(points, pairs, np.arange(len(pairs)) < kept.sum(), weights[kept])

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        prior = prior_map(self.prior, constraints.differences.points.shape[1], self.form)
        differences = constraints.differences.mapped(prior)
        if not (D := differences.squared())[~constraints.is_near].all():
            raise InputError("prior puts different rows at distance zero; give one of full rank.")
        weights = np.ones(len(D) // 2) if constraints.weights is None else constraints.weights
        if isinstance(self.slack_cost, str):
            cost = _TOTAL_SLACK_COST / (weights.sum() or 1) / float(np.median(D[D > 0]))
        else:
            cost = constraints.unscaled(self.slack_cost)
        self.slack_cost_ = cost * constraints.scale * constraints.scale
        span = Span.of(differences.points, self.form == "diagonal")
        white = differences.mapped(span.whitener)
        solution = self._minimise(white, cost * weights, D, span.deviations, advance)
        return replace(solution, L=compose(span.on_features(solution.L, True), prior))

    def _minimise(
        self, white: Differences, costs: Floats, first_D: Floats, prior: Floats, advance: Advance
    ) -> Solution:
        """Minimise the objective by L-BFGS, starting at the prior.

        ``prior`` is the diagonal of the prior's map in the coordinates of ``white``.
        """
        diagonal = self.form == "diagonal"

        def residuals_and_slopes(D: Floats) -> tuple[Floats, Floats]:
            near, far = np.sqrt(D).reshape(2, -1)
            residuals = np.maximum(near - far, 0)
            return residuals, (costs * residuals * [reciprocal(near), -reciprocal(far)]).ravel()

        pulls = np.maximum(residuals_and_slopes(first_D)[1], 0)
        turn = balancing_map(white.scatter(pulls, diagonal), prior)
        differences, relative = white.mapped(turn), turn / prior

        def loss_and_gradient(L: Floats) -> tuple[float, Floats]:
            embedded, (loss, gradient) = differences.mapped(L), divergence(L, relative)
            residuals, slopes = residuals_and_slopes(embedded.squared())
            gradient += 2 * embedded.cross(differences, slopes, diagonal)
            return loss + float(costs @ np.square(residuals)), gradient

        starts = [inverse(relative), np.ones(len(prior)) if diagonal else np.eye(len(prior))]
        start = min(starts, key=lambda L: loss_and_gradient(L)[0])
        solution = minimise(loss_and_gradient, start, self.max_iter, self.tol, advance, 1e-12)
        return replace(solution, L=compose(solution.L, turn))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_slack_cost(self.slack_cost)
