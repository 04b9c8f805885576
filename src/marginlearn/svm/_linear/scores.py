"""Decision values of a linear model, a block of rows at a time on each thread."""

from typing import Any

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._panels import read_only
from marginlearn.compute._threads import Workers, even_blocks

_BLOCK_VALUES = 2**17  # A block of rows, with its scores, stays in the cache.
_FEWEST_BLOCK_ROWS = 128
# BLAS copies the rows before it multiplies them, which a few long products do not repay.
_FEW_COLUMNS, _LONG_ROW = 12, 64


def linear_scores(
    X: Any, coef: Any, intercept: Any, workers: Workers, best_only: bool = False
) -> tuple[Any, bool]:
    """Return ``X coefᵀ + intercept``, and whether all of it is finite.

    With ``best_only``, return each row's highest column instead; with one column, whether it is
    above 0. Sparse rows are quickest with ``coef`` in Fortran order.
    """
    n_rows, n_columns, weights = X.shape[0], coef.shape[0], coef.T
    offsets = np.zeros(n_columns) + intercept
    is_sparse, is_plain = sparse.issparse(X), isinstance(coef, np.ndarray)
    values = np.empty((0 if best_only else n_rows, n_columns))
    best = np.empty(n_rows if best_only else 0, np.int64)
    has_few = is_plain and not is_sparse and 1 < n_columns <= _FEW_COLUMNS and X.flags.c_contiguous
    has_few = has_few and n_rows >= _FEWEST_BLOCK_ROWS and X.shape[1] >= _LONG_ROW
    by_class = read_only(coef.astype(np.float64, copy=False)) if has_few else None

    def score(rows: slice) -> bool:
        block = np.empty((rows.stop - rows.start, n_columns)) if best_only else values[rows]
        if by_class is not None:
            _multiply_few(read_only(X[rows]), by_class, block)
        elif is_plain and not is_sparse:
            with np.errstate(invalid="ignore", over="ignore"):
                np.matmul(X[rows].astype(np.float64, copy=False), weights, out=block)
        elif is_plain and weights.flags.c_contiguous and weights.dtype == np.float64:
            _multiply_sparse(X.data, X.indices, X.indptr[rows.start :], weights, block)
        else:
            product = X[rows] @ weights
            block[:] = product.toarray() if sparse.issparse(product) else product
        return _finish(block, offsets, best[rows])

    row_values = n_columns + (X.nnz * (1 + n_columns // 8) // n_rows if is_sparse else X.shape[1])
    block_rows = max(_FEWEST_BLOCK_ROWS, _BLOCK_VALUES // row_values)
    if is_sparse and not (is_plain and weights.flags.c_contiguous):
        block_rows = n_rows  # SciPy lays the weights out again for each product.
    is_finite = all(workers.map(score, even_blocks(n_rows, block_rows)))
    return best if best_only else values, is_finite


@compiled(fastmath={"reassoc", "contract"})
def _multiply_few(X: Floats, coef: Floats, out: Floats) -> None:
    """Multiply two rows by four classes at a time. Near an end, the last one repeats."""
    last_row, last = len(X) - 1, len(coef) - 1
    for i in range(0, len(X), 2):
        j = min(i + 1, last_row)
        for a in range(0, len(coef), 4):
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            x, y, wa, wb, wc, wd = X[i], X[j], coef[a], coef[b], coef[c], coef[d]
            xa = xb = xc = xd = ya = yb = yc = yd = 0.0
            for k in range(np.uint64(len(x))):
                xa, ya = xa + x[k] * wa[k], ya + y[k] * wa[k]
                xb, yb = xb + x[k] * wb[k], yb + y[k] * wb[k]
                xc, yc = xc + x[k] * wc[k], yc + y[k] * wc[k]
                xd, yd = xd + x[k] * wd[k], yd + y[k] * wd[k]
            out[i, a], out[i, b], out[i, c], out[i, d] = xa, xb, xc, xd
            out[j, a], out[j, b], out[j, c], out[j, d] = ya, yb, yc, yd


@compiled(fastmath={"reassoc", "contract"})
def _multiply_sparse(
    values: Floats, columns: Ints, starts: Ints, weights: Floats, out: Floats
) -> None:
    for i in range(len(out)):
        entries = range(np.uint64(starts[i]), np.uint64(starts[i + 1]))
        if out.shape[1] == 1:
            total = 0.0
            for entry in entries:
                total += values[entry] * weights[np.uint64(columns[entry]), 0]
            out[i, 0] = total
            continue
        for j in range(out.shape[1]):
            out[i, j] = 0.0
        for entry in entries:
            value, column = values[entry], np.uint64(columns[entry])
            for j in range(out.shape[1]):
                out[i, j] += value * weights[column, j]


@compiled(fastmath={"reassoc"})
def _finish(scores: Floats, offsets: Floats, best: Ints) -> bool:
    """Add the offsets, fill ``best`` unless it is empty, and say whether all scores are finite."""
    is_finite = True
    if len(offsets) == 1:
        for i in range(len(scores)):
            scores[i, 0] += offsets[0]
            is_finite &= abs(scores[i, 0]) < np.inf
        for i in range(len(best)):
            best[i] = scores[i, 0] > 0
        return is_finite
    for i in range(len(scores)):
        highest, place = -np.inf, 0
        for j in range(len(offsets)):
            scores[i, j] = score = scores[i, j] + offsets[j]
            is_finite &= abs(score) < np.inf
            place = j if score > highest else place
            highest = score if score > highest else highest
        if len(best):
            best[i] = place
    return is_finite
