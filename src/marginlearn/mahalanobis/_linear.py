"""What every linear learner shares: the map ``components_``, and the distance it defines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import check_choice, check_integer
from marginlearn._base.errors import InputError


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
        first, second = self._checked(A), self._checked(B)
        if len(first) != len(second):
            raise InputError(
                f"A has {len(first)} rows and B has {len(second)}; "
                "give one row of B for each row of A."
            )
        return np.linalg.norm((first - second) @ self.components_.T, axis=1)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def _checked(self, X: Any) -> Floats:
        check_is_fitted(self)
        return validate_data(self, X, dtype=np.float64, reset=False)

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


def strongest(importances: Floats, count: int) -> Ints:
    """The features that a diagonal map of ``count`` rows keeps, in their own order."""
    return np.sort(np.argsort(-importances, kind="stable")[:count])


def tidy_components(components: Floats, n_rows: int) -> Floats:
    """Make each row's largest entry positive, and pad with zero rows where rank ran out."""
    largest = np.take_along_axis(components, np.abs(components).argmax(axis=1)[:, None], axis=1)
    return np.pad(
        np.where(largest < 0, -components, components), [(0, n_rows - len(components)), (0, 0)]
    )
