"""Tell whether a kernel has a feature space, in which a margin can be measured."""

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn.compute._kernels import Kernel
from marginlearn.compute._products import Items

_PROBED_ROWS = 300


def is_indefinite(kernel: Kernel, items: Items, support: Ints) -> bool:
    """Whether there is no feature space. A given kernel is probed on some support vectors."""
    if items.has_coordinates:
        is_shifted_down = kernel.name == "poly" and kernel.coef0 < 0 and kernel.degree > 0
        return kernel.name == "sigmoid" or is_shifted_down
    if not len(support):
        return False
    some = items[support[:: 1 + len(support) // _PROBED_ROWS]]
    values = np.linalg.eigvalsh(kernel.block(some, some))
    # Loose enough for a kernel that was computed in float32.
    return bool(values[0] < -1e-6 * np.abs(values).max())
