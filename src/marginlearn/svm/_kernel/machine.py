"""What the five kernel estimators share: settings, solving, and scikit-learn's attributes."""

import math
import operator
import warnings
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import assert_all_finite, check_consistent_length, check_is_fitted

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import (
    check_flag,
    check_integer,
    check_n_jobs,
    check_positive,
    checked_targets,
)
from marginlearn._base.errors import InputError
from marginlearn.compute._kernel_choice import KernelMixin
from marginlearn.compute._kernels import Kernel, resolve_gamma
from marginlearn.compute._products import Items, as_items, choose_centre, count_rows, take_rows
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm._kernel.decision import (
    Answer,
    Decider,
    LinearDecider,
    linear_weights,
    support_of,
)
from marginlearn.svm._kernel.definiteness import is_indefinite
from marginlearn.svm._kernel.problems import CONVERGED, MAX_ITER, UNBOUNDED, Outcomes, Problems
from marginlearn.svm._kernel.solving import Settings, solve

# Past this many classes, a sparse ``w`` for each pair takes longer than the support vectors do.
_MOST_SPARSE_CLASSES = 8

# Each estimator's decider, with the attributes that it was made from. It is kept apart from the
# estimator, so that predicting changes nothing that is compared, copied or stored.
_DECIDERS: WeakKeyDictionary[Any, tuple[Decider, tuple[Any, ...]]] = WeakKeyDictionary()


