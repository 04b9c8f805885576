"""Type aliases for the arrays that pass between the layers, and two helpers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.signedinteger[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Labels: TypeAlias = NDArray[Any]


def power_of_two_scale(magnitude: float) -> float:
    """Return the power of two that brings ``magnitude`` into [0.5, 1).

    Multiplying by it rounds nothing, and keeps squares from overflowing or vanishing.
    """
    return float(np.ldexp(1.0, min(-int(np.frexp(magnitude)[1]), 1000)))


def members_of(classes: Ints) -> list[Ints]:
    """Return the rows of each class, in order. Classes are numbered from 0."""
    return np.split(np.argsort(classes, kind="stable"), np.bincount(classes).cumsum()[:-1])
