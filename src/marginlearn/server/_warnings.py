"""Give each warning to the request that caused it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from marginlearn.server._replies import log

_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


@contextmanager
def recorded() -> Iterator[list[str]]:
    """Collect this thread's warnings for users. Any others go to the log, once."""
    # Not ``catch_warnings``, which is for one thread. Both settings are made each time, since two
    # threads that use it inside a library may restore each other's.
    warnings.simplefilter("always", UserWarning)
    warnings.showwarning = _show
    token = _heard.set(heard := list[str]())
    try:
        yield heard
    finally:
        _heard.reset(token)


def _show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
    if (heard := _heard.get()) is None or not issubclass(category, UserWarning):
        _log_once(str(message))
    elif str(message) not in heard:
        heard.append(str(message))


@lru_cache(maxsize=256)
def _log_once(message: str) -> None:
    log.warning("Warning: %s", message)
