"""Helper threads that every call shares, since starting one takes longer than a small call."""

import os
import threading
from collections.abc import Callable
from queue import Empty, SimpleQueue

from marginlearn.compute._blas import BLAS

_IDLE_SECONDS = 0.5


class Job:
    """A function call that a helper thread runs, unless ``finish`` withdraws it first."""

    __slots__ = ("_claim", "_error", "_function", "_running")

    def __init__(self, function: Callable[[], None]) -> None:
        self._function: Callable[[], None] | None = function
        self._error: BaseException | None = None
        self._claim = threading.Lock()
        self._running = threading.Lock()
        _POOL.submit(self)

    def run(self) -> None:
        """Call the function on the helper's thread, unless the job has been withdrawn."""
        with self._running:
            if self._claim.acquire(False):
                try:
                    if self._function is not None:
                        self._function()
                except BaseException as error:
                    self._error = error
                self._end()

    def finish(self) -> BaseException | None:
        """Withdraw the job, or wait for it if it has begun. Return its error, if it had one."""
        if self._claim.acquire(False):
            self._end()
            return None
        with self._running:
            error, self._error = self._error, None
            return error

    def _end(self) -> None:
        self._function = None  # The queue may hold the job for longer than its memory is needed.
        _POOL.forget(self)


class _Pool:
    """A pool with a thread for each unfinished job, so that none waits for another.

    Idle threads end.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._queue: SimpleQueue[Job] = SimpleQueue()
        self._unfinished: set[Job] = set()
        self._n_threads = 0

    def submit(self, job: Job) -> None:
        with self._lock:
            if len(self._unfinished) >= self._n_threads:
                threading.Thread(target=self._serve, name="marginlearn", daemon=True).start()
                self._n_threads += 1
            self._unfinished.add(job)
        self._queue.put(job)

    def forget(self, job: Job) -> None:
        self._unfinished.discard(job)

    def _serve(self) -> None:
        BLAS.hold_helper()
        while True:
            try:
                self._queue.get(timeout=_IDLE_SECONDS).run()
            except Empty:
                with self._lock:
                    if self._n_threads > len(self._unfinished):
                        self._n_threads -= 1
                        return


_POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_POOL.reset)
