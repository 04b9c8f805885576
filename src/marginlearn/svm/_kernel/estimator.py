"""The SVC estimator: settings, checks and scikit-learn's fitted attributes."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import check_consistent_length
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted, validate_data

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_n_jobs,
    check_positive,
    encode_classes,
)
from marginlearn._base.errors import NotSeparableError, quoted
from marginlearn.compute._kernel_choice import KernelMixin
from marginlearn.compute._kernels import Kernel, resolve_gamma
from marginlearn.compute._products import Items, as_items, choose_centre
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm._kernel import platt
from marginlearn.svm._kernel.decision import Decider, class_scores, in_blocks, linear_weights
from marginlearn.svm._kernel.definiteness import is_indefinite
from marginlearn.svm._kernel.dual import THINNEST_MARGIN, Settings, Solution
from marginlearn.svm._kernel.duels import HullsTouch, Machine, fit_duels
from marginlearn.svm._shared import (
    MarginClassifier,
    checked_weights,
    class_weights,
    weighed_classes,
)

# Below this many rows, float32 would save nothing worth having.
_LARGE = 2000


class SVC(KernelMixin, MarginClassifier):
    """A kernel support vector classifier, one class against one.

    Arguments and fitted attributes have the names, layouts and signs of scikit-learn's ``SVC``.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a unit of slack. ``float("inf")`` asks for the hard margin, and raises
        `NotSeparableError` if there is none.
    kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
        A callable takes two batches of rows, and returns the matrix of their pairs.
    degree : int, default=3
        Of the "poly" kernel.
    gamma : float or {"scale", "auto"}, default="scale"
        "scale" is ``1 / (n_features * X.var())`` and "auto" is ``1 / n_features``.
    coef0 : float, default=0.0
        "poly" is ``(gamma aᵀb + coef0) ** degree``, and "sigmoid" ``tanh(gamma aᵀb + coef0)``.
    shrinking : bool, default=True
        Has no effect: the solver always works on a small set of rows.
    probability : bool, default=False
        Offer ``predict_proba``, from sigmoids fitted on five folds. Each class needs five rows.
    tol : float, default=1e-3
        How far the optimality conditions may be violated.
    cache_size : float, default=200
        Megabytes for kernel values, in all threads together.
    class_weight : dict or "balanced", optional
        Multiplies ``C`` for each class.
    verbose : bool, default=False
        Show a progress bar.
    max_iter : int, default=-1
        The most steps for a pair of classes. -1 stops only when progress is hopeless.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        A score for each class, or a value for each pair of classes.
    break_ties : bool, default=True
        Settle a tied vote by the decision values. Otherwise the first tied class wins.
    random_state : int, optional
        Has no effect: nothing is random.
    n_jobs : int, optional
        Threads. By default, as many as BLAS may use. The result does not depend on it.

    Attributes
    ----------
    support_, support_vectors_, n_support_, dual_coef_, intercept_, coef_, classes_, class_weight_
        As in scikit-learn, and so are ``n_iter_``, ``fit_status_`` and ``shape_fit_``.
    margin_ : float or ndarray of shape (n_pairs,)
        ``1 / ‖w‖``, half the width of the tube, in the kernel's feature space.
    duality_gap_ : float or ndarray of shape (n_pairs,)
        ``(primal − dual) / primal``: the objective is within this share of the optimum. Both
        are NaN for an indefinite kernel.

    Examples
    --------
    >>> from marginlearn import SVC
    >>> svc = SVC(kernel="linear", C=float("inf")).fit([[0], [1], [5], [6]], [0, 0, 1, 1])
    >>> svc.support_.tolist(), svc.margin_
    ([1, 2], 2.0)
    """

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool = False,
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: dict[Any, float] | str | None = None,
        verbose: bool = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = True,
        random_state: int | np.random.RandomState | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.degree = degree
        self.gamma = gamma
        self.coef0 = coef0
        self.shrinking = shrinking
        self.probability = probability
        self.tol = tol
        self.cache_size = cache_size
        self.class_weight = class_weight
        self.verbose = verbose
        self.max_iter = max_iter
        self.decision_function_shape = decision_function_shape
        self.break_ties = break_ties
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit rows ``X``, dense or sparse. A row's weight multiplies its ``C``; 0 leaves it out."""
        self._check_settings()
        y = validate_data(self, y=y)
        X = self._checked(X, reset=True)
        check_consistent_length(X, y)
        labels, codes = encode_classes(y)
        weights = checked_weights(sample_weight, len(codes))
        by_class = class_weights(self.class_weight, labels, codes, None)
        shares = weights * by_class[codes]
        weighed, members = weighed_classes(labels, codes, shares)
        classes = labels[weighed]
        sigmoids = (
            platt.fit_on_folds(self, X, labels[codes], weights, shares, members)
            if self.probability
            else None
        )

        gamma = 1.0 if self._is_given or self.kernel == "linear" else resolve_gamma(self.gamma, X)
        centre = None if self._is_given else choose_centre(str(self.kernel), X)
        kernel, items = self._kernel_with(gamma), as_items(self.kernel, X, centre)
        costs = np.where(shares > 0, self.C, 0) * shares
        machine, solutions = self._solve(kernel, items, members, costs, classes)

        self.classes_, self.class_weight_ = classes, by_class[weighed]
        self._gamma, self._centre, self._sigmoids = gamma, centre, sigmoids
        self._keep(X, items, machine, solutions)
        indefinite = np.nan if is_indefinite(kernel, items, machine.support) else 0
        self._set_margins(
            [each.squared_norm + indefinite for each in solutions],
            [each.duality_gap + indefinite for each in solutions],
        )
        return self

    def decision_function(self, X: Any) -> Floats:
        """Positive for the second of two classes. With more, see ``decision_function_shape``."""
        check_is_fitted(self)
        n_classes = len(self.classes_)
        if n_classes == 2:
            return -self._map_duels(X, lambda duels: duels[:, 0])
        if self.decision_function_shape == "ovo":
            return self._problem_values(X)
        return self._map_duels(X, lambda duels: class_scores(duels, n_classes, True))

    def predict(self, X: Any) -> Labels:
        """Return the class that wins the most duels."""
        check_is_fitted(self)
        n_classes, break_ties = len(self.classes_), bool(self.break_ties)

        def winners(duels: Floats) -> Ints:
            return class_scores(duels, n_classes, break_ties).argmax(axis=1)

        return self.classes_[self._map_duels(X, winners, screen=True)]

    def _wants_proba(self) -> bool:
        return bool(self.probability)

    @available_if(_wants_proba)
    def predict_proba(self, X: Any) -> Floats:
        """Return calibrated probabilities. Near a boundary they may favour another class."""
        check_is_fitted(self)
        if self._sigmoids is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        if len(self.classes_) == 2:
            return platt.probabilities(self._sigmoids, self.decision_function(X))
        scores = self._map_duels(X, lambda duels: class_scores(duels, len(self.classes_), True))
        return platt.probabilities(self._sigmoids, scores)

    @available_if(_wants_proba)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return np.log(self.predict_proba(X))

    @property
    def coef_(self) -> Any:
        """``w`` for each pair of classes. Only the linear kernel has it."""
        if self.kernel != "linear":
            raise AttributeError("coef_ is only available when using a linear kernel")
        return self._weights * self._sign

    @property
    def _sign(self) -> int:
        """With two classes, scikit-learn turns every sign around so that the second is positive."""
        return -1 if len(self.classes_) == 2 else 1

    def _solve(
        self, kernel: Kernel, items: Items, members: list[Ints], costs: Floats, classes: Labels
    ) -> tuple[Machine, list[Solution]]:
        try_float32 = items.has_coordinates and len(items) > _LARGE and math.inf > self.C
        settings = Settings(self.tol, self.max_iter, self.cache_size * 2**20, try_float32)
        with (
            start_workers(self._threads) as workers,
            progress("SVM", show=bool(self.verbose)) as advance,
        ):
            try:
                [(machine, solutions)] = fit_duels(
                    kernel, items, members, [costs], settings, workers, advance
                )
            except HullsTouch as duel:
                first, second = (quoted(classes[code]) for code in duel.args)
                raise NotSeparableError(
                    f"Classes {first} and {second} cannot be separated with this kernel, by even "
                    f"{THINNEST_MARGIN:g} of the data's radius; use a finite C, such as C=1."
                ) from None
        if faults := {each.status for each in solutions} - {"converged"}:
            cause = (
                f"at max_iter={self.max_iter}"
                if "max_iter" in faults
                else "on a badly scaled problem"
            )
            warnings.warn(
                f"SVC stopped {cause} before it converged; scaling the data would help, "
                "as with StandardScaler, and so would a lower C or a higher tol.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return machine, solutions

    def _keep(self, X: Any, items: Items, machine: Machine, solutions: list[Solution]) -> None:
        self.support_, self.n_support_ = (
            machine.support.astype(np.int32),
            machine.n_support.astype(np.int32),
        )
        self.support_vectors_ = X[machine.support] if items.has_coordinates else np.empty((0, 0))
        self._support_objects = items[machine.support].data if callable(self.kernel) else None
        self.dual_coef_, self.intercept_ = (
            machine.coefficients * self._sign,
            machine.intercepts * self._sign,
        )
        if self.kernel == "linear":
            self._weights = linear_weights(machine, items[machine.support].data)
            if self._centre is not None:
                self.intercept_ -= self._weights @ self._centre * self._sign
        if sparse.issparse(self.support_vectors_):
            self.dual_coef_ = type(X)(self.dual_coef_)
            if self.kernel == "linear":
                self._weights = type(X)(self._weights)
        self.shape_fit_ = getattr(X, "shape", (len(items),))
        self.n_iter_ = np.array([each.n_steps for each in solutions], np.int32)
        self.fit_status_ = int(any(each.status != "converged" for each in solutions))

    def _map_duels(self, X: Any, reduce: Callable[[Floats], Any], screen: bool = False) -> Any:
        """Join ``reduce`` of blocks of decision values. With ``screen`` it must pick winners."""
        check_is_fitted(self)
        X, intercepts = self._checked(X, reset=False), self.intercept_ * self._sign
        with start_workers(self._threads) as workers:
            if self.kernel == "linear":
                return in_blocks(
                    lambda rows: reduce(
                        safe_sparse_dot(rows, self._weights.T, dense_output=True) + intercepts
                    ),
                    X,
                    len(self.classes_),
                    workers,
                )
            dual: Any = self.dual_coef_
            dual = dual.toarray() if sparse.issparse(dual) else dual
            machine = Machine(self.support_, self.n_support_, dual * self._sign, intercepts)
            kernel, vectors = self._kernel_with(self._gamma), self._support_items()
            decider = Decider(kernel, machine, vectors)
            answer = (
                decider.screened(reduce) if screen else lambda rows: reduce(decider.duels(rows))
            )
            return in_blocks(
                lambda rows: answer(as_items(self.kernel, rows, self._centre)),
                X,
                len(self.classes_),
                workers,
            )

    def _support_items(self) -> Items:
        if self.kernel == "precomputed":
            return Items.stored(np.empty((0, 0)), self.support_)
        rows = self._support_objects if callable(self.kernel) else self.support_vectors_
        return as_items(self.kernel, rows, self._centre)

    def _problem_values(self, X: Any) -> Floats:
        return self._map_duels(X, lambda duels: duels) * self._sign

    def _problem_signs(self, codes: Ints) -> Floats:
        first, second = np.triu_indices(len(self.classes_), 1)
        sides = [codes[:, None] == first, codes[:, None] == second]
        return np.select(sides, [self._sign, -self._sign], np.nan)

    def _check_settings(self) -> None:
        check_positive("C", self.C, may_be_infinite=True)
        check_positive("tol", self.tol)
        check_positive("cache_size", self.cache_size)
        check_integer("max_iter", self.max_iter, -1)
        self._check_kernel()
        check_choice("decision_function_shape", self.decision_function_shape, ["ovr", "ovo"])
        for name in ["shrinking", "probability", "break_ties"]:
            check_flag(name, getattr(self, name))
        check_n_jobs(self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "support_")
