"""The original Mahalanobis distance: ``M = Σ⁻¹``, which is Euclidean distance after whitening.

``Σ`` is the sample covariance ``S``, shrunk toward a multiple of the identity::

    Σ = (1 − shrinkage) S + shrinkage · mean(diag S) · I
"""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.checks import checked_labelled_rows, encode_classes, validated
from marginlearn._base.errors import TooLittleDataError
from marginlearn._base.settings import check_choice, check_flag, check_number, check_several_classes
from marginlearn.compute._scatter import leading_axes, principal_axes, reciprocal, standardize
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._linear import LinearMetric, strongest, tidy_components


class Covariance(LinearMetric):
    """Whitening by the covariance of all rows, or by that within classes.

    Parameters
    ----------
    n_components : int, optional
        Output dimensions. The leading principal axes are kept or, within classes, the
        directions in which classes lie farthest apart.
    shrinkage : float or "auto", default=0.0
        From 0, the sample covariance, to 1, Euclidean distance. "auto" takes the Ledoit-Wolf
        estimate, which suits few rows for their number of features. Shrinkage treats all
        columns alike, so they should share a scale. Without it, directions of no variance get
        no weight, as in a pseudo-inverse.
    within_class : bool, default=False
        Whiten the scatter of rows about their class means. ``fit`` then needs ``y``.
    form : {"full", "diagonal"}, default="full"
        The diagonal form divides each feature by its standard deviation. With
        ``n_components`` it keeps that many of the features.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    shrinkage_ : float
        The shrinkage that was used.
    objective_ : float
        ``tr(M S)``: the variance that is left in all outputs together. It is their number if
        the whitening is exact, and departs from that with shrinkage.
    n_iter_, converged_
        Always 1 and True.

    Examples
    --------
    >>> from marginlearn import Covariance
    >>> X = [[0, 0], [2, 0], [0, 20], [2, 20], [1, 10]]
    >>> Covariance().fit(X).pair_distance([[0, 0], [0, 0]], [[1, 0], [0, 10]]).round(6)
    array([1., 1.])
    """

    def __init__(
        self,
        *,
        n_components: int | None = None,
        shrinkage: float | str = 0.0,
        within_class: bool = False,
        form: str = "full",
    ) -> None:
        self.n_components = n_components
        self.shrinkage = shrinkage
        self.within_class = within_class
        self.form = form

    def fit(self, X: ArrayLike, y: ArrayLike | None = None) -> Self:
        """Estimate the covariance of ``X``. ``y`` is read only if ``within_class`` is set."""
        if self.within_class:
            points, y = checked_labelled_rows(self, X, y, ensure_min_samples=2)
            labels, classes = encode_classes(y)
            check_several_classes(labels)
        else:
            points = validated(self, X, reset=True, ensure_min_samples=2)
            classes = np.zeros(len(points), np.intp)
        return self._whiten(points, classes)

    def _whiten(self, points: Floats, classes: Ints) -> Self:
        self._check_settings()
        n_components = self._output_size(points.shape[1])
        standardized, deviations = standardize(points, classes)
        if not deviations.any():
            raise TooLittleDataError(
                f"The rows{' of each class' if self.within_class else ''} are all equal, "
                "so there is no covariance to estimate; add rows that differ."
            )
        with start_workers(1):
            # In units of the widest column, so that squares stay finite.
            unit, relative = deviations.max(), deviations / deviations.max()
            residuals = standardized * relative
            self.shrinkage_ = self._choose_shrinkage(residuals)
            L = self._whitener(standardized, relative)
            L = self._leading_outputs(L, (points - points.mean(axis=0)) / unit, n_components)
            # Each mean that was subtracted costs the estimate one degree of freedom.
            L *= np.sqrt(1 - (classes.max() + 1) / len(points))
            freedom = len(points) - classes.max() - 1
            self.objective_ = float(np.square(residuals @ L.T).sum() / freedom)
        self.components_ = tidy_components(L / unit, n_components)
        self.n_iter_, self.converged_ = 1, True
        return self

    def _choose_shrinkage(self, residuals: Floats) -> float:
        if isinstance(self.shrinkage, str):
            from sklearn.covariance import ledoit_wolf_shrinkage  # Only fitting waits for it.

            return float(np.clip(ledoit_wolf_shrinkage(residuals, assume_centered=True), 0, 1))
        return float(self.shrinkage)

    def _whitener(self, standardized: Floats, deviations: Floats) -> Floats:
        """Return ``L`` with ``LᵀL = Σ⁻¹``, for the covariance that divides by n."""
        kept, ridge = 1 - self.shrinkage_, self.shrinkage_ * np.square(deviations).mean()
        if self.form == "diagonal":
            return np.diag(reciprocal(np.hypot(np.sqrt(kept) * deviations, np.sqrt(ridge))))
        if not ridge:
            # Rank is found on standardised columns, or one in small units would look like noise.
            variances, axes = principal_axes(standardized)
            return (axes / np.sqrt(variances)).T * reciprocal(deviations)
        variances, axes = principal_axes(standardized * deviations)
        excess = (kept * variances + ridge) ** -0.5 - ridge**-0.5
        return (axes * excess) @ axes.T + np.eye(len(axes)) * ridge**-0.5

    def _leading_outputs(self, L: Floats, centred: Floats, count: int) -> Floats:
        """Keep ``count`` outputs, after rotating a full map so that the best come first."""
        if self.form == "diagonal":
            spread = centred.std(axis=0)
            return L[strongest(spread * np.diag(L) if self.within_class else spread, count)]
        if self.within_class:
            return leading_axes(centred @ L.T, count) @ L
        # The widest principal axes are the ones that L shrinks most.
        return np.linalg.svd(L, full_matrices=False)[0][:, ::-1].T[:count] @ L

    def _check_settings(self) -> None:
        if isinstance(self.shrinkage, str):
            check_choice("shrinkage", self.shrinkage, ["auto"])
        else:
            check_number("shrinkage", self.shrinkage, 0, 1)
        check_flag("within_class", self.within_class)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = bool(self.within_class)
        return tags
