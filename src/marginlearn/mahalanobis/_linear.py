"""What every linear learner shares: the map ``components_``, and the distance it defines."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from marginlearn._base.arrays import Floats, Ints, Labels, power_of_two_scale
from marginlearn._base.checks import (
    checked_labelled_rows,
    checked_queries,
    encode_classes,
    paired_differences,
)
from marginlearn._base.errors import InputError, TooLittleDataError
from marginlearn._base.settings import check_choice, check_integer, check_several_classes
from marginlearn.compute._scatter import leading_axes
from marginlearn.mahalanobis._differences import apply_map
from marginlearn.mahalanobis._lbfgs import Solution, warn_of_failure

_SPREAD_SAMPLE = 4096


class LinearMetric(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Base of the learners whose distance is ``‖L(a − b)‖``.

    A subclass stores ``n_components`` and ``form``, and its ``fit`` sets the attributes below.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The map ``L``.
    objective_ : float
        The learner's objective at ``L``.
    n_iter_ : int
        Solver steps taken. A closed form counts as one.
    converged_ : bool
        Whether the solver met its tolerance.
    """

    n_components: int | None
    form: str
    components_: Floats
    objective_: float
    n_iter_: int
    converged_: bool

    def transform(self, X: ArrayLike) -> Floats:
        """Return ``X @ components_.T`` in float64: Euclidean distance there is the learned one."""
        return self._checked(X) @ self.components_.T

    def get_mahalanobis_matrix(self) -> Floats:
        """Return ``M = LᵀL``, of shape (n_features, n_features)."""
        check_is_fitted(self)
        return self.components_.T @ self.components_

    def pair_distance(self, A: ArrayLike, B: ArrayLike) -> Floats:
        """Return the unsquared distance between each row of ``A`` and the same row of ``B``."""
        differences = paired_differences(self._checked(A, "A"), self._checked(B, "B"))
        return np.linalg.norm(differences @ self.components_.T, axis=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _checked(self, X: Any, name: str = "X") -> Floats:
        check_is_fitted(self)
        return checked_queries(self, X, name)

    def _store_solution(self, solution: Solution, X: Floats) -> None:
        """Keep the ``n_components`` outputs that are widest on ``X``, a full map's widest first."""
        L, count = solution.L, self._output_size(X.shape[1])
        sample = X[:: 1 + len(X) // _SPREAD_SAMPLE]
        outputs = apply_map(L, sample - sample.mean(axis=0))
        outputs *= power_of_two_scale(np.abs(outputs).max())
        if L.ndim == 1:
            components = np.diag(L)[strongest(np.linalg.norm(outputs, axis=0), count)]
        else:
            components = leading_axes(outputs, count) @ L
        self.components_ = tidy_components(components, count)
        self.objective_, self._losses = float(solution.objective), np.array(solution.losses)
        self.n_iter_, self.converged_ = max(1, solution.n_steps), solution.converged
        if solution.failed:
            warn_of_failure(type(self).__name__, stacklevel=4)
        elif not solution.converged:
            warn_of_no_convergence(self, stacklevel=5)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def _output_size(self, n_features: int) -> int:
        """Check ``form`` and ``n_components``, and return the number of rows of ``L``."""
        check_choice("form", self.form, ["full", "diagonal"])
        if self.n_components is None:
            return n_features
        check_integer("n_components", self.n_components, 1)
        if self.n_components > n_features:
            raise InputError(
                f"n_components={self.n_components} is more than the data has "
                f"(n_features={n_features}); ask for {n_features} at most."
            )
        return self.n_components


def checked_examples(estimator: Any, X: Any, y: Any) -> tuple[Floats, Labels, Ints]:
    """Return the rows, the sorted labels, and each row's position among them."""
    X, y = checked_labelled_rows(estimator, X, y, order="C")
    labels, classes = encode_classes(y)
    check_several_classes(labels)
    check_rows_differ(X)
    return X, labels, classes


def check_rows_differ(X: Floats) -> None:
    if (X[0] == X).all():
        raise TooLittleDataError(
            "All rows are equal, so no metric can tell them apart; add features."
        )


def warn_of_no_convergence(estimator: Any, stacklevel: int) -> None:
    message = f"{type(estimator).__name__} did not converge in {estimator.n_iter_} steps"
    warnings.warn(f"{message}; raise max_iter or tol.", ConvergenceWarning, stacklevel)


def strongest(importances: Floats, count: int) -> Ints:
    """Return the features that a diagonal map of ``count`` rows keeps, in their own order."""
    return np.sort(np.argsort(-importances, kind="stable")[:count])


def tidy_components(components: Floats, n_rows: int) -> Floats:
    """Make each row's largest entry positive, and pad with zero rows where rank ran out."""
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)
    return np.pad(
        np.where(largest < 0, -components, components), [(0, n_rows - len(components)), (0, 0)]
    )
