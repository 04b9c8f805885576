"""From the caller's rows and kernel settings to what the solver and the decider read."""

from typing import Any

import numpy as np
from scipy import sparse

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.compute._kernels import Items, Kernel, is_dense_enough

_PROBED_ROWS = 300


def resolve_gamma(gamma: float | str, X: Any) -> float:
    if not isinstance(gamma, str):
        return float(gamma)
    if gamma == "auto":
        return 1 / X.shape[1]
    with np.errstate(over="ignore", invalid="ignore"):
        variance = X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var()
    if not np.isfinite(variance):
        raise InputError("The data's variance overflows; scale it, as StandardScaler does.")
    return float(1 / (X.shape[1] * variance)) if variance > 0 else 1.0


def choose_centre(kernel: str, X: Any) -> Floats | None:
    """None keeps rows sparse. Where a shift changes nothing, centring saves digits."""
    if not is_dense_enough(X):
        return None
    is_shift_free = kernel in ("rbf", "linear")
    return np.asarray(X.mean(axis=0)).ravel() if is_shift_free else np.zeros(X.shape[1])


def as_items(kernel: Any, X: Any, centre: Floats | None) -> Items:
    if callable(kernel):
        return Items.objects(X, kernel)
    if kernel == "precomputed":
        return Items.stored(X, np.arange(len(X)))
    return Items.vectors(X, centre)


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
