"""Information-theoretic metric learning (Davis, Kulis, Jain, Sra and Dhillon, 2007).

Each pair's bound has a slack variable, whose best value is known: the bound if that is met, and
the distance if not. Putting it in leaves a smooth problem with no constraints::

    tr(M M₀⁻¹) − log det(M M₀⁻¹) − d  +  slack_cost · Σ_violated (D/bound − log(D/bound) − 1)
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Floats
from marginlearn._base.errors import InputError
from marginlearn.compute._progress import Advance
from marginlearn.mahalanobis._constrained import (
    Constraints,
    PairLearner,
    check_bounds,
    check_slack_cost,
)
from marginlearn.mahalanobis._differences import Differences, compose
from marginlearn.mahalanobis._lbfgs import Solution, minimise
from marginlearn.mahalanobis._prior import balancing_map, divergence, inverse, prior_map
from marginlearn.mahalanobis._span import Span

# What ``slack_cost="auto"`` shares among the pairs, so that many do not drown the prior.
_TOTAL_SLACK_COST = 100


class ITML(PairLearner):
    """The metric nearest to a prior one that brings pairs within or beyond their bounds.

    It keeps the prior's rank, so it never collapses a direction.

    Parameters
    ----------
    n_components : int, optional
        Keep only this many of the widest outputs.
    form : {"full", "diagonal"}, default="full"
    prior : "identity" or array of shape (n_features, n_features), default="identity"
        The matrix ``M₀``, such as ``Covariance().fit(X).get_mahalanobis_matrix()``.
    bounds : (near, far), optional
        The most squared distance for a similar pair, and the least for a dissimilar one. By
        default, the 5th and 95th percentiles of the pairs' squared distances under the prior.
    slack_cost : float or "auto", default="auto"
        The paper's γ: how much each bound counts against the prior. "auto" is 100 over the number
        of pairs.
    n_pairs : int, default=10000
        How many pairs ``fit`` draws from labels.
    max_iter : int, default=1000
    tol : float, default=1e-6
        Stop when the last quarter of the steps gained less than this share of the objective.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the drawing of pairs. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    bounds_ : ndarray of shape (2,)
    slack_cost_ : float
    objective_ : float
        The divergence from the prior plus the cost of slack, before any outputs are dropped.
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        form: str = "full",
        prior: str | ArrayLike = "identity",
        bounds: tuple[float, float] | None = None,
        slack_cost: float | str = "auto",
        n_pairs: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.form = form
        self.prior = prior
        self.bounds = bounds
        self.slack_cost = slack_cost
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        prior = prior_map(self.prior, constraints.differences.points.shape[1], self.form)
        differences, is_near = constraints.differences.mapped(prior), constraints.is_near
        D = differences.squared()
        if not (D > 0)[~is_near].all() or not D.any():
            raise InputError("prior puts different rows at distance zero; give one of full rank.")
        if self.bounds is None:
            bounds = np.percentile(D[D > 0], [5, 95])
        else:
            bounds = constraints.scaled(self.bounds, "bounds")
        self.bounds_ = np.array([constraints.unscaled(bound) for bound in bounds])
        cost = self.slack_cost
        self.slack_cost_ = _TOTAL_SLACK_COST / len(D) if isinstance(cost, str) else float(cost)

        span = Span.of(differences.points, self.form == "diagonal")
        differences = differences.mapped(span.whitener)
        solution = self._minimise(
            differences, is_near, np.where(is_near, bounds[0], bounds[1]), span.deviations, advance
        )
        return replace(solution, L=compose(span.on_features(solution.L, True), prior))

    def _minimise(
        self, white: Differences, is_near: Bools, bounds: Floats, prior: Floats, advance: Advance
    ) -> Solution:
        """Minimise the objective by L-BFGS.

        ``prior`` is the diagonal of the prior's map in the coordinates of ``white``.
        """
        diagonal, cost = self.form == "diagonal", self.slack_cost_
        turn = balancing_map(white.scatter(cost * is_near / bounds, diagonal), prior)
        differences, relative = white.mapped(turn), turn / prior

        def loss_and_gradient(L: Floats) -> tuple[float, Floats]:
            embedded, (loss, gradient) = differences.mapped(L), divergence(L, relative)
            ratios = embedded.squared() / bounds
            ratios = np.where((ratios > 1) == is_near, ratios, 1)
            gradient += 2 * embedded.cross(differences, cost * (1 - 1 / ratios) / bounds, diagonal)
            return loss + cost * (ratios - np.log(ratios) - 1).sum(), gradient

        unit = np.ones(len(prior)) if diagonal else np.eye(len(prior))
        starts = [inverse(relative), unit * np.sqrt(1 + cost * len(bounds) / 2 / len(prior))]
        start = min(starts, key=lambda L: loss_and_gradient(L)[0])
        solution = minimise(loss_and_gradient, start, self.max_iter, self.tol, advance)
        return replace(solution, L=compose(solution.L, turn))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_bounds(self.bounds)
        check_slack_cost(self.slack_cost)
