"""Tell whether a kernel has a feature space, in which a margin can be measured."""

import numpy as np
from scipy.linalg.lapack import dpotrf

from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items
from marginlearn.svm._kernel.problems import Problems

_PROBED_ROWS = 300


def is_indefinite(kernel: Kernel, items: Items, problems: Problems) -> bool:
    """Return whether the kernel has no feature space.

    A given kernel is probed on some support vectors.
    """
    if items.has_coordinates:
        is_shifted_down = kernel.name == "poly" and kernel.coef0 < 0 and kernel.degree > 0
        return kernel.name == "sigmoid" or is_shifted_down
    support = np.unique(problems.rows[problems.coefficients.any(axis=0)])
    if not len(support):
        return False
    some = items[support[:: 1 + len(support) // _PROBED_ROWS]]
    K = kernel.block(some, some)
    # Loose enough for a kernel that was computed in float32.
    K.flat[:: len(K) + 1] += 1e-6 * np.linalg.norm(K) + np.finfo(float).tiny
    return dpotrf(K.T, overwrite_a=True)[1] != 0
