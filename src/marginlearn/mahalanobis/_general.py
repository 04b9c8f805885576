"""The general formulation: a regulariser, and bounds on pairs or margins within triplets::

    minimise  r(M) + slack_cost · Σ [c(M)]₊   over M ⪰ 0

``c`` is ``D − near`` for a similar pair, ``far − D`` for a dissimilar one, and
``margin + D(anchor, closer) − D(anchor, farther)`` for a triplet.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats
from marginlearn._base.settings import check_choice, check_positive
from marginlearn.compute._progress import Advance
from marginlearn.mahalanobis._cone import outer
from marginlearn.mahalanobis._constrained import (
    ConstrainedMetric,
    Constraints,
    PairLearner,
    TripletLearner,
    check_bounds,
    check_slack_cost,
)
from marginlearn.mahalanobis._convex import Program, solve
from marginlearn.mahalanobis._lbfgs import Solution
from marginlearn.mahalanobis._span import Span

# What ``slack_cost="auto"`` shares among the constraints. Were the cost of each one fixed, many
# would drown the regulariser, and the metric would lose the directions that neighbours need.
_TOTAL_SLACK_COST = 1000


class _General(ConstrainedMetric):
    regularizer: str
    slack_cost: float | str

    @property
    def _is_hard(self) -> bool:
        return self.slack_cost == np.inf

    def _solve_general(
        self, constraints: Constraints, signs: Any, offsets: Floats, advance: Advance
    ) -> Solution:
        differences, unit = constraints.differences, np.abs(offsets).mean()
        euclidean = differences.squared()
        if isinstance(self.slack_cost, str):
            cost = _TOTAL_SLACK_COST / len(offsets) / float(np.median(euclidean[euclidean > 0]))
        else:
            cost = constraints.unscaled(self.slack_cost)
        self.slack_cost_ = float(cost) * constraints.scale * constraints.scale

        # The solver's matrix is M times ``units``, entry by entry, along the span's axes.
        span, ndim = Span.of(differences.points, self.form == "diagonal"), 1 + (self.form == "full")
        units, is_trace = outer(span.deviations, ndim) / unit, self.regularizer == "trace"
        identity = np.ones(len(units)) if ndim == 1 else np.eye(len(units))
        is_centred = self.regularizer == "identity"
        if not np.any(signs @ euclidean * is_centred + offsets > 0):
            return Solution(np.full(differences.points.shape[1], float(is_centred)), 0.0, 0, True)
        program = Program(
            differences=differences.mapped(span.whitener),
            signs=sparse.csr_array(signs),
            offsets=offsets / unit,
            costs=np.full(len(offsets), cost * unit),
            curvature=(not is_trace) * 2 / units**2,
            centre=is_centred * identity * units,
            slope=is_trace * identity / units,
        )
        start = identity * units * unit / euclidean.mean()
        solution = solve(program, start, self.max_iter, self.tol, advance)
        return replace(solution, L=span.on_features(solution.L * np.sqrt(unit), is_centred))

    def _check_settings(self) -> None:
        super()._check_settings()
        check_choice("regularizer", self.regularizer, ["identity", "frobenius", "trace"])
        check_slack_cost(self.slack_cost, may_be_infinite=True)


class PairMetric(PairLearner, _General):
    """The simplest metric that keeps similar pairs within a bound, and the others beyond one.

    Parameters
    ----------
    regularizer : {"identity", "frobenius", "trace"}, default="identity"
        ``‖M − I‖²``, which stays near Euclidean distance; ``‖M‖²``; or ``tr M``, which favours a
        low rank or, in the diagonal form, few features.
    bounds : (near, far), optional
        The most squared distance for a similar pair, and the least for a dissimilar one. By
        default, the lower quartile and the median of the pairs' squared Euclidean distances.
    slack_cost : float or "auto", default="auto"
        The cost of each unit by which a bound is missed. "auto" is 1,000 over the number of pairs
        and over their median squared distance. ``float("inf")`` makes the bounds hard: they all
        hold, or ``fit`` raises a ``ValueError``.
    n_components : int, optional
        Keep only this many of the widest outputs.
    form : {"full", "diagonal"}, default="full"
    n_pairs : int, default=10000
        How many pairs ``fit`` draws from labels.
    max_iter : int, default=1000
    tol : float, default=1e-3
        The duality gap to stop at, as a share of the objective.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the drawing of pairs. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    bounds_ : ndarray of shape (2,)
    slack_cost_ : float
    objective_ : float
        The regulariser plus the cost of slack, before any outputs are dropped.

    Examples
    --------
    >>> from marginlearn import PairMetric
    >>> X = [[0, 0], [0, 3], [1, 0]]
    >>> metric = PairMetric(bounds=(1, 4), slack_cost=float("inf"))
    >>> metric = metric.fit_pairs(X, [[0, 1], [0, 2]], [True, False])
    >>> metric.pair_distance([X[0], X[0]], X[1:]).round(2)
    array([1., 2.])
    """

    def __init__(
        self,
        *,
        regularizer: str = "identity",
        bounds: tuple[float, float] | None = None,
        slack_cost: float | str = "auto",
        n_components: int | None = None,
        form: str = "full",
        n_pairs: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.regularizer = regularizer
        self.bounds = bounds
        self.slack_cost = slack_cost
        self.n_components = n_components
        self.form = form
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        if self.bounds is None:
            D = constraints.differences.squared()
            near, far = np.percentile(D[D > 0], [25, 50])
        else:
            near, far = constraints.scaled(self.bounds, "bounds")
        self.bounds_ = np.array([constraints.unscaled(near), constraints.unscaled(far)])
        signs = sparse.diags_array(np.where(constraints.is_near, 1.0, -1.0))
        offsets = np.where(constraints.is_near, -near, far)
        return self._solve_general(constraints, signs, offsets, advance)

    def _check_settings(self) -> None:
        super()._check_settings()
        check_bounds(self.bounds)


class TripletMetric(TripletLearner, _General):
    """The simplest metric that puts each triplet's closer row nearer by a margin.

    Parameters
    ----------
    margin : float, optional
        In squared distance. By default, the median squared Euclidean distance from an anchor to
        its two rows.
    n_triplets : int, default=10000
        How many triplets ``fit`` draws from labels.
    regularizer, slack_cost, n_components, form, max_iter, tol, verbose, random_state
        As in `PairMetric`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    margin_, slack_cost_ : float
    objective_ : float
        The regulariser plus the cost of slack, before any outputs are dropped.
    """

    def __init__(
        self,
        *,
        regularizer: str = "identity",
        margin: float | None = None,
        slack_cost: float | str = "auto",
        n_components: int | None = None,
        form: str = "full",
        n_triplets: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-3,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.regularizer = regularizer
        self.margin = margin
        self.slack_cost = slack_cost
        self.n_components = n_components
        self.form = form
        self.n_triplets = n_triplets
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        if self.margin is None:
            D = constraints.differences.squared()
            margin = float(np.median(D[D > 0]))
        else:
            margin = float(constraints.scaled(self.margin, "margin"))
        self.margin_ = constraints.unscaled(margin)
        each = sparse.eye_array(len(constraints.is_near) // 2)
        signs = sparse.hstack([each, -each])
        return self._solve_general(constraints, signs, np.full(each.shape[0], margin), advance)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.margin is not None:
            check_positive("margin", self.margin)
