"""Hold BLAS to one thread while our own threads call it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController


class _Guard:
    """MKL and OpenMP builds keep a limit for each thread. Others share one, so it is counted."""

    def __init__(self) -> None:
        self._all = ThreadpoolController().select(user_api="blas")
        self._per_thread = self._all.select(internal_api="mkl", threading_layer="openmp")
        others = [each for each in self._all.info() if each not in self._per_thread.info()]
        self._shared = self._all.select(filepath=[each["filepath"] for each in others])
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limiter: Any = None
        self._user_limit: int | None = None

    @contextmanager
    def hold(self) -> Iterator[int | None]:
        """Yield the thread limit that BLAS had before the first holder came, if it has one."""
        holder = threading.get_ident()
        with self._lock:
            if not self._holders:
                # The largest, because some packages bring along a BLAS built without threads.
                limits = (library["num_threads"] for library in self._all.info())
                self._user_limit = max(limits, default=None)
                self._limiter = self._shared.limit(limits=1)
                self._give_up_control()
            self._holders.append(holder)
        try:
            with self._per_thread.limit(limits=1):
                yield self._user_limit
        finally:
            with self._lock:
                self._holders.remove(holder)
                self._restore_if_free()

    def hold_helper(self) -> None:
        """For a thread that starts and ends within another's hold."""
        self._per_thread.limit(limits=1)

    def after_fork(self) -> None:
        """Forget the holders whose threads did not come along into the child."""
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_free()

    def _restore_if_free(self) -> None:
        if not self._holders and self._limiter is not None:
            self._limiter.restore_original_limits()
            self._limiter = None
            self._give_up_control()

    def _give_up_control(self) -> None:
        """threadpoolctl ignores other threads until the one that set a limit leaves a ``with``."""
        with self._shared.limit():
            pass


BLAS = _Guard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BLAS.after_fork)
