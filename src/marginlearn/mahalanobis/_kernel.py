"""Any linear learner in a kernel's feature space, by way of kernel principal components."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import eigh
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, power_of_two_scale
from marginlearn._base.checks import paired_differences, seeded
from marginlearn._base.errors import InputError, TooLittleDataError
from marginlearn._base.settings import check_integer, check_n_jobs
from marginlearn.compute._kernel_choice import KernelMixin
from marginlearn.compute._kernels import resolve_gamma
from marginlearn.compute._products import Items, as_items, choose_centre, count_rows, take_rows
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.mahalanobis._linear import LinearMetric, tidy_components
from marginlearn.neighbors._derived import derived_from

# An eigenvalue this far below the largest would magnify the rounding of new rows' kernel values.
_NEGLIGIBLE = 1e-10
_BLOCK_ROWS = 256


class KernelMetric(KernelMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A nonlinear distance: a linear learner, fitted on kernel principal components.

    Parameters
    ----------
    learner : estimator
        Any of the linear learners. A copy is fitted, through whichever ``fit`` methods it has.
    kernel, gamma, degree, coef0
        As in `SVC`, but that "scale" takes the variance around each column's mean for "rbf".
    n_landmarks : int, default=2000
        Up to this many rows the components are exact. Past it they come from a sample of this
        size (Nyström's method). Time grows with its cube.
    rank : int or None, default=128
        How many components the learner gets, the widest first. ``None`` gives it all of them,
        which is slow and needs a learner that is regularised.
    n_jobs : int, optional
        Threads, for the learner too unless it names its own.
    verbose : bool, default=False
    random_state : int or RandomState, optional
        Seeds the landmarks. ``None`` acts as a fixed seed.

    Attributes
    ----------
    learner_ : estimator
    landmark_indices_ : ndarray of shape (n_landmarks,)

    Examples
    --------
    >>> from sklearn.datasets import make_circles
    >>> from marginlearn import LMNN, KernelMetric
    >>> X, y = make_circles(100, noise=0.05, factor=0.5, random_state=0)
    >>> line = KernelMetric(LMNN(n_components=1)).fit_transform(X, y).ravel()
    >>> bool(abs(line[y == 0].mean() - line[y == 1].mean()) > 5 * line[y == 0].std())
    True
    """

    def __init__(
        self,
        learner: Any,
        kernel: str | Callable[[Any, Any], Any] = "rbf",
        *,
        gamma: float | str = "scale",
        degree: int = 3,
        coef0: float = 0.0,
        n_landmarks: int = 2000,
        rank: int | None = 128,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: int | np.random.RandomState | None = None,
    ) -> None:
        self.learner = learner
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.n_landmarks = n_landmarks
        self.rank = rank
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike | None = None, **hints: Any) -> Self:
        """Learn from rows ``X`` and their classes ``y``. Keywords go to the learner's ``fit``."""
        return self._learn(X, lambda learner, points: learner.fit(points, y, **hints))

    @available_if(lambda self: hasattr(self.learner, "fit_pairs"))
    def fit_pairs(self, X: Any, pairs: ArrayLike, similar: ArrayLike) -> Self:
        """Learn from (m, 2) row numbers of ``X``, and m booleans that say which are similar."""
        return self._learn(X, lambda learner, points: learner.fit_pairs(points, pairs, similar))

    @available_if(lambda self: hasattr(self.learner, "fit_triplets"))
    def fit_triplets(self, X: Any, triplets: ArrayLike) -> Self:
        """Learn from (m, 3) row numbers of ``X``: an anchor, a closer row and a farther one."""
        return self._learn(X, lambda learner, points: learner.fit_triplets(points, triplets))

    def transform(self, X: Any) -> Floats:
        """Return the rows in the learned space, where Euclidean distance is the learned one."""
        check_is_fitted(self)
        return self._project(self._checked(X, reset=False), self._learned_axes())

    def pair_distance(self, A: Any, B: Any) -> Floats:
        """Return the unsquared distance between each row of ``A`` and the same row of ``B``."""
        check_is_fitted(self)
        first, second = (
            self._project(self._checked(rows, reset=False, name=name), self._learned_axes())
            for name, rows in [("A", A), ("B", B)]
        )
        return np.linalg.norm(paired_differences(first, second), axis=1)

    def _learn(self, X: Any, fit: Callable[[Any, Floats], Any]) -> Self:
        self._check_settings()
        self.__dict__.pop("learner_", None)  # A fit that fails must not leave halves of two.
        X = self._checked(X, reset=True)
        with start_workers(self.n_jobs), progress("KernelMetric", show=self.verbose) as advance:
            advance("principal components")
            self._choose_landmarks(X)
            self._find_axes(take_rows(X, self.landmark_indices_))
            advance(f"learning on {self._axes.shape[1]} of them")
            self.learner_ = fit(clone(self.learner), self._project(X, self._axes))
        return self

    def _choose_landmarks(self, X: Any) -> None:
        order = seeded(self.random_state).permutation(count_rows(X))
        self.landmark_indices_ = np.sort(order[: self.n_landmarks])
        self._unit, self._centre, self._gamma = 1.0, None, 1.0
        self._landmarks = None
        if self.kernel != "precomputed":
            self._landmarks = take_rows(X, self.landmark_indices_)
        if not self._is_given:
            if self.gamma == "scale" and self.kernel != "linear":
                self._unit = power_of_two_scale(abs(X).max())
            self._centre = choose_centre(str(self.kernel), X * self._unit)
            if self.kernel != "linear":
                self._gamma = resolve_gamma(self.gamma, self._items(self._landmarks).data)

    def _find_axes(self, landmarks: Any) -> None:
        K, size = self._against_landmarks()(landmarks), len(self.landmark_indices_)
        noise, self._means = np.finfo(float).eps * size * np.abs(K).max(), K.mean(axis=0)
        K -= self._means + (K.mean(axis=1, keepdims=True) - self._means.mean())
        wanted = self.learner.n_components or 1
        first = 0 if self.rank is None else max(0, size - max(self.rank, wanted))
        values, vectors = eigh(K, subset_by_index=[first, size - 1] if first else None)
        kept = np.flatnonzero(values > max(_NEGLIGIBLE * values[-1], noise))[::-1]
        if not len(kept):
            raise TooLittleDataError(
                "Under this kernel all rows are equal, or there is only 1 sample; "
                "add rows that differ, or raise gamma."
            )
        axes = (vectors[:, kept] - vectors[:, kept].mean(axis=0)) / np.sqrt(values[kept])
        self._axes = tidy_components(axes.T, max(len(kept), wanted)).T.copy()

    def _project(self, X: Any, axes: Floats) -> Floats:
        kernel_values = self._against_landmarks()

        def project(block: slice) -> Floats:
            return (kernel_values(take_rows(X, block)) - self._means) @ axes

        with start_workers(self._threads) as workers:
            return np.concatenate(workers.map(project, row_blocks(count_rows(X), _BLOCK_ROWS)))

    def _against_landmarks(self) -> Callable[[Any], Floats]:
        kernel = self._kernel_with(self._gamma)
        if self.kernel == "precomputed":
            return lambda rows: rows[:, self.landmark_indices_]
        landmarks = self._landmark_items()

        def kernel_values(rows: Any) -> Floats:
            with np.errstate(over="ignore", invalid="ignore"):
                values = kernel.block(self._items(rows), landmarks)
            if not np.isfinite(values).all():
                raise InputError("The kernel overflows; scale the data, as StandardScaler does.")
            return values

        return kernel_values

    @derived_from("learner_")
    def _learned_axes(self) -> Floats:
        return self._axes @ self.learner_.components_.T

    @derived_from("landmark_indices_")
    def _landmark_items(self) -> Items:
        return self._items(self._landmarks)

    def _items(self, rows: Any) -> Items:
        return as_items(self.kernel, rows if self._is_given else rows * self._unit, self._centre)

    def _check_settings(self) -> None:
        if not isinstance(self.learner, LinearMetric):
            raise InputError(
                f"learner must be a linear learner, such as LMNN(), not {self.learner!r}."
            )
        self._check_kernel()
        check_integer("n_landmarks", self.n_landmarks, 2)
        for name, value in [("rank", self.rank), ("n_components", self.learner.n_components)]:
            if value is not None:
                check_integer(name, value, 1)
        check_n_jobs(self.n_jobs)

    @property
    def _n_features_out(self) -> int:
        return len(self.learner_.components_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "learner_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_learner = isinstance(self.learner, LinearMetric)
        tags.target_tags.required = is_learner and get_tags(self.learner).target_tags.required
        return tags
