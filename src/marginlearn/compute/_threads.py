"""A thread pool for kernels that release the GIL, with BLAS held to one thread inside it.

Numba's ``parallel=True`` aborts when two Python threads enter it, or after a fork. A pool that
lives for one call has neither problem.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Result = TypeVar("Result")


class _BlasGuard:
    """Holds BLAS to one thread while anyone needs it: the limit is shared by the process."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._holders: list[int] = []
        self._limiter: Any = None
        self._user_limit = 1

    @contextmanager
    def hold(self) -> Iterator[int]:
        """Yield the thread limit that BLAS had before the first holder came."""
        holder = threading.get_ident()
        with self._lock:
            if not self._holders:
                limits = (library["num_threads"] for library in self._blas.info())
                self._user_limit = min(limits, default=_cpu_count())
                self._limiter = self._blas.limit(limits=1)
            self._holders.append(holder)
        try:
            yield self._user_limit
        finally:
            with self._lock:
                self._holders.remove(holder)
                self._restore_if_free()

    def after_fork(self) -> None:
        """Forget the holders whose threads did not come along into the child."""
        self._lock = threading.Lock()
        self._holders = [holder for holder in self._holders if holder == threading.get_ident()]
        self._restore_if_free()

    def _restore_if_free(self) -> None:
        if not self._holders and self._limiter is not None:
            self._limiter.restore_original_limits()
            self._limiter = None


_enclosing_threads: ContextVar[int | None] = ContextVar("enclosing_threads", default=None)
_GUARD = _BlasGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_GUARD.after_fork)


class Workers:
    """Runs tasks on the calling thread and ``n_threads - 1`` helpers."""

    def __init__(self, n_threads: int, pool: ThreadPoolExecutor) -> None:
        self.n_threads = n_threads
        self._pool = pool
        self._abandoned = False

    def map(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> list[Result]:
        """Return ``[function(task) for task in tasks]``. A task may call ``map`` itself.

        An error or Ctrl-C stops every thread as soon as its current task ends.
        """
        numbered = list(enumerate(tasks))
        queue = iter(numbered)
        results: list[Any] = [None] * len(numbered)

        def drain() -> None:
            try:
                for position, task in queue:
                    if self._abandoned:
                        return
                    results[position] = function(task)
            except CancelledError:
                return  # A nested map gave up. The error that caused it is on its way.
            except BaseException:
                self._abandoned = True
                raise

        helpers = [self._pool.submit(drain) for _ in range(min(self.n_threads, len(numbered)) - 1)]
        drain()
        for helper in helpers:
            # Waiting for a helper that never started would deadlock a nested map.
            if not helper.cancel():
                helper.result()
        if self._abandoned:
            raise CancelledError
        return results

    def abandon(self) -> None:
        """Start no further task."""
        self._abandoned = True


@contextmanager
def start_workers(n_jobs: int | None) -> Iterator[Workers]:
    """Open a pool. ``None`` follows an enclosing pool or else BLAS; -1 takes every core."""
    with _GUARD.hold() as blas_limit:
        if n_jobs is None:
            n_threads = _enclosing_threads.get() or blas_limit
        else:
            n_threads = max(1, n_jobs if n_jobs > 0 else _cpu_count() + 1 + n_jobs)
        with ThreadPoolExecutor(max(1, n_threads - 1), thread_name_prefix="marginlearn") as pool:
            workers = Workers(n_threads, pool)
            token = _enclosing_threads.set(n_threads)
            try:
                yield workers
            finally:
                _enclosing_threads.reset(token)
                workers.abandon()


def row_blocks(n_rows: int, block_rows: int) -> list[slice]:
    """Cut ``range(n_rows)`` into blocks. Sums repeat when the size ignores the thread count."""
    return [slice(start, min(start + block_rows, n_rows)) for start in range(0, n_rows, block_rows)]


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
