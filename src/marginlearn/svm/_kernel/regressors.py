"""The kernel regressors, `SVR` and `NuSVR`."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import checked_weights
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_numbers
from marginlearn._base.scoring import RegressorMixin
from marginlearn._base.settings import check_number, check_positive
from marginlearn.svm._kernel.machine import KernelMachine, check_nu, relative_gaps
from marginlearn.svm._kernel.problems import Problems
from marginlearn.svm._shared import weighted_rows

_LARGEST_TARGET = 1e100


class KernelRegressor(KernelMachine, RegressorMixin, BaseEstimator):
    """Base of the kernel regressors.

    Each row has two variables: one pulls the function up to its tube, and the other down.
    """

    C: float

    def fit(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> Self:
        """Fit rows ``X``, dense or sparse. A row of weight 3 counts as three; 0 leaves it out."""
        self._check_settings()
        X, y = self._checked_examples(X, y)
        if y.dtype != np.float64:
            y = checked_numbers(y, "y", ensure_2d=False)
        weights = checked_weights(sample_weight, len(y))
        rows = weighted_rows(weights)
        if np.abs(y[rows]).max() > _LARGEST_TARGET:
            raise InputError(f"y has values above {_LARGEST_TARGET:g}; give it in larger units.")
        # The intercept takes up any shift, and a large one would cost the residuals their digits.
        middle = y[rows].sum() / len(rows)
        problems = self._build_problems(
            rows, y - middle, np.where(weights > 0, self.C, 0) * weights
        )
        _, outcomes = self._solve(X, problems)
        coefficients = problems.coefficients.reshape(2, -1).sum(axis=0, keepdims=True)
        intercepts = outcomes.intercepts.sum(axis=1) / 2 + middle
        self._keep(X, rows, np.array([0, len(rows)]), coefficients, intercepts)
        self.n_iter_, self.duality_gap_ = (
            int(outcomes.n_steps[0]),
            float(relative_gaps(outcomes)[0]),
        )
        return self

    def predict(self, X: Any) -> Floats:
        """Return a number for each row."""
        return self._single_values(X)

    def _build_problems(self, rows: Ints, targets: Floats, costs: Floats) -> Problems:
        raise NotImplementedError

    def _infeasible(self, classes: Any, pair: Ints) -> Exception:
        return InputError(
            "With this kernel, no function comes within epsilon of every row; use a finite C, such "
            "as C=1, or a larger epsilon."
        )


class SVR(KernelRegressor):
    """A kernel support vector regressor. Errors within a tube of half-width ε cost nothing.

    Arguments and fitted attributes have the names, layouts and signs of scikit-learn's ``SVR``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of error outside the tube. ``float("inf")`` allows none.
    epsilon : float, default=0.1
        The tube's half-width, in the units of ``y``.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_
        As in scikit-learn, and so are ``n_iter_``, ``fit_status_`` and ``shape_fit_``.
    duality_gap_ : float
        ``(primal − dual) / primal``: the objective is within this share of the optimum. It is NaN
        for an indefinite kernel.

    Examples
    --------
    >>> from marginlearn import SVR
    >>> svr = SVR(kernel="linear", C=100, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    >>> svr.predict([[0], [2]]).round(3).tolist()
    [0.5, 3.5]
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.tol = tol
        self.C = C
        self.epsilon = epsilon
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _build_problems(self, rows: Ints, targets: Floats, costs: Floats) -> Problems:
        return Problems.between([rows, rows], costs, targets=targets, reward=-self.epsilon)

    def _check_settings(self) -> None:
        check_positive("C", self.C, may_be_infinite=True)
        check_number("epsilon", self.epsilon, 0, _LARGEST_TARGET)
        super()._check_settings()


class NuSVR(KernelRegressor):
    """A kernel support vector regressor that finds the width of its tube from ν.

    Arguments and fitted attributes have the names, layouts and signs of scikit-learn's ``NuSVR``.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the rows lies outside the tube, and at least this share are support
        vectors.
    C : float, default=1.0
        The cost of a unit of error outside the tube.
    kernel, degree, gamma, coef0, shrinking, tol, cache_size, verbose, max_iter, n_jobs
        As in `SVC`. The attributes are those of `SVR`.

    Examples
    --------
    >>> from marginlearn import NuSVR
    >>> svr = NuSVR(kernel="linear", C=100).fit([[0], [1], [2], [3]], [0, 2, 4, 6])
    >>> svr.predict([[5]]).round(2).tolist()
    [10.0]
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
        n_jobs: int | None = None,
    ) -> None:
        self.nu = nu
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.tol = tol
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def _build_problems(self, rows: Ints, targets: Floats, costs: Floats) -> Problems:
        return Problems.between([rows, rows], costs, targets=targets, share=self.nu / 4)

    def _check_settings(self) -> None:
        check_nu(self.nu)
        check_positive("C", self.C)
        super()._check_settings()
