"""The LinearSVC estimator: its settings, and the problems that they lead to."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.checks import checked_weights, encode_classes
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_choice, check_flag, check_several_classes
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.svm._linear.base import LinearMachine
from marginlearn.svm._linear.classes import ClassFit
from marginlearn.svm._linear.solver import Solver
from marginlearn.svm._shared import (
    MarginClassifier,
    class_weights,
    weighted_rows,
)

_NO_WEIGHT = 1e-100  # The solvers divide by costs.


class LinearSVC(MarginClassifier, LinearMachine):
    """A linear support vector classifier for large or sparse data.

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
        The duality gap is brought below ``tol / 10``. With ``penalty="l1"`` it is brought below
        ``tol``, or with over 100 weights, the objective falls by less than that share in 5 steps.
    C : float, default=1.0
        The cost of a unit of loss. For the hard margin, use `SVC`.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Fit each class against the rest, or all at once, which ignores ``penalty`` and ``loss``.
    fit_intercept : bool, default=True
    intercept_scaling : float, default=1
        The value of the constant feature. A larger one penalises the intercept less.
    class_weight : dict or "balanced", optional
        Multiplies ``C`` for each class's rows. With three classes or more and "ovr", it does so
        only in the class's own problem.
    verbose : int, default=0
        If not 0, show a progress bar.
    random_state : int or RandomState, optional
        Seeds the order of the rows. ``None`` acts as a fixed seed.
    max_iter : int, default=1000
        The most passes over the rows and Newton steps for one class. For "crammer_singer" with
        three classes or more, the most rounds of up to 30 passes.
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
        ``1 / ‖coef_‖``. For "crammer_singer", ``1 / ‖coef_[c] − coef_[r]‖`` at its least over the
        rivals ``r``; ``functional_margin`` then measures each class's lead over its best rival.
    duality_gap_ : float or ndarray of shape (n_classes,)
        ``(primal − dual) / primal``: the objective is within this share of the optimum. For
        "crammer_singer", every class has the joint problem's.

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
        X, y = self._checked_data(X, y)
        labels, codes = encode_classes(y)
        weights = checked_weights(sample_weight, len(codes))
        by_class = class_weights(self.class_weight, labels, codes, weights)
        is_joint = self.multi_class == "crammer_singer"
        shares = weights * by_class[codes]
        rows, weighted = _weighted(labels, codes, shares)
        if not is_joint and not by_class.all():
            # Among three classes or more, one without a class weight is still a part of the rest.
            all_rows, all_weighted = _weighted(labels, codes, weights)
            if len(all_weighted) > 2:
                rows, weighted, shares = all_rows, all_weighted, np.maximum(shares, _NO_WEIGHT)
        if len(rows) < len(codes):
            codes, weights, shares = weighted.searchsorted(codes[rows]), weights[rows], shares[rows]
        costs, class_costs = float(self.C) * weights, float(self.C) * shares
        solver = self._solver(X, rows, self.penalty == "l1" and not is_joint)
        is_binary = len(weighted) == 2
        # In Fortran order, the weights that a sparse query needs lie together.
        coef = np.zeros((1 if is_binary else len(weighted), X.shape[1]), order="F")
        starts, alphas = self._warm_start(len(coef), solver)
        if is_joint and is_binary:
            class_costs *= 2  # Crammer and Singer's problem is then the hinge's, at twice the cost.

        with (
            start_workers(self.n_jobs) as workers,
            progress("Linear SVM", show=bool(self.verbose)) as advance,
        ):

            def tick() -> None:
                workers.check()
                advance("")

            job = ClassFit(solver, codes, class_costs, coef, starts, alphas, workers, tick)
            if is_joint and not is_binary:
                outcomes = job.all_at_once()
            else:
                # As in LIBLINEAR, the rest go without class weights unless they are one class.
                squared = self.loss == "squared_hinge" and not is_joint
                outcomes = job.one_against_rest(class_costs if is_binary else costs, squared)

        constant_weights, n_steps, gaps, converged = zip(*outcomes, strict=True)
        self.classes_, self.coef_ = labels[weighted], coef
        intercepts = np.multiply(constant_weights, self.intercept_scaling)
        self.intercept_ = intercepts if self.fit_intercept else 0.0
        self._alphas = alphas
        self._set_margins(self._squared_norms(), gaps)
        self._count_iterations(max(n_steps), all(converged))
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return a score for each class, or for two classes one value, positive for the second."""
        values = self._scores(X)
        return values[:, 0] if len(self.classes_) == 2 else values

    def predict(self, X: Any) -> Labels:
        """Return the class with the highest decision value."""
        best = self._scores(X, best_only=True)
        return self.classes_.take(best)

    def sparsify(self) -> Self:
        """Hold ``coef_`` as a sparse array, which saves room after ``penalty="l1"``."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo ``sparsify``."""
        check_is_fitted(self)
        self.coef_ = sparse.csr_array(self.coef_).toarray(order="F")
        return self

    def _warm_start(self, n_problems: int, solver: Solver) -> tuple[Floats | None, Floats | None]:
        """Return the last fit's weights and the sizes of its dual variables, where they count."""
        if not self.warm_start:
            return None, None
        alphas = np.zeros((n_problems, len(solver.norms)))
        if not hasattr(self, "coef_"):
            return None, alphas
        if self.coef_.shape != (shape := (n_problems, self.n_features_in_)):
            raise InputError(
                f"warm_start continues a coef_ of shape {self.coef_.shape}, but these data "
                f"need {shape}; use a new estimator."
            )
        coef = self.coef_.toarray() if sparse.issparse(self.coef_) else self.coef_
        w = np.zeros((n_problems, solver.X.size))
        w[:, :-1] = coef[:, solver.sources]
        w[:, -1] = np.divide(self.intercept_, self.intercept_scaling) * self.fit_intercept
        if self._alphas is not None and self._alphas.shape == alphas.shape:
            alphas[:] = self._alphas
        return w, alphas

    def _problem_values(self, X: Any) -> Floats:
        values = self._scores(X)
        if not self._compares_classes():
            return values
        second, first = np.partition(values, -2, axis=1)[:, -2:].T[:, :, None]
        return values - np.where(values == first, second, first)

    def _squared_norms(self) -> Floats:
        if not self._compares_classes():
            return np.einsum("ij,ij->i", self.coef_, self.coef_)
        products = self.coef_ @ self.coef_.T
        return (products.diagonal() - 2 * products).max(axis=1) + products.diagonal()

    def _compares_classes(self) -> bool:
        """Return whether margins are measured between classes.

        Crammer and Singer's scores mean something only beside each other.
        """
        return self.multi_class == "crammer_singer" and len(self.classes_) > 2

    def _problem_signs(self, codes: Ints) -> Floats:
        positives = np.arange(len(self.classes_)) if len(self.classes_) > 2 else [1]
        return np.where(codes[:, None] == positives, 1.0, -1.0)

    def _check_settings(self) -> None:
        check_choice("penalty", self.penalty, ["l2", "l1"])
        check_choice("loss", self.loss, ["squared_hinge", "hinge"])
        check_choice("multi_class", self.multi_class, ["ovr", "crammer_singer"])
        if (self.penalty, self.loss, self.multi_class) == ("l1", "hinge", "ovr"):
            raise InputError(
                "penalty='l1' does not go with loss='hinge'; use loss='squared_hinge'."
            )
        check_flag("warm_start", self.warm_start)
        super()._check_settings()


def _weighted(labels: Labels, codes: Ints, weights: Floats) -> tuple[Ints, Ints]:
    """Return the rows that have any weight, and their classes."""
    rows = weighted_rows(weights)
    classes = np.flatnonzero(np.bincount(codes[rows]))
    check_several_classes(labels[classes])
    return rows, classes
