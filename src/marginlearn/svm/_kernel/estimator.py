"""The kernel classifiers, `SVC` and `NuSVC`: their settings, and the problems that they pose."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, quoted
from marginlearn._base.settings import check_positive
from marginlearn.svm._kernel.classifier import KernelClassifier
from marginlearn.svm._kernel.machine import check_nu, relative_gaps
from marginlearn.svm._kernel.problems import CONVERGED, Outcomes, Problems, class_pairs


class SVC(KernelClassifier):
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
        Offer ``predict_proba``, from sigmoids fitted on five folds.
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

    def _build_problems(self, members: list[Ints], shares: Floats) -> Problems:
        return Problems.between(members, np.where(shares > 0, self.C, 0) * shares, reward=1)

    def _read(self, problems: Problems, outcomes: Outcomes) -> tuple[Floats, Floats, Floats]:
        intercepts, norms = outcomes.intercepts[:, 0].copy(), outcomes.squared_norms
        if np.inf > self.C:
            return intercepts, norms, relative_gaps(outcomes)
        # Scaled up until the smallest functional margin is 1, the solution is feasible.
        smallest = np.maximum(1 - outcomes.shortfalls, 0)
        with np.errstate(invalid="ignore"):
            return intercepts, norms, np.maximum(1 - 2 * outcomes.duals * smallest**2 / norms, 0)

    def _check_settings(self) -> None:
        check_positive("C", self.C, may_be_infinite=True)
        super()._check_settings()


class NuSVC(KernelClassifier):
    """A kernel support vector classifier in which ν, a share of the rows, takes the place of C.

    Arguments and fitted attributes have the names, layouts and signs of scikit-learn's ``NuSVC``.

    Parameters
    ----------
    nu : float, default=0.5
        In each pair of classes, at most this share of the rows lies inside the margin, and at least
        this share are support vectors. It cannot pass twice the smaller class's share.
    class_weight : dict or "balanced", optional
        As in scikit-learn, it sets ``class_weight_`` and has no effect on the fit. Weigh the rows.
    kernel, degree, gamma, coef0, shrinking, probability, tol, cache_size, verbose, max_iter
        As in `SVC`, and so are the other arguments and the attributes.

    Examples
    --------
    >>> from marginlearn import NuSVC
    >>> NuSVC(nu=0.5, kernel="linear").fit([[0], [1], [5], [6]], [0, 0, 1, 1]).support_.tolist()
    [1, 2]
    """

    def __init__(
        self,
        *,
        nu: float = 0.5,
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
        self.nu = nu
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

    def _shares(self, weights: Floats, by_class: Floats, codes: Ints) -> Floats:
        return weights

    def _check_classes(self, classes: Labels, members: list[Ints], shares: Floats) -> None:
        sizes = np.array([shares[own].sum() for own in members])
        most = 2 * sizes.min() / (sizes.min() + sizes.max())
        if self.nu > most * (1 + 1e-12):
            small, large = quoted(classes[sizes.argmin()]), quoted(classes[sizes.argmax()])
            raise InputError(
                f"The specified nu is infeasible: class {small} is too small beside {large} for "
                f"nu={self.nu}; use a nu below {most:.3g}, or SVC."
            )

    def _build_problems(self, members: list[Ints], shares: Floats) -> Problems:
        return Problems.between(members, shares, share=self.nu / 2)

    def _read(self, problems: Problems, outcomes: Outcomes) -> tuple[Floats, Floats, Floats]:
        """Scale each solution so that its margin is at ±1, like that of `SVC`."""
        positive, negative = outcomes.intercepts.T
        margins = (negative - positive) / 2
        if (margins <= 0).any() and (outcomes.statuses == CONVERGED).all():
            warnings.warn(
                f"NuSVC found no margin at nu={self.nu}, for the classes overlap more than that; "
                "raise nu, or use SVC.",
                ConvergenceWarning,
                stacklevel=3,
            )
        margins = np.where(margins > 0, margins, 1)
        n_classes = len(problems.starts) - 1
        (first, second), divisors = class_pairs(n_classes).T, np.empty((n_classes - 1, n_classes))
        divisors[second - 1, first] = divisors[first, second] = margins
        problems.coefficients[:] /= divisors.repeat(problems.starts[1:] - problems.starts[:-1], 1)
        intercepts = (positive + negative) / 2 / margins
        return intercepts, outcomes.squared_norms / margins**2, relative_gaps(outcomes)

    def _check_settings(self) -> None:
        check_nu(self.nu)
        super()._check_settings()
