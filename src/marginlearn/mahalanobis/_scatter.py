"""Centring, scaling and principal axes that hold up on singular and oddly scaled data."""

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints

# An eigenvalue this far below the largest is rounding error, not variance.
_NEGLIGIBLE = 1e-12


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
    """``1 / values``, with zero for zero."""
    return np.divide(1, values, out=np.zeros_like(values), where=values != 0)


def class_means(X: Floats, classes: Ints) -> Floats:
    counts = np.bincount(classes)
    shares = sparse.csc_array((1 / counts[classes], classes, np.arange(len(X) + 1)))
    return shares @ X


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ``rowsᵀ rows / n`` that are not zero, largest first, and their vectors.

    The vectors are columns. Work grows with the smaller side of ``rows``.
    """
    n_rows, n_features = rows.shape
    wide = n_features > n_rows
    values, vectors = np.linalg.eigh((rows @ rows.T if wide else rows.T @ rows) / n_rows)
    kept = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=0))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(n_rows * values) if wide else vectors
