"""What the five kernel estimators share: their settings, and the steps of a fit."""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_consistent_length

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import checked_targets
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_flag, check_integer, check_n_jobs, check_positive
from marginlearn.compute._kernels import Kernel, resolve_gamma
from marginlearn.compute._products import Items, as_items, choose_centre, count_rows, take_rows
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm._kernel.decision import (
    Predictor,
    support_of,
)
from marginlearn.svm._kernel.definiteness import is_indefinite
from marginlearn.svm._kernel.fitted import FittedMachine
from marginlearn.svm._kernel.problems import CONVERGED, MAX_ITER, UNBOUNDED, Outcomes, Problems
from marginlearn.svm._kernel.solving import Settings, solve


class KernelMachine(FittedMachine):
    """Base of the kernel estimators.

    A subclass states its problems, and reads the decision values.
    """

    shrinking: bool
    tol: float
    cache_size: float
    verbose: bool
    max_iter: int

    def _checked_examples(self, X: Any, y: Any) -> tuple[Any, Labels]:
        y = checked_targets(self, y)
        X = self._checked(X, reset=True)
        if count_rows(X) != len(y):
            check_consistent_length(X, y)
        return X, y

    def _solve(self, X: Any, problems: Problems, classes: Any = None) -> tuple[Items, Outcomes]:
        """Fit the problems on checked rows, and return those as the kernel reads them."""
        kernel, centre = self._kernel_for(X), None if self._is_given else self._choose_centre(X)
        items = as_items(self.kernel, X, centre)
        with (
            start_workers(self._threads) as workers,
            progress("SVM", show=bool(self.verbose)) as advance,
        ):
            outcomes = solve(kernel, items, problems, self._settings(), workers, advance)
            if is_indefinite(kernel, items, problems):
                outcomes.squared_norms[:] = outcomes.gaps[:] = np.nan
        if is_faulty := outcomes.statuses.max() > CONVERGED:
            self._report_faults(problems, outcomes.statuses, classes)
        self._gamma, self._centre, self.fit_status_ = kernel.gamma, centre, int(is_faulty)
        return items, outcomes

    def _kernel_for(self, X: Any) -> Kernel:
        has_gamma = not (self._is_given or self.kernel == "linear")
        return self._kernel_with(resolve_gamma(self.gamma, X) if has_gamma else 1.0)

    def _settings(self) -> Settings:
        return Settings(self.tol, self.max_iter, self.cache_size * 2**20)

    def _choose_centre(self, X: Any) -> Floats | None:
        return choose_centre(str(self.kernel), X)

    def _report_faults(self, problems: Problems, statuses: Ints, classes: Any) -> None:
        if len(unbounded := np.flatnonzero(statuses == UNBOUNDED)):
            raise self._infeasible(classes, problems.pairs[unbounded[0]])
        is_cut_short = (statuses == MAX_ITER).any()
        cause = f"at max_iter={self.max_iter}" if is_cut_short else "on a badly scaled problem"
        looser = "a lower C or a higher tol" if hasattr(self, "C") else "a higher tol"
        warnings.warn(
            f"{type(self).__name__} stopped {cause} before it converged; scaling the data would "
            f"help, as with StandardScaler, and so would {looser}.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def _infeasible(self, classes: Any, pair: Ints) -> Exception:
        """Return the error for an infinite C that no function can satisfy."""
        raise NotImplementedError

    def _keep(
        self, X: Any, rows: Ints, starts: Ints, coefficients: Floats, intercepts: Floats
    ) -> None:
        """Keep the support vectors among ``rows``, whose classes begin at ``starts``."""
        kept, n_support, dual = support_of(coefficients, starts)
        support = rows[kept]
        self.support_, self.n_support_ = support.astype(np.int32), n_support.astype(np.int32)
        self.support_vectors_ = np.empty((0, 0)) if self._is_given else X[support]
        self._support_objects = take_rows(X, support) if callable(self.kernel) else None
        if self.kernel == "linear" and self._centre is not None and self._centre.any():
            # The intercepts were those of the centred rows.
            vectors = Items.vectors(self.support_vectors_, self._centre)
            far = Items.vectors(-self._centre[None], 0 * self._centre)
            predictor = Predictor(self._kernel_with(1.0), vectors, self.n_support_, dual)
            intercepts = predictor.values(far, intercepts)[0]
        dual, self.intercept_ = -dual if self._sign < 0 else dual, intercepts * self._sign
        self.dual_coef_ = type(X)(dual) if sparse.issparse(self.support_vectors_) else dual
        self.shape_fit_ = getattr(X, "shape", (count_rows(X),))

    def _check_settings(self) -> None:
        check_positive("tol", self.tol)
        check_positive("cache_size", self.cache_size)
        check_integer("max_iter", self.max_iter, -1)
        self._check_kernel()
        check_flag("shrinking", self.shrinking)
        check_n_jobs(self.n_jobs)


def check_nu(nu: Any) -> None:
    check_positive("nu", nu)
    if nu > 1:
        raise InputError(f"nu is a share of the rows, so it must be at most 1, not {nu!r}.")


def relative_gaps(outcomes: Outcomes) -> Floats:
    """Return ``(primal − dual)`` over the larger of the two in size."""
    return outcomes.gaps / (np.maximum(-outcomes.duals, outcomes.duals + outcomes.gaps) + 1e-300)
