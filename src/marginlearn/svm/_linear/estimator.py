"""The LinearSVC estimator: settings, checks, and one problem for each class."""

import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.extmath import safe_sparse_dot
from sklearn.utils.validation import check_is_fitted, validate_data

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import (
    check_choice,
    check_flag,
    check_integer,
    check_n_jobs,
    check_positive,
    encode_classes,
    seeded,
)
from marginlearn._base.errors import InputError
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm._linear import coordinates, lasso, newton
from marginlearn.svm._linear.problem import Problem, Solution
from marginlearn.svm._shared import (
    MarginClassifier,
    checked_weights,
    class_weights,
    weighed_classes,
)

_LARGEST_VALUE = 1e50


class LinearSVC(MarginClassifier):
    """A linear support vector classifier for large or sparse data, one class against the rest.

    Arguments and fitted attributes are those of scikit-learn's ``LinearSVC``. As there, the
    intercept is penalised like a weight. Sparse input stays sparse.

    Parameters
    ----------
    penalty : {"l2", "l1"}, default="l2"
        "l1" sets weights to zero, and needs the squared hinge.
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
    dual : "auto" or bool, default="auto"
        Has no effect: the solver is chosen from the data's shape.
    tol : float, default=1e-4
        Stop when the optimality conditions hold to ``tol``, or the duality gap is ``tol / 100``.
    C : float, default=1.0
        The cost of a unit of loss. For the hard margin, use `SVC`.
    multi_class : {"ovr"}, default="ovr"
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The value of the constant feature. A larger one penalises the intercept less.
    class_weight : dict or "balanced", optional
        Multiplies ``C`` for each class's rows.
    verbose : int, default=0
        If not 0, show a progress bar.
    random_state : int or RandomState, optional
        Seeds the order of the rows. ``None`` acts as a fixed seed.
    max_iter : int, default=1000
        The most sweeps and Newton steps for one class.
    warm_start : bool, default=False
        Start from the last fit, if there is one.
    n_jobs : int, optional
        Threads, among which the classes are shared. The result does not depend on it.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_features) for two classes, else (n_classes, n_features)
    intercept_ : ndarray of shape (1,) or (n_classes,), or 0.0 without ``fit_intercept``
    n_iter_ : int
        The most steps that any class took.
    margin_ : float or ndarray of shape (n_classes,)
        ``1 / ‖coef_‖``.
    duality_gap_ : float or ndarray of shape (n_classes,)
        ``(primal − dual) / primal``: the objective is within this share of the optimum.

    Examples
    --------
    >>> from marginlearn import LinearSVC
    >>> LinearSVC().fit([[-2], [-1], [1], [2]], list("aabb")).predict([[-3], [0.5]]).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: str | bool = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: dict[Any, float] | str | None = None,
        verbose: int = 0,
        random_state: int | np.random.RandomState | None = None,
        max_iter: int = 1000,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit rows ``X``, dense or sparse. A row's weight multiplies its ``C``; 0 leaves it out."""
        self._check_settings()
        X, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float64)
        labels, codes = encode_classes(y)
        weights = checked_weights(sample_weight, len(codes))
        shares = weights * class_weights(self.class_weight, labels, codes, weights)[codes]
        weighed, _ = weighed_classes(labels, codes, shares)
        if len(rows := np.flatnonzero(shares)) < len(codes):
            X, codes, shares = X[rows], codes[rows], shares[rows]
        features, positives = self._features(X), weighed[1:] if len(weighed) == 2 else weighed
        starts = self._starts(len(positives), *features.shape)
        seed = seeded(self.random_state).randint(2**31)

        with (
            start_workers(self.n_jobs) as workers,
            progress("Linear SVM", show=bool(self.verbose)) as advance,
        ):

            def solve(number: int) -> Solution:
                def tick() -> None:
                    workers.check()
                    advance(f"class {number + 1} of {len(positives)}")

                signs = np.where(codes == positives[number], 1.0, -1.0)
                problem = Problem(features, signs, self.C * shares, self.loss == "squared_hinge")
                return self._solve(problem, starts[number], seed, tick)

            solutions = workers.map(solve, range(len(positives)))

        w = np.array([each.w for each in solutions])
        self.classes_, self.coef_ = labels[weighed], w[:, : X.shape[1]]
        self.intercept_ = w[:, -1] * self.intercept_scaling if self.fit_intercept else 0.0
        self.n_iter_ = max(each.n_steps for each in solutions)
        self._alphas = np.array([each.alpha for each in solutions]) if self.warm_start else None
        self._set_margins(
            np.square(self.coef_).sum(axis=1), [each.duality_gap for each in solutions]
        )
        if not all(each.converged for each in solutions):
            warnings.warn(
                f"LinearSVC did not converge in {self.n_iter_} steps; "
                "raise max_iter, or scale the data.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def decision_function(self, X: Any) -> Floats:
        """A column for each class, or with two classes one value, positive for the second."""
        values = self._problem_values(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: Any) -> Labels:
        """Return the class with the highest decision value."""
        values = self.decision_function(X)
        return self.classes_[
            values.argmax(axis=1) if values.ndim == 2 else (values > 0).astype(int)
        ]

    def sparsify(self) -> Self:
        """Hold ``coef_`` as a sparse array, which saves room after ``penalty="l1"``."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_).toarray()
        return self

    def _solve(
        self, problem: Problem, start: Solution, seed: int, tick: Callable[[], None]
    ) -> Solution:
        if self.penalty == "l1":
            return lasso.minimise(problem, start, self.tol, self.max_iter, tick)
        if len(start.w) > newton.NARROW and not start.w.any():
            start = coordinates.descend(
                problem, self.tol, self.max_iter, np.random.default_rng(seed), tick
            )
        if start.converged:
            return start
        return newton.minimise(problem, start, self.tol / 100, self.max_iter, tick)

    def _features(self, X: Any) -> Any:
        """``X`` with the constant feature, and if it is sparse, with its columns in order."""
        values = X.data if sparse.issparse(X) else X
        if max(values.max(initial=0), -values.min(initial=0)) > _LARGEST_VALUE:
            raise InputError(
                f"X has values above {_LARGEST_VALUE:g}; scale it, as StandardScaler does."
            )
        constant = np.full((X.shape[0], int(self.fit_intercept)), float(self.intercept_scaling))
        if not sparse.issparse(X):
            return np.hstack([X, constant]) if self.fit_intercept else X
        features = sparse.hstack([sparse.csr_array(X), sparse.csr_array(constant)], format="csr")
        features.sum_duplicates()
        return features

    def _starts(self, n_problems: int, n_rows: int, size: int) -> list[Solution]:
        w, alphas = np.zeros((n_problems, size)), np.zeros((n_problems, n_rows))
        if self.warm_start and hasattr(self, "coef_"):
            if self.coef_.shape != (shape := (n_problems, self.n_features_in_)):
                raise InputError(
                    f"warm_start continues a coef_ of shape {self.coef_.shape}, but these data "
                    f"need {shape}; use a new estimator."
                )
            w[:, : shape[1]] = sparse.csr_array(self.coef_).toarray()
            w[:, shape[1] :] = np.reshape(self.intercept_, (-1, 1)) / self.intercept_scaling
            if self._alphas is not None and self._alphas.shape == alphas.shape:
                alphas[:] = self._alphas
        return [Solution(*start, 0, np.inf, False) for start in zip(w, alphas, strict=True)]

    def _problem_values(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, accept_sparse="csr", dtype=np.float64, reset=False)
        return safe_sparse_dot(X, self.coef_.T, dense_output=True) + self.intercept_

    def _problem_signs(self, codes: Ints) -> Floats:
        positives = np.arange(len(self.classes_)) if len(self.classes_) > 2 else [1]
        return np.where(codes[:, None] == positives, 1.0, -1.0)

    def _check_settings(self) -> None:
        check_choice("penalty", self.penalty, ["l2", "l1"])
        check_choice("loss", self.loss, ["squared_hinge", "hinge"])
        if (self.penalty, self.loss) == ("l1", "hinge"):
            raise InputError(
                "penalty='l1' does not go with loss='hinge'; use loss='squared_hinge'."
            )
        if self.multi_class == "crammer_singer":
            raise InputError(
                "The Crammer-Singer method (crammer_singer) is not offered; use multi_class='ovr'."
            )
        check_choice("multi_class", self.multi_class, ["ovr"])
        if np.inf == self.C:
            raise InputError(
                "C=inf is the hard margin, which is SVC's: use SVC(kernel='linear', C=C)."
            )
        for name in ["C", "tol", "intercept_scaling"]:
            check_positive(name, getattr(self, name))
        check_integer("max_iter", self.max_iter, 0)
        check_flag("fit_intercept", self.fit_intercept)
        check_flag("warm_start", self.warm_start)
        check_n_jobs(self.n_jobs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
