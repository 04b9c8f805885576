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

from marginlearn.compute._blas import BLAS

Task = TypeVar("Task")
Result = TypeVar("Result")


_enclosing_threads: ContextVar[int | None] = ContextVar("enclosing_threads", default=None)


class Workers:
    """Runs tasks on the calling thread and ``n_threads - 1`` helpers."""

    def __init__(self, n_threads: int, pool: ThreadPoolExecutor) -> None:
        self.n_threads = n_threads
        self._pool = pool
        self._idle = threading.Semaphore(n_threads - 1)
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

        def help_out() -> None:
            try:
                drain()
            finally:
                self._idle.release()

        # A request queued behind a busy helper would keep the tasks' memory alive until it is free.
        wanted = range(min(self.n_threads, len(numbered)) - 1)
        helpers = [self._pool.submit(help_out) for _ in wanted if self._idle.acquire(False)]
        drain()
        for helper in helpers:
            if helper.cancel():
                self._idle.release()
            else:
                helper.result()
        self.check()
        return results

    def check(self) -> None:
        """Let a long task give up once another has failed."""
        if self._abandoned:
            raise CancelledError

    def abandon(self) -> None:
        """Start no further task."""
        self._abandoned = True


@contextmanager
def start_workers(n_jobs: int | None) -> Iterator[Workers]:
    """Open a pool. ``None`` follows an enclosing pool or else BLAS; -1 takes every core."""
    with BLAS.hold() as blas_limit:
        if n_jobs is None:
            n_threads = _enclosing_threads.get() or blas_limit or _cpu_count()
        else:
            n_threads = max(1, n_jobs if n_jobs > 0 else _cpu_count() + 1 + n_jobs)
        with ThreadPoolExecutor(max(1, n_threads - 1), "marginlearn", BLAS.hold_helper) as pool:
            workers = Workers(n_threads, pool)
            token = _enclosing_threads.set(n_threads)
            try:
                yield workers
            except SystemError as error:
                # Numba wraps a Ctrl-C that comes while it turns a kernel's result into objects.
                cause = error.__cause__
                while isinstance(cause, SystemError):
                    cause = cause.__cause__
                if isinstance(cause, KeyboardInterrupt):
                    raise cause from None
                raise
            finally:
                _enclosing_threads.reset(token)
                workers.abandon()


def row_blocks(n_rows: int, block_rows: int) -> list[slice]:
    """Cut ``range(n_rows)`` into blocks. Sums repeat when the size ignores the thread count."""
    return [slice(start, min(start + block_rows, n_rows)) for start in range(0, n_rows, block_rows)]


def even_blocks(n_rows: int, most_rows: int) -> list[slice]:
    """As few blocks as ``row_blocks`` gives, but of about one size."""
    return row_blocks(n_rows, -(-n_rows // -(-n_rows // most_rows))) if n_rows else []


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
