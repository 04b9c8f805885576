"""Kernel ridge regression, α = (K + λ W⁻¹)⁻¹ Y, with its leave-one-out predictions.

Row i's prediction from all the others is yᵢ − αᵢ / (K + λ W⁻¹)⁻¹ᵢᵢ.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.compute._threads import Workers
from marginlearn.kernels._cholesky import Cholesky
from marginlearn.kernels._matern import Matern


class Solution(NamedTuple):
    coefficients: Floats
    left_out: Floats  # the predictions for the last rows


def solve_ridge(
    kernel: Matern,
    points: Floats,
    linear: Floats | None,
    Y: Floats,
    noise: Floats,
    n_left_out: int,
    workers: Workers,
) -> Solution:
    """Solve with λ / wᵢ as each row's ``noise``, which is raised if rounding leaves K singular."""
    start, largest = len(Y) - n_left_out, kernel.rough + kernel.smooth
    for jitter in [0, *np.logspace(-5, 3, 9)]:
        K = kernel.lower_triangle(points, linear, workers)
        K[np.diag_indices(len(K))] += noise + jitter * largest
        with suppress(np.linalg.LinAlgError):
            factor = Cholesky(K, workers)
            coefficients = factor.solve(Y).astype(np.float64)
            diagonal = factor.inverse_diagonal(start) if n_left_out else np.empty(0)
            return Solution(coefficients, Y[start:] - coefficients[start:] / diagonal[:, None])
    raise np.linalg.LinAlgError("The kernel matrix is not finite.")
