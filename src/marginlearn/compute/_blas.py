"""Hold BLAS to one thread while our own threads call it."""

import os
import threading
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Limits = list[tuple[Any, int]]


class _Guard:
    """A counted limit of one thread on every BLAS library in the process.

    MKL and OpenMP builds keep a limit for each thread. Others share one, so it is counted.

    It calls each library's controller itself, because threadpoolctl's ``limit`` describes every
    library first, which takes longer than a prediction for one row.
    """

    def __init__(self) -> None:
        found = ThreadpoolController().select(user_api="blas")
        per_thread = found.select(internal_api="mkl", threading_layer="openmp")
        self._per_thread = per_thread.lib_controllers
        self._shared = [each for each in found.lib_controllers if each not in self._per_thread]
        self._no_limit = found.select(filepath=[]).limit()
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._lowered: Limits = []
        self.user_limit: int | None = None
        """The thread limit that BLAS had before the first holder came, if it has one."""

    def hold(self) -> Limits:
        """Lower the limits until this thread passes the result to ``release``."""
        own = _lower(self._per_thread) if self._per_thread else []
        with self._lock:
            if not self._holders:
                self._lowered = _lower(self._shared)
                # The largest, because some packages bring along a BLAS built without threads.
                self.user_limit = 1 if self._shared or self._per_thread else None
                for _, limit in self._lowered + own:
                    self.user_limit = max(limit, self.user_limit or 1)
                if self._lowered:
                    self._give_up_control()
            self._holders.append(threading.get_ident())
        return own

    def release(self, own: Limits) -> None:
        """Undo one ``hold``."""
        for library, limit in own:
            library.set_num_threads(limit)
        with self._lock:
            self._holders.remove(threading.get_ident())
            self._restore_if_free()

    def hold_helper(self) -> None:
        """Lower the per-thread limits for a thread that works only within another's hold."""
        _lower(self._per_thread)

    def after_fork(self) -> None:
        """Forget the holders whose threads did not come along into the child."""
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_free()

    def _restore_if_free(self) -> None:
        if self._lowered and not self._holders:
            for library, limit in self._lowered:
                library.set_num_threads(limit)
            self._lowered = []
            self._give_up_control()

    def _give_up_control(self) -> None:
        """Let other threads set limits again.

        threadpoolctl ignores other threads until the one that set a limit leaves a ``with``.
        """
        with self._no_limit:
            pass


def _lower(libraries: list[Any]) -> Limits:
    """Set each library to one thread. Return those that had more, with how many."""
    lowered = []
    for library in libraries:
        limit = library.get_num_threads()
        if limit is not None and limit > 1:
            library.set_num_threads(1)
            lowered.append((library, limit))
    return lowered


BLAS = _Guard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BLAS.after_fork)