class KernelMachine(KernelMixin):
    """A subclass states its problems, and reads the decision values."""

    n_features_in_: int
    dual_coef_: Any
    shrinking: bool
    tol: float
    cache_size: float
    verbose: bool
    max_iter: int

    @property
    def coef_(self) -> Any:
        """``w``, in a row for each decision value. Only the linear kernel has it."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        check_is_fitted(self)
        weights, vectors = self._linear_weights() * self._sign, self.support_vectors_
        return type(vectors)(weights) if sparse.issparse(vectors) else weights

    @property
    def _sign(self) -> int:
        """Of the public coefficients and intercepts, against the solver's."""
        return 1

    def _checked_examples(self, X: Any, y: Any) -> tuple[Any, Labels]:
        y = checked_targets(self, y)
        X = self._checked(X, reset=True)
        if count_rows(X) != len(y):
            check_consistent_length(X, y)
        return X, y

    def _solve(self, X: Any, problems: Problems) -> tuple[Items, Outcomes]:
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
        self.fit_status_ = int(outcomes.statuses.max() > CONVERGED)
        if self.fit_status_:
            self._report_faults(problems, outcomes.statuses)
        self._gamma, self._centre = kernel.gamma, centre
        return items, outcomes

    def _kernel_for(self, X: Any) -> Kernel:
        has_gamma = not (self._is_given or self.kernel == "linear")
        return self._kernel_with(resolve_gamma(self.gamma, X) if has_gamma else 1.0)

    def _settings(self) -> Settings:
        return Settings(self.tol, self.max_iter, self.cache_size * 2**20)

    def _choose_centre(self, X: Any) -> Floats | None:
        return choose_centre(str(self.kernel), X)

    def _report_faults(self, problems: Problems, statuses: Ints) -> None:
        if len(unbounded := np.flatnonzero(statuses == UNBOUNDED)):
            vars(self).pop("support_", None)  # A fit that fails must not leave halves of two.
            raise self._infeasible(*problems.pairs[unbounded[0]])
        is_cut_short = (statuses == MAX_ITER).any()
        cause = f"at max_iter={self.max_iter}" if is_cut_short else "on a badly scaled problem"
        looser = "a lower C or a higher tol" if hasattr(self, "C") else "a higher tol"
        warnings.warn(
            f"{type(self).__name__} stopped {cause} before it converged; scaling the data would "
            f"help, as with StandardScaler, and so would {looser}.",
            ConvergenceWarning,
            stacklevel=4,
        )

    def _infeasible(self, first: int, second: int) -> Exception:
        """The error for an infinite C that no function can satisfy."""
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
            decider = Decider(self._kernel_with(1.0), vectors, self.n_support_, dual)
            intercepts = decider.values(far, intercepts)[0]
        dual, self.intercept_ = -dual if self._sign < 0 else dual, intercepts * self._sign
        self.dual_coef_ = type(X)(dual) if sparse.issparse(self.support_vectors_) else dual
        self.shape_fit_ = getattr(X, "shape", (count_rows(X),))

    def _decide(self, X: Any, answer: Answer, may_screen: bool = False) -> Any:
        """Join the decider's answers for blocks of rows.

        With ``may_screen`` they are winners, and only rows that float32 leaves in doubt need them.
        """
        decider = self._decider()
        X, centre = self._checked(X, reset=False, finite=False), self._centre
        intercepts = np.multiply(self.intercept_, self._sign, dtype=float)
        if intercepts.shape != (decider.n_values,):
            raise self._altered()
        if self.kernel == "linear" and centre is not None:
            centre = np.zeros(len(centre))  # Its intercepts are those of rows as they come.

        def answer_block(answer: Answer, rows: Any) -> Any:
            queries = as_items(self.kernel, rows, centre)
            # A sum of all values shows a NaN or an infinity, and the norms are nearly one already.
            sums = rows if self.kernel == "precomputed" else queries.norms
            if not math.isfinite(np.einsum("i->", sums.reshape(-1))):
                assert_all_finite(rows, estimator_name=type(self).__name__, input_name="X")
            return answer(decider, queries, intercepts)

        exact = partial(answer_block, answer)
        if not (may_screen and decider.screens(count_rows(X))):
            return decider.in_blocks(exact, X, self._threads)
        found = decider.in_blocks(partial(answer_block, Decider.screen), X, self._threads)
        if len(doubtful := np.flatnonzero(found < 0)):
            found[doubtful] = decider.in_blocks(exact, X[doubtful], self._threads)
        return found

    def _single_values(self, X: Any) -> Floats:
        """The solver's ``f(x)``, for a machine with only one."""
        return self._decide(X, lambda decider, *given: decider.values(*given)[:, 0])

    def _decider(self) -> Decider:
        if not hasattr(self, "support_"):
            check_is_fitted(self)
        sources = (
            self.dual_coef_,
            self.support_vectors_,
            self.support_,
            self.n_support_,
            self.kernel,
        )
        settings = self.degree, self.coef0
        known = _DECIDERS.get(self)
        if known is None or any(map(operator.is_not, known[1], sources + settings)):
            known = _DECIDERS[self] = self._new_decider(), sources + settings
        return known[0]

    def _new_decider(self) -> Decider:
        n_classes, n_vectors = len(self.n_support_), len(self.support_)
        rows = self._support_objects if callable(self.kernel) else self.support_vectors_
        # The compiled loops check no index.
        if (
            self.dual_coef_.shape != (max(1, n_classes - 1), n_vectors)
            or self.n_support_.sum() != n_vectors
            or self.n_support_.min() < 0
            or (self.kernel != "precomputed" and count_rows(rows) != n_vectors)
        ):
            raise self._altered()
        if self.kernel == "linear":
            is_sparse = self._centre is None
            if (
                n_classes <= _MOST_SPARSE_CLASSES
                if is_sparse
                else n_classes**2 <= n_vectors // 2 + 9
            ):
                origin = None if self._centre is None else 0 * self._centre
                return LinearDecider(Items.vectors(self._linear_weights(), origin), n_classes)
        if self.kernel == "precomputed":
            if not np.all((self.support_ >= 0) & (self.support_ < self.n_features_in_)):
                raise self._altered()
            vectors = Items.stored(np.empty((0, 0)), self.support_.astype(np.int64))
        else:
            vectors = as_items(self.kernel, rows, self._centre)
        kernel = self._kernel_with(self._gamma)
        return Decider(kernel, vectors, self.n_support_, self._coefficients())

    def _coefficients(self) -> Floats:
        dual = self.dual_coef_.toarray() if sparse.issparse(self.dual_coef_) else self.dual_coef_
        return -dual if self._sign < 0 else dual

    def _linear_weights(self) -> Any:
        """Where there is a centre, the coefficients sum to zero, so it only saves digits."""
        vectors = self.support_vectors_
        if self._centre is not None:
            vectors = Items.vectors(vectors, self._centre).data
        return linear_weights(self._coefficients(), self.n_support_, vectors)

    def _altered(self) -> InputError:
        return InputError(
            f"The fitted attributes of this {type(self).__name__} were altered, and their shapes "
            "no longer agree; fit it again."
        )

    def _check_settings(self) -> None:
        check_positive("tol", self.tol)
        check_positive("cache_size", self.cache_size)
        check_integer("max_iter", self.max_iter, -1)
        self._check_kernel()
        check_flag("shrinking", self.shrinking)
        check_n_jobs(self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")


def check_nu(nu: Any) -> None:
    check_positive("nu", nu)
    if nu > 1:
        raise InputError(f"nu is a share of the rows, so it must be at most 1, not {nu!r}.")


def relative_gaps(outcomes: Outcomes) -> Floats:
    """``(primal − dual)`` over the larger of the two in size."""
    return outcomes.gaps / (np.maximum(-outcomes.duals, outcomes.duals + outcomes.gaps) + 1e-300)
