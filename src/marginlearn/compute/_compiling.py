"""Compile kernels with Numba."""

from collections.abc import Callable
from functools import partial
from typing import Any

from numba import njit


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Numba's ``njit`` with its ``options``, free of the GIL and cached on disk."""
    if function is None:
        return partial(compiled, **options)
    return njit(function, nogil=True, cache=True, **options)
