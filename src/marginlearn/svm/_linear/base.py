"""What the linear classifier and regressor share: checks, the layout of rows, and prediction."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.checks import checked_queries, checked_targets, checked_training_rows, seeded
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import check_finite
from marginlearn._base.settings import check_flag, check_integer, check_n_jobs, check_positive
from marginlearn.compute._threads import start_workers
from marginlearn.svm._linear.rows import lay_out, write_squared_norms
from marginlearn.svm._linear.scores import linear_scores
from marginlearn.svm._linear.solver import Solver

LARGEST_VALUE = 1e50
_SPARSE_KINDS = (sparse.csr_array, sparse.csr_matrix)


class LinearMachine(BaseEstimator):
    """A linear model whose intercept is the weight of a constant feature."""

    C: float
    tol: float
    fit_intercept: bool
    intercept_scaling: float
    random_state: int | np.random.RandomState | None
    max_iter: int
    n_jobs: int | None
    coef_: Any
    intercept_: Any

    def _check_settings(self) -> None:
        if np.inf == self.C:
            other = "SVC" if is_classifier(self) else "SVR"
            raise InputError(
                f"C=inf is the hard margin, which is {other}'s: use {other}(kernel='linear', C=C)."
            )
        for name in ["C", "tol", "intercept_scaling"]:
            check_positive(name, getattr(self, name))
        check_integer("max_iter", self.max_iter, 0)
        check_flag("fit_intercept", self.fit_intercept)
        check_n_jobs(self.n_jobs)

    def _checked_data(self, X: Any, y: Any) -> tuple[Any, Labels]:
        """Check all but the values of ``X``, which ``_solver`` reads anyway."""
        y = checked_targets(self, y)
        X = checked_training_rows(self, X, accept_sparse=True, finite=False)
        if X.shape[0] != len(y):
            check_consistent_length(X, y)
        return X, y

    def _solver(self, X: Any, rows: Ints, is_l1: bool = False) -> Solver:
        """Return a solver for these rows of ``X``."""
        if len(rows) < X.shape[0]:
            check_finite(X, "X")
            X = X[rows]
        features, sources = lay_out(X, float(self.intercept_scaling) * bool(self.fit_intercept))
        write_squared_norms(features, norms := np.empty(len(rows)))
        if not norms.max() <= LARGEST_VALUE**2:
            check_finite(X, "X")
            if np.abs(features.values).max(initial=0) > LARGEST_VALUE:
                raise InputError(
                    f"X has values above {LARGEST_VALUE:g}; scale it, as StandardScaler does."
                )
        tol, max_iter = float(self.tol), min(int(self.max_iter), 2**31)
        return Solver(features, sources, norms, is_l1, tol, max_iter, self._seed())

    def _seed(self) -> int:
        """Return the solver's seed.

        Making a ``RandomState`` takes longer than a small fit, so a number is its own seed.
        """
        state = 0 if self.random_state is None else self.random_state
        return (
            state
            if type(state) is int and 0 <= state < 2**32
            else int(seeded(state).randint(2**31))
        )

    def _count_iterations(self, n_steps: int, converged: bool) -> None:
        """Set ``n_iter_``, and as scikit-learn does, warn whenever it reaches ``max_iter``.

        The last look at the rows, which takes no step, is an iteration too.
        """
        self.n_iter_ = min(n_steps + 1, self.max_iter)
        if not converged or self.n_iter_ == self.max_iter:
            warnings.warn(
                f"{type(self).__name__} stopped after {self.n_iter_} steps, and may not have "
                "converged; raise max_iter, or scale the data.",
                ConvergenceWarning,
                stacklevel=3,
            )

    def _scores(self, X: Any, best_only: bool = False) -> Any:
        """Return what ``linear_scores`` does, after checking ``X``."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        coef = self.coef_ if sparse.issparse(self.coef_) else np.asarray(self.coef_)
        coef = coef.reshape(1, -1) if coef.ndim == 1 else coef
        # A value that is not finite shows in its row's scores, so they are checked in its place.
        if not (
            _is_plain(X)
            and X.shape[1] == getattr(self, "n_features_in_", None)
            and not hasattr(self, "feature_names_in_")
            and not sparse.issparse(coef)
        ):
            X = checked_queries(self, X, accept_sparse=True)
        if X.shape[1] != coef.shape[1]:
            raise InputError(
                f"X has {X.shape[1]} features and coef_ has {coef.shape[1]}; make them agree."
            )
        with start_workers(self.n_jobs) as workers:
            scores, is_finite = linear_scores(X, coef, self.intercept_, workers, best_only)
        if not is_finite:
            check_finite(X, "X")
        return scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def _is_plain(X: Any) -> bool:
    """Say whether ``X`` is an array or a CSR matrix of floats, with some rows and columns."""
    is_array = type(X) is np.ndarray
    if not (is_array or type(X) in _SPARSE_KINDS) or X.ndim != 2 or 0 in X.shape:
        return False
    return X.dtype == np.float64 or X.dtype == np.float32
