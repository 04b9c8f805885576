"""The directions in which rows differ. Outside them, no constraint says anything of a metric."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.mahalanobis._differences import compose


@dataclass(frozen=True)
class Span:
    """An orthonormal basis of the directions in which rows differ.

    A regulariser thus has the same form along it as on the features.
    """

    axes: Floats  # (rank, n_features); for the diagonal form, a one for each feature
    deviations: Floats  # of the rows along each axis

    @classmethod
    def of(cls, rows: Floats, diagonal: bool) -> Self:
        if diagonal:
            deviations = np.sqrt(np.square(rows).mean(axis=0))
            varies = deviations > 1e-30 * deviations.max()
            return cls(np.ones(rows.shape[1]), np.where(varies, deviations, deviations.max()))
        # A covariance matrix would lose the columns that are in small units.
        _, values, axes = np.linalg.svd(np.linalg.qr(rows, mode="r"), full_matrices=False)
        kept = values > 1e-13 * values[0]
        return cls(axes[kept], values[kept] / np.sqrt(len(rows)))

    @property
    def whitener(self) -> Floats:
        return (self.axes.T / self.deviations).T

    def on_features(self, L: Floats, is_euclidean_outside: bool) -> Floats:
        """Turn a square map of the whitened coordinates into one of the features."""
        mapped = compose(L, self.whitener)
        if L.ndim == 1 or not is_euclidean_outside or len(L) == self.axes.shape[1]:
            return mapped
        return np.eye(self.axes.shape[1]) + self.axes.T @ (mapped - self.axes)
