"""Form and factor a Hessian inside a kernel, where a call to BLAS would need the GIL back.

A matrix is kept in the lower triangle of an array whose side is padded to a multiple of four.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.svm._linear.compiling import part, subroutine
from marginlearn.svm._linear.rows import Rows

_PANEL_ROWS = 128
# A pivot below this share of its diagonal entry is mostly rounding error.
_SMALLEST_PIVOT = 1e-13


@part
def new_matrix(size: int) -> Floats:
    side = (size + 3) // 4 * 4
    return np.zeros((side, side))


@subroutine
def factoring_time(size: int) -> float:
    """Guess the nanoseconds that ``factor`` takes."""
    return size * size * (3.0 + 0.015 * size)


@part
def add_outer_products(X: Rows, rows: Ints, weights: Floats, sign: float, out: Floats) -> None:
    """Add ``sign · Σ weights[i] xᵢxᵢᵀ`` to ``out``, with the sum over ``rows``."""
    values, columns, last = X.values, X.columns, np.uint64(X.size - 1)
    if not X.is_dense:
        for i in rows:
            start, weight = np.uint64(X.starts[i]), sign * weights[i]
            for first in range(start, np.uint64(X.starts[i + 1])):
                column, scaled = columns[first], weight * values[first]
                for second in range(start, first + np.uint64(1)):
                    other = columns[second]
                    out[max(column, other), min(column, other)] += scaled * values[second]
                out[last, column] += scaled * X.constant
            out[last, last] += weight * X.constant * X.constant
        return
    # A width that is not a power of two keeps the panel's rows in different sets of the cache.
    panel, depth = np.zeros((len(out), 4 + min(len(rows), _PANEL_ROWS))), 0
    for position in range(len(rows)):
        start, root = np.uint64(X.starts[rows[position]]), np.sqrt(weights[rows[position]])
        for j in range(last):
            panel[j, np.uint64(depth)] = root * values[start + j]
        panel[last, depth] = root * X.constant
        depth += 1
        if depth == _PANEL_ROWS or position == len(rows) - 1:
            for top in range(0, len(out), 4):
                for left in range(0, top + 4, 2):
                    _add_tile(panel, top, left, depth, sign, out)
            depth = 0


@part
def factor(A: Floats, ridges: Floats) -> None:
    """Replace a positive semidefinite ``A`` with the Cholesky factor of ``A + diag(ridges)``.

    The diagonal holds the reciprocals of the factor's.
    """
    floors = np.zeros(len(A))
    for i in range(len(A)):
        ridge = ridges[i] if i < len(ridges) else 1.0
        floors[i] = ridge + _SMALLEST_PIVOT * abs(A[i, i])
        A[i, i] += floors[i]
    for top in range(0, len(A), 4):
        for left in range(0, top + 4, 2):
            _add_tile(A, top, left, left, -1.0, A)
            for j in range(left, left + 2):
                for i in range(max(top, j), top + 4):
                    value = A[i, j] - (A[i, left] * A[j, left] if j > left else 0.0)
                    if i > j:
                        A[i, j] = value * A[j, j]
                    else:
                        A[j, j] = 1 / np.sqrt(value if value > floors[j] else floors[j])


@subroutine
def solve(L: Floats, b: Floats) -> None:
    """Replace ``b`` with ``(LLᵀ)⁻¹ b``, for ``L`` as ``factor`` leaves it."""
    for i in range(len(b)):
        total = 0.0
        for j in range(i):
            total += L[i, j] * b[j]
        b[i] = (b[i] - total) * L[i, i]
    for i in range(len(b) - 1, -1, -1):
        b[i] = value = b[i] * L[i, i]
        for j in range(i):
            b[j] -= value * L[i, j]


@subroutine
def _add_tile(A: Floats, top: int, left: int, depth: int, sign: float, out: Floats) -> None:
    """Add 4 × 2 entries of ``sign · A[:, :depth] A[:, :depth]ᵀ``: as many as fill the registers."""
    one = np.uint64(1)
    i0, j0 = np.uint64(top), np.uint64(left)
    i1, i2, i3, j1 = i0 + one, i0 + one + one, i0 + one + one + one, j0 + one
    s00 = s01 = s10 = s11 = s20 = s21 = s30 = s31 = 0.0
    for k in range(depth):
        a0, a1, a2, a3, b0, b1 = A[i0, k], A[i1, k], A[i2, k], A[i3, k], A[j0, k], A[j1, k]
        s00, s10, s20, s30 = s00 + a0 * b0, s10 + a1 * b0, s20 + a2 * b0, s30 + a3 * b0
        s01, s11, s21, s31 = s01 + a0 * b1, s11 + a1 * b1, s21 + a2 * b1, s31 + a3 * b1
    for i, first, second in ((i0, s00, s01), (i1, s10, s11), (i2, s20, s21), (i3, s30, s31)):
        out[i, j0] += sign * first
        out[i, j1] += sign * second
