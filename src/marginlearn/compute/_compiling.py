"""Compile kernels with Numba on their first call.

Importing Numba and loading a first kernel take half a second, and so wait for that call too.
"""

import threading
from collections.abc import Callable
from functools import partial, update_wrapper
from importlib import import_module
from typing import Any

from marginlearn.compute._threads import in_small_job

_preparations: list[Callable[[], None]] = []
_lock = threading.RLock()


class Deferred:
    """Stands for something of Numba's, which is made when it is first used."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._make = make
        self._made: Any = None

    @property
    def is_spared(self) -> bool:
        """Whether a small job should do without this kernel, which is not loaded yet."""
        return self._made is None and in_small_job()

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return (self._made or self._target())(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # Whoever inspects a module should not load Numba by it.
            raise AttributeError(name)
        return getattr(self._target(), name)

    def __reduce__(self) -> str:
        """Pickle it by name, so that another process finds the kernel and its cache too."""
        return vars(self)["__qualname__"]

    def _target(self) -> Any:
        if self._made is None:
            with _lock:
                self._made = self._made or self._make()
        return self._made


class _Intrinsic(Deferred):
    @property
    def _numba_type_(self) -> Any:
        made, context = self._target(), _registry.cpu_target.typing_context
        context.refresh()
        return context.resolve_value_type(made)


def deferred_module(name: str) -> Any:
    return Deferred(partial(import_module, name))


_numba, _extending, _registry = (
    deferred_module(name) for name in ["numba", "numba.extending", "numba.core.registry"]
)


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile a function as Numba's ``njit`` does, free of the GIL and cached on disk."""
    if function is None:
        return partial(compiled, **options)

    def make() -> Any:
        from marginlearn.compute._dispatcher import Dispatcher

        while _preparations:
            _preparations.pop(0)()
        return function if _numba.config.DISABLE_JIT else Dispatcher(function, options)

    return update_wrapper(Deferred(make), function)


def intrinsic(definition: Callable[..., Any]) -> Any:
    """Define an operation in LLVM IR, as Numba's ``intrinsic`` does."""
    return update_wrapper(_Intrinsic(lambda: _extending.intrinsic(definition)), definition)


def before_compiling(prepare: Callable[[], None]) -> Callable[[], None]:
    """Have a function run once, before any further kernel is compiled or loaded."""
    _preparations.append(prepare)
    return prepare
