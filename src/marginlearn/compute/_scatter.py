"""Centring, scaling and principal axes that hold up on singular and oddly scaled data."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, TooLittleDataError
from marginlearn._base.inputs import checked_numbers

# An eigenvalue this far below the largest is rounding error, not variance.
_NEGLIGIBLE = 1e-12
# A caller's matrix may have been computed in float32.
_ROUNDING = 1e-6


def standardize(X: Floats, classes: Ints | None = None) -> tuple[Floats, Floats]:
    """Return a copy of ``X`` with unit-variance columns, and the deviations divided out.

    Rows are centred on their class's mean if ``classes`` is given. A constant column becomes
    exactly zero, with a deviation of zero.
    """
    classes = np.zeros(len(X), np.intp) if classes is None else classes
    # Subtracting a member first is exact for a constant column, which subtracting a mean is not.
    centred = X - X[np.unique(classes, return_index=True)[1]][classes]
    ranges = np.maximum(centred.max(axis=0), -centred.min(axis=0))
    centred /= np.where(ranges > 0, ranges, 1)
    centred -= class_means(centred, classes)[classes]
    deviations = np.sqrt(np.einsum("ij,ij->j", centred, centred) / len(X))
    centred /= np.where(ranges > 0, deviations, 1)
    return centred, deviations * ranges


def reciprocal(values: Floats) -> Floats:
    """Return ``1 / values``, with zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def class_means(X: Floats, classes: Ints) -> Floats:
    counts = np.bincount(classes)
    shares = sparse.csc_array((1 / counts[classes], classes, np.arange(len(X) + 1)))
    return shares @ X


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the non-zero eigenvalues of ``rowsᵀ rows / n``, largest first, and their vectors.

    The vectors are columns. Work grows with the smaller side of ``rows``.
    """
    n_rows, n_features = rows.shape
    wide = n_features > n_rows
    values, vectors = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows) / n_rows)
    kept = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=0))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(n_rows * values) if wide else vectors


def leading_axes(rows: Floats, count: int) -> Floats:
    """Return the unit axes along which ``rows`` vary most, as rows.

    If too few vary, any others complete them.
    """
    return np.linalg.eigh(rows.T @ rows)[1][:, ::-1].T[:count]


def discriminant_axes(rows: Floats, classes: Ints, count: int) -> Floats:
    """Return the axes along which the class means lie farthest apart.

    Few classes give too few, so the axes of most variance fill in.
    """
    means = class_means(rows, classes)[classes]
    return leading_axes(means + 0.1 * (rows - means), count)


def sphering(rows: Floats, diagonal: bool = False) -> Floats:
    """Return a map (n_features, rank) after which ``rowsᵀ rows / n`` is the identity.

    The diagonal form is a vector, which makes only the diagonal one.
    Rank is estimated on columns of equal size, or one in small units would look like noise.
    """
    units = reciprocal(np.abs(rows).max(axis=0))
    if diagonal:
        return units * reciprocal(np.sqrt(np.square(rows * units).mean(axis=0)))
    variances, axes = principal_axes(rows * units)
    return units[:, None] * axes / np.sqrt(variances)


def inverse_covariance_factor(X: Floats) -> Floats:
    """Return ``L`` with ``LᵀL = Σ⁻¹``. Directions without variance get no weight."""
    standardized, deviations = standardize(X)
    if not deviations.any():
        raise TooLittleDataError(
            f"The rows are all equal (n_samples={len(X)}), so there is no covariance to estimate; "
            "add rows that differ."
        )
    return sphering(standardized).T * reciprocal(deviations) * np.sqrt(1 - 1 / len(X))


def psd_factor(matrix: ArrayLike, n_features: int, name: str) -> Floats:
    """Return ``L`` with ``LᵀL`` equal to a caller's matrix, which is checked."""
    M = checked_numbers(matrix, name)
    if M.shape != (n_features, n_features):
        raise InputError(f"{name} has shape {M.shape}; give one of {n_features} × {n_features}.")
    sizes = np.sqrt(np.abs(np.diag(M)))
    sizes[sizes == 0] = sizes.max() or 1
    balanced = M / sizes / sizes[:, None]
    if np.abs(balanced - balanced.T).max() > _ROUNDING:
        raise InputError(f"{name} is not symmetric; for a map L, give L.T @ L.")
    values, vectors = np.linalg.eigh(balanced)
    if values[0] < -_ROUNDING * values[-1]:
        raise InputError(
            f"{name} has the negative eigenvalue {np.linalg.eigvalsh(M)[0]:.6g}, so some squared "
            "distances would be negative; give a positive semi-definite matrix."
        )
    values[values < len(M) * np.finfo(float).eps * values[-1]] = 0
    return (vectors * np.sqrt(values)).T * sizes
