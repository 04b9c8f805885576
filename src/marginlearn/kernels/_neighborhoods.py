"""Sample rows in neighbourhoods, which lie as densely as all the rows do.

A random sample lies more thinly. Settings that suit it have too little noise, and too rough a
kernel, for the whole.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints


def neighborhoods(points: Floats, centres: Ints, size: int) -> Ints:
    """Return the ``size`` nearest rows to each centre, in no order."""
    size = min(size, len(points))
    nearness = 2 * points[centres] @ points.T - np.einsum("ij,ij->i", points, points)
    return np.argpartition(nearness, -size)[:, -size:]
