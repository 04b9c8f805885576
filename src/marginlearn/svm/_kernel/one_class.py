"""The one-class SVM, which tells rows like its training rows from outliers."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import checked_weights
from marginlearn.compute._products import count_rows
from marginlearn.svm._kernel.machine import KernelMachine, check_nu, relative_gaps
from marginlearn.svm._kernel.problems import Problems
from marginlearn.svm._shared import weighted_rows


class OneClassSVM(KernelMachine, OutlierMixin, BaseEstimator):
    """An outlier detector: the widest margin between most rows and the feature space's origin.

    Arguments and fitted attributes have the names, layouts and signs of scikit-learn's
    ``OneClassSVM``.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training rows are outliers, and at least this share are support
        vectors.
    kernel, degree, gamma, coef0, tol, shrinking, cache_size, verbose, max_iter, n_jobs
        As in `SVC`.

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        ``score_samples`` less ``decision_function``. The other attributes are those of `SVR`.

    Examples
    --------
    >>> from marginlearn import OneClassSVM
    >>> detector = OneClassSVM(nu=0.1, gamma=0.1).fit([[0], [1], [2], [3]])
    >>> detector.predict([[1.5], [9]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        *,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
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
        self.nu = nu
        self.shrinking = shrinking
        self.cache_size = cache_size
        self.verbose = verbose
        self.max_iter = max_iter
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit rows ``X``, dense or sparse. A row of weight 3 counts as three; 0 leaves it out."""
        self._check_settings()
        X = self._checked(X, reset=True)
        weights = checked_weights(sample_weight, count_rows(X))
        rows = weighted_rows(weights)
        problems = Problems.between([rows, rows[:0]], weights, share=self.nu)
        _, outcomes = self._solve(X, problems)
        self._keep(X, rows, problems.starts[:2], problems.coefficients, outcomes.intercepts[:, 0])
        self.offset_ = -self.intercept_
        self.n_iter_, self.duality_gap_ = (
            int(outcomes.n_steps[0]),
            float(relative_gaps(outcomes)[0]),
        )
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return a number for each row: positive for an inlier, and negative for an outlier."""
        return self._single_values(X)

    def score_samples(self, X: Any) -> Floats:
        """Return the decision values without the intercept."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> Ints:
        """Return 1 for an inlier and -1 for an outlier."""
        return np.where(self.decision_function(X) > 0, 1, -1)

    def _choose_centre(self, X: Any) -> Floats | None:
        """Choose the point to subtract from the rows.

        The margin is measured from the origin, so a linear kernel's rows cannot be moved.
        """
        centre = super()._choose_centre(X)
        return 0 * centre if centre is not None and self.kernel == "linear" else centre

    def _check_settings(self) -> None:
        check_nu(self.nu)
        super()._check_settings()
