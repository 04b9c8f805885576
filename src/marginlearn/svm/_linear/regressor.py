"""The LinearSVR estimator."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats
from marginlearn._base.checks import checked_weights
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers
from marginlearn._base.scoring import RegressorMixin
from marginlearn._base.settings import check_choice, check_number
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm._linear.base import LARGEST_VALUE, LinearMachine
from marginlearn.svm._linear.problem import Problem, Solution
from marginlearn.svm._shared import weighted_rows


class LinearSVR(RegressorMixin, LinearMachine):
    """A linear support vector regressor for large or sparse data.

    Arguments and fitted attributes are those of scikit-learn's ``LinearSVR``. As there, the
    intercept is penalised like a weight. Sparse input stays sparse.

    Parameters
    ----------
    epsilon : float, default=0.0
        An error up to this size costs nothing.
    tol : float, default=1e-4
        The duality gap is brought below ``tol / 10``.
    C : float, default=1.0
        The cost of a unit of loss.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1.0
        The value of the constant feature. A larger one penalises the intercept less.
    dual : "auto" or bool, default="auto"
        Has no effect: the solver is chosen from the data's shape.
    verbose : int, default=0
        If not 0, show a progress bar.
    random_state : int or RandomState, optional
        Seeds the order of the rows. ``None`` acts as a fixed seed.
    max_iter : int, default=1000
        The most passes over the rows and Newton steps.
    n_jobs : int, optional
        Threads for ``predict``. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : ndarray of shape (1,), or 0.0 without ``fit_intercept``
    n_iter_ : int
    duality_gap_ : float
        ``(primal − dual) / primal``: the objective is within this share of the optimum.

    Examples
    --------
    >>> from marginlearn import LinearSVR
    >>> LinearSVR(C=10).fit([[0], [1], [2], [3]], [1, 3, 5, 7]).predict([[10]]).round(2).tolist()
    [21.0]
    """

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: str | bool = "auto",
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        n_jobs: int | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.tol = tol
        self.C = C
        self.loss = loss
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.dual = dual
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit rows ``X``, dense or sparse. A row's weight multiplies its ``C``; 0 leaves it out."""
        self._check_settings()
        X, targets = self._checked_data(X, y)
        if targets.dtype.kind not in "biuf":
            targets = checked_numbers(targets, "y", ensure_2d=False)
        weights = checked_weights(sample_weight, len(targets))
        rows = weighted_rows(weights)
        targets = targets[rows].astype(np.float64)
        if np.abs(targets).max() > LARGEST_VALUE:
            raise InputError(f"y has values above {LARGEST_VALUE:g}; scale it.")
        solver = self._solver(X, rows)
        epsilon, squared = float(self.epsilon), self.loss != "epsilon_insensitive"
        problem = Problem(
            targets - epsilon, targets + epsilon, float(self.C) * weights[rows], squared
        )
        solution = Solution(np.zeros(solver.X.size), np.zeros(len(rows)))
        # The workers hold BLAS to one thread, so its sums keep their order.
        with start_workers(self.n_jobs), progress("Linear SVM", show=bool(self.verbose)) as advance:
            solver.prepared(1).solve(problem, solution, lambda: advance(""))

        self.coef_ = np.zeros(X.shape[1])
        self.coef_[solver.sources] = solution.w[:-1]
        self.intercept_ = solution.w[-1:] * self.intercept_scaling if self.fit_intercept else 0.0
        self.duality_gap_ = solution.duality_gap
        self._count_iterations(solution.n_steps, solution.converged)
        return self

    def predict(self, X: Any) -> Floats:
        """Return ``X @ coef_ + intercept_``."""
        return self._scores(X)[:, 0]

    def _check_settings(self) -> None:
        check_choice("loss", self.loss, ["epsilon_insensitive", "squared_epsilon_insensitive"])
        check_number("epsilon", self.epsilon, 0)
        super()._check_settings()
