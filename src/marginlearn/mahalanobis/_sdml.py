"""Sparse distance metric learning (Qi, Tang, Zha, Chua and Zhang, 2009)::

    tr(M M₀⁻¹) − log det M  +  balance · (Σ_similar D − Σ_dissimilar D)  +  sparsity · Σ_{i≠j} |Mᵢⱼ|

With ``P`` the gradient of the linear terms, this is the graphical lasso. Its dual is to maximise
``log det (P + U)`` over off-diagonal ``|Uᵢⱼ| ≤ sparsity``, and then ``M = (P + U)⁻¹``.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg.lapack import dpotrf, dpotri

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_choice, check_number
from marginlearn.compute._progress import Advance
from marginlearn.mahalanobis._constrained import Constraints, PairLearner
from marginlearn.mahalanobis._lbfgs import Solution
from marginlearn.mahalanobis._prior import prior_map

# With ``balance="auto"``, the pairs take this share off the prior's inverse where they take most.
_AUTO_SHARE = 0.75
_SUFFICIENT_INCREASE = 1e-4
_MAX_TRIALS = 40


class SDML(PairLearner):
    """A metric near a prior one, in which few pairs of features interact.

    Parameters
    ----------
    n_components : int, optional
        Keep only this many of the widest outputs.
    form : {"full", "diagonal"}, default="full"
    prior : "identity" or array of shape (n_features, n_features), default="identity"
        The matrix ``M₀``, such as ``Covariance().fit(X).get_mahalanobis_matrix()``.
    balance : float or "auto", default="auto"
        The paper's η: how much each pair counts against the prior. Past some value, spreading the
        dissimilar pairs would gain without limit, and ``fit`` refuses. "auto" is 0.75 of that.
    sparsity : float, default=0.01
        The paper's λ. The higher, the more entries of ``M`` off its diagonal are zero.
    n_pairs : int, default=10000
        How many pairs ``fit`` draws from labels.
    max_iter : int, default=1000
    tol : float, default=1e-6
        The duality gap to stop at, for each feature.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the drawing of pairs. ``None`` acts as a fixed seed.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    balance_ : float
    objective_ : float
        The objective, before any outputs are dropped.
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        form: str = "full",
        prior: str | ArrayLike = "identity",
        balance: float | str = "auto",
        sparsity: float = 0.01,
        n_pairs: int = 10_000,
        max_iter: int = 1000,
        tol: float = 1e-6,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.n_components = n_components
        self.form = form
        self.prior = prior
        self.balance = balance
        self.sparsity = sparsity
        self.n_pairs = n_pairs
        self.max_iter = max_iter
        self.tol = tol
        self.verbose = verbose
        self.random_state = random_state

    def _solve(self, constraints: Constraints, advance: Advance) -> Solution:
        differences, diagonal = constraints.differences, self.form == "diagonal"
        prior = prior_map(self.prior, differences.points.shape[1], self.form)
        if not (prior if prior.ndim == 1 else np.abs(prior).max(axis=1)).all():
            raise InputError(
                "prior is singular, and SDML needs its inverse; give one of full rank."
            )
        S = differences.scatter(np.where(constraints.is_near, 1.0, -1.0), diagonal)
        if diagonal:
            P = prior**-2 + self._choose_balance(S * prior**2, constraints) * S
            return Solution(P**-0.5, len(P) + np.log(P).sum(), 1, True)
        if prior.ndim == 1:
            relative, P = S, np.eye(len(S))
        else:
            relative, P = prior @ S @ prior.T, (root := np.linalg.inv(prior)) @ root.T
        P += self._choose_balance(np.linalg.eigvalsh(relative), constraints) * S
        # On a unit diagonal, one length of step suits all entries.
        sizes = np.sqrt(np.diag(P))
        units = np.outer(sizes, sizes)
        limits = self.sparsity * (1 - np.eye(len(P))) / units
        solution = _graphical_lasso(P / units, limits, self.max_iter, self.tol, advance)
        objective = solution.objective + 2 * np.log(sizes).sum()
        return replace(solution, L=solution.L / sizes, objective=objective)

    def _choose_balance(self, spectrum: Floats, constraints: Constraints) -> float:
        """Return the balance for the scaled rows, given the pairs' eigenvalues under the prior."""
        push, scale = -spectrum.min(), constraints.scale
        if isinstance(self.balance, str):
            # Similar pairs set no limit. They may shrink a direction as far as others stretch one.
            largest = max(push, (1 - _AUTO_SHARE) * spectrum.max())
            balance = _AUTO_SHARE / largest if largest > 0 else 0.0
        elif (balance := constraints.unscaled(self.balance)) * push >= 1:
            raise InputError(
                f"With balance={self.balance!r} the dissimilar pairs outweigh the prior; "
                f"give less than {scale * scale / push:.3g}, or 'auto'."
            )
        self.balance_ = float(balance) * scale * scale
        return balance

    def _check_settings(self) -> None:
        super()._check_settings()
        if isinstance(self.balance, str):
            check_choice("balance", self.balance, ["auto"])
        else:
            check_number("balance", self.balance, 0)
        check_number("sparsity", self.sparsity, 0, 1e300)


def _graphical_lasso(
    P: Floats, limits: Floats, max_iter: int, tol: float, advance: Advance
) -> Solution:
    """Solve the dual by projected gradient ascent, with Barzilai and Borwein's step lengths."""
    U, length, losses = np.zeros_like(P), 1.0, []
    log_det, factor = _log_det(P)
    M = _inverse(factor)
    for n_steps in range(max_iter + 1):
        # An entry of M is zero wherever its dual variable is free.
        sparse = np.where(np.abs(U) < limits, 0, M)
        own_log_det, L = _log_det(sparse)
        losses.append(np.vdot(P, sparse) - own_log_det + np.vdot(limits, np.abs(sparse)))
        gap = losses[-1] - log_det - len(P)
        advance(f"step {n_steps}, gap {gap:.2g}")
        if gap <= tol * len(P) or n_steps == max_iter:
            break
        for _ in range(_MAX_TRIALS):
            trial = np.clip(U + length * M, -limits, limits)
            trial_log_det, factor = _log_det(P + trial)
            if trial_log_det > log_det + _SUFFICIENT_INCREASE * np.vdot(M, trial - U):
                break
            length /= 2
        else:  # What is left to gain is lost in rounding.
            gap = 0.0
            break
        step, before = trial - U, M
        U, log_det, M = trial, trial_log_det, _inverse(factor)
        if (curvature := np.vdot(step, before - M)) > 0:
            length = np.vdot(step, step) / curvature
    if not np.isfinite(own_log_det):  # So far from the optimum, the zeros are not yet known.
        own_log_det, L = _log_det(M)
        losses[-1] = np.vdot(P, M) - own_log_det + np.vdot(limits, np.abs(M))
    finite = [*filter(np.isfinite, losses)]
    return Solution(L, losses[-1], n_steps, bool(gap <= tol * len(P)), finite)


def _log_det(matrix: Floats) -> tuple[float, Floats]:
    """Return it with the upper Cholesky factor, or minus infinity if the matrix has none."""
    factor, failure = dpotrf(matrix)
    return -np.inf if failure else 2 * np.log(factor.diagonal()).sum(), factor


def _inverse(factor: Floats) -> Floats:
    upper = dpotri(factor)[0]
    return upper + upper.T - np.diag(upper.diagonal())
