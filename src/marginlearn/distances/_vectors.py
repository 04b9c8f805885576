"""Distances between rows of numbers. Each is summed from differences, so equal rows give 0."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Floats, Ints, power_of_two_scale
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import checked_like, checked_numbers, column_names, column_order
from marginlearn._base.settings import check_positive
from marginlearn.compute._compiling import compiled
from marginlearn.compute._scatter import inverse_covariance_factor, psd_factor
from marginlearn.compute._threads import row_blocks


def minkowski(A: ArrayLike, B: ArrayLike | None = None, *, p: float = 2) -> Floats:
    """Return ``(Σ|aᵢ − bᵢ|ᵖ)^(1/p)`` for each row of ``A`` and each of ``B``, or of ``A`` again.

    ``p`` may be infinite. Below 1 the triangle inequality fails.

    >>> minkowski([[0, 0]], [[3, 4], [1, 1]], p=1)
    array([[7., 2.]])
    """
    check_positive("p", p, may_be_infinite=True)
    first, second = checked_operands(A, B)
    if p not in (1, 2, np.inf):
        return _any_power(first, second, float(p))
    scale = power_of_two_scale(max(np.abs(first).max(), np.abs(second).max()))
    return scipy.spatial.distance.cdist(first * scale, second * scale, "minkowski", p=p) / scale


def cosine(A: ArrayLike, B: ArrayLike | None = None) -> Floats:
    """Return ``1 − cos`` of the angle between each row of ``A`` and each of ``B``.

    A row of zeros is at distance 0 from another such row, and 1 from every other.
    """
    return scipy.spatial.distance.cdist(*map(directions, checked_operands(A, B)), "sqeuclidean") / 2


def mahalanobis(
    A: ArrayLike, B: ArrayLike | None = None, *, matrix: ArrayLike | None = None
) -> Floats:
    """Return ``√((a − b)ᵀ M (a − b))`` for each row of ``A`` and each of ``B``.

    ``matrix`` is ``M``, symmetric and with no negative eigenvalue. By default it is the inverse
    covariance of ``B``, or of ``A`` if that stands alone.
    """
    first, second = checked_operands(A, B)
    if column_names(matrix) is not None:
        order = column_order(matrix, "matrix", column_names(A), "A")
        M = checked_numbers(matrix, "matrix")
        matrix = M[order][:, order] if len(M) == M.shape[1] else M
    L = mahalanobis_map(second, matrix)
    return minkowski(*(map_rows(rows, second[0], L) for rows in (first, second)))


def checked_operands(A: ArrayLike, B: ArrayLike | None) -> tuple[Floats, Floats]:
    first = checked_numbers(A, "A", order="C")
    second = first if B is None else checked_like(B, "B", column_names(A), "A")
    if first.shape[1] != second.shape[1]:
        raise InputError(
            f"A has {first.shape[1]} columns and B has {second.shape[1]}; give rows of one length."
        )
    return first, second


def lengths(rows: Floats) -> Floats:
    largest = np.abs(rows).max(axis=1)
    units = np.ldexp(1.0, np.frexp(largest)[1] - 1)  # so that squares neither overflow nor vanish
    return units * np.linalg.norm(rows / units[:, None], axis=1)


def distances_between(points: Floats, pairs: Ints) -> Floats:
    blocks = row_blocks(len(pairs), 1 + 2**18 // points.shape[1])
    return np.concatenate([lengths(np.subtract(*points[pairs[block].T])) for block in blocks])


def directions(rows: Floats) -> Floats:
    """Return unit vectors, with one more axis for the rows of zeros to point along."""
    largest = np.abs(rows).max(axis=1, keepdims=True)
    extended = np.hstack([rows / np.where(largest > 0, largest, 1), largest == 0])
    return extended / np.linalg.norm(extended, axis=1, keepdims=True)


def mahalanobis_map(references: Floats, matrix: ArrayLike | None) -> Floats:
    if matrix is None:
        return inverse_covariance_factor(references)
    return psd_factor(matrix, references.shape[1], "matrix")


def map_rows(rows: Floats, origin: Floats, L: Floats) -> Floats:
    """Subtract the origin from the rows, and apply ``L``.

    Unlike BLAS, einsum rounds a row in the same way whatever batch it is in.
    """
    return np.einsum("ij,kj->ik", rows - origin, L)


@compiled
def _any_power(first: Floats, second: Floats, p: float) -> Floats:
    """Compute the Minkowski distances of all pairs for any ``p``.

    It sums in units of each pair's widest gap, so that a high power neither overflows nor vanishes.
    """
    distances = np.empty((len(first), len(second)))
    for i in range(len(first)):
        for j in range(len(second)):
            widest, total = 0.0, 0.0
            for axis in range(first.shape[1]):
                widest = max(widest, abs(first[i, axis] - second[j, axis]))
            for axis in range(first.shape[1] if widest else 0):
                total += (abs(first[i, axis] - second[j, axis]) / widest) ** p
            distances[i, j] = widest * total ** (1 / p)
    return distances
