"""Threads for kernels that release the GIL, with BLAS held to one thread meanwhile.

Numba's ``parallel=True`` aborts when two Python threads enter it, or after a fork. Python's own
threads have neither problem.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from marginlearn.compute._blas import BLAS
from marginlearn.compute._pool import Job

Task = TypeVar("Task")
Result = TypeVar("Result")


_enclosing_threads: ContextVar[int | None] = ContextVar("enclosing_threads", default=None)
_is_small_job = ContextVar("is_small_job", default=False)


@contextmanager
def small_job(is_small: bool = True) -> Iterator[None]:
    """Mark work that takes less time than compiling or loading its kernels would.

    Within it, also on the helper threads, some kernels give way to NumPy.
    """
    token = _is_small_job.set(is_small)
    try:
        yield
    finally:
        _is_small_job.reset(token)


def in_small_job() -> bool:
    return _is_small_job.get()


class Workers:
    """A group of threads that runs tasks: the calling one and ``n_threads - 1`` helpers."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        # A counter without a lock: a list's ``pop`` and ``append`` are atomic.
        self._idle = [None] * (n_threads - 1)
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

        if len(numbered) > 1 and self._idle:
            self._share(drain, len(numbered) - 1)
        else:
            drain()
        self.check()
        return results

    def _share(self, drain: Callable[[], None], most_helpers: int) -> None:
        """Run ``drain`` here and on the idle helpers, and return when all have left it."""
        begun: list[None] = []
        is_small = _is_small_job.get()

        def help_out() -> None:
            begun.append(None)
            _is_small_job.set(is_small)
            try:
                drain()
            finally:
                self._idle.append(None)

        jobs: list[Job] = []
        try:
            while len(jobs) < most_helpers and self._take_helper():
                jobs.append(Job(help_out))
            drain()
            errors = [job.finish() for job in jobs]
        except BaseException:
            self._abandoned = True
            for job in jobs:
                job.finish()
            raise
        self._idle.extend([None] * (len(jobs) - len(begun)))
        for error in errors:
            if error is not None:
                raise error

    def _take_helper(self) -> bool:
        try:
            self._idle.pop()
        except IndexError:
            return False
        return True

    def check(self) -> None:
        """Let a long task give up once another has failed."""
        if self._abandoned:
            raise CancelledError

    def abandon(self) -> None:
        """Start no further task."""
        self._abandoned = True


def start_workers(n_jobs: int | None) -> "_Started":
    """Lend threads to a ``with``. ``None`` follows an enclosing one or else BLAS; -1 takes all."""
    return _Started(n_jobs)


class _Started:
    """The context manager that `start_workers` returns.

    It is a class, because a generator would double the cost of a call that needs no helper.
    """

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs

    def __enter__(self) -> Workers:
        n_jobs = self._n_jobs
        if n_jobs is not None and n_jobs <= 0:
            n_jobs = max(1, _cpu_count() + 1 + n_jobs)
        self._held = BLAS.hold()
        n_threads = n_jobs or _enclosing_threads.get() or BLAS.user_limit or _unseen_limit()
        self._workers = Workers(n_threads)
        self._token = _enclosing_threads.set(n_threads)
        return self._workers

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        self._workers.abandon()
        BLAS.release(self._held)
        _enclosing_threads.reset(self._token)
        # Numba wraps a Ctrl-C that comes while it turns a kernel's result into objects.
        cause = error
        while isinstance(cause, SystemError):
            cause = cause.__cause__
        if cause is not error and isinstance(cause, KeyboardInterrupt):
            raise cause from None


def openmp_threads(n_threads: int) -> int:
    """Return how many threads torch or FAISS may use: one on macOS, once both are loaded.

    Their wheels each bring an OpenMP runtime, and there the worker threads of either then crash.
    """
    return 1 if sys.platform == "darwin" and {"faiss", "torch"} <= sys.modules.keys() else n_threads


def row_blocks(n_rows: int, block_rows: int) -> list[slice]:
    """Cut ``range(n_rows)`` into blocks. Sums repeat when the size ignores the thread count."""
    return [slice(start, min(start + block_rows, n_rows)) for start in range(0, n_rows, block_rows)]


def even_blocks(n_rows: int, most_rows: int) -> list[slice]:
    """Cut ``range(n_rows)`` into as few blocks as ``row_blocks`` does, but of about one size."""
    return row_blocks(n_rows, -(-n_rows // -(-n_rows // most_rows))) if n_rows else []


def _unseen_limit() -> int:
    """Guess the thread limit of a BLAS that threadpoolctl cannot see, such as Accelerate."""
    for name in ["VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"]:
        outermost = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP allows a list.
        if outermost.isdecimal() and int(outermost):
            return min(int(outermost), _cpu_count())
    return _cpu_count()


def _cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
