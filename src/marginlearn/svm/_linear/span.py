"""Few long rows, written in a basis of their own span, where the l2 problem's weights lie too.

The rows of the Gram matrix's Cholesky factor have the same inner products, so they pose the same
problem with one feature for each row. All classes share them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from marginlearn._base.arrays import Floats
from marginlearn.svm._linear.rows import Rows, add_rows, as_matrix, lay_out

_FEWEST_FEATURES, _FEATURES_PER_ROW = 200, 2
# The Gram matrix costs about a tenth of a pass for each row, and saves some tens for each problem.
_ROWS_PER_PROBLEM, _MOST_ROWS = 300, 2500
# A row with less of its squared norm outside the span of the earlier ones would lose digits.
_SMALLEST_PIVOT = 1e-6


@dataclass(frozen=True)
class Span:
    X: Rows
    factor: Floats  # lower triangular, in Fortran order
    rows: Rows  # the factor, as the solvers read it

    def coordinates(self, w: Floats) -> Floats:
        """Return the weights for ``rows`` that give the same scores as ``w`` does on ``X``."""
        coordinates = np.zeros(self.rows.size)
        if w.any():
            scores = as_matrix(self.X) @ w[:-1] + self.X.constant * w[-1]
            coordinates[:-1] = lapack.dtrtrs(self.factor, scores, lower=True)[0]
        return coordinates

    def write_weights(self, coordinates: Floats, w: Floats) -> None:
        """Undo ``coordinates``."""
        w[:] = 0
        add_rows(self.X, lapack.dtrtrs(self.factor, coordinates[:-1], lower=True, trans=1)[0], w)


def find_span(X: Rows, n_problems: int) -> Span | None:
    """Return the span if it saves time, and the rows are clearly independent."""
    n_rows = len(X.starts) - 1
    is_wide = X.is_dense and X.size >= max(_FEWEST_FEATURES, _FEATURES_PER_ROW * n_rows)
    if not is_wide or n_rows > min(_ROWS_PER_PROBLEM * n_problems, _MOST_ROWS):
        return None
    matrix = as_matrix(X)
    gram = matrix @ matrix.T + X.constant**2
    factor, failed = lapack.dpotrf(gram, lower=True)
    if failed or (factor.diagonal() ** 2 < _SMALLEST_PIVOT * gram.diagonal()).any():
        return None
    return Span(X, factor, lay_out(factor, 0.0)[0])
