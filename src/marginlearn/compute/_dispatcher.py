"""Numba's dispatcher for a kernel, with a cache on disk and a notice while it compiles."""

import hashlib
import linecache
import pickle
import re
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import event, serialize
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import CPUDispatcher

from marginlearn._base.errors import InputError
from marginlearn._base.files import atomic_write, cache_folder
from marginlearn.compute._progress import temporary_task

_IMPORT = re.compile(r"^from (marginlearn[\w.]*) import (\w*)", re.MULTILINE)


class Dispatcher(CPUDispatcher):
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = {"nopython": True, "no_cfunc_wrapper": True, **options}
        super().__init__(function, targetoptions={"nogil": True, **options})
        self._cache = _DiskCache(function)
        # Unpacking Python's arguments can take longer to compile than the kernel does. A private
        # kernel has either kernels or Python for callers, so kernels get a twin without that part.
        if function.__name__.startswith("_"):
            twin = CPUDispatcher(function, targetoptions={"no_cpython_wrapper": True, **options})
        else:
            twin = self
        self._for_kernels = twin

    @property
    def _numba_type_(self) -> Any:
        return numba.types.Dispatcher(self._for_kernels)

    def compile(self, signature: Any) -> Any:
        with _ctrl_c_put_off():
            return super().compile(signature)


@contextmanager
def _ctrl_c_put_off() -> Iterator[None]:
    """Defer Ctrl-C until the block ends.

    Interrupted, Numba may keep one of its locks, for which other threads then wait for ever.
    """
    usual, pressed = signal.getsignal(signal.SIGINT), []
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if pressed:
            usual(*pressed[0])


class _DiskCache(NullCache):
    """A cache of compiled kernels: a file for each signature, sealed with a digest.

    Whatever befalls it costs only time.

    Numba's own cache fails where no folder is writable and when the disk is full, runs damaged
    machine code, and misses a change in a file that a kernel calls into.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._name = f"{function.__module__}.{function.__qualname__}"
        self._file = Path(function.__code__.co_filename)
        self._origin = _digest_of_sources(function.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        for path in self._paths(signature, context.codegen()):
            with suppress(OSError):
                seal, _, payload = path.read_bytes().partition(b"\n")
                if seal == self._seal(path, payload):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:
            raise TypeError(f"{self._name} holds an address that only this process can use.")
        payload = serialize.dumps(result._reduce())
        for path in self._paths(signature, result.codegen):
            with suppress(OSError, InputError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path) as file:
                    file.write(self._seal(path, payload) + b"\n" + payload)
                return
        warnings.warn(
            "Compiled code cannot be kept on disk, so each run compiles it again; "
            "set NUMBA_CACHE_DIR to a writable folder with free space.",
            stacklevel=1,
        )

    def _paths(self, signature: Any, codegen: Any) -> list[Path]:
        """List the files in which a signature's code may be cached.

        A folder that is no longer writable is still read, as in an image built by root.
        """
        target = (str(signature), codegen.magic_tuple(), sys.implementation.cache_tag)
        name = f"{self._name}-{hashlib.sha256(repr(target).encode()).hexdigest()[:16]}.kernel"
        if numba.config.CACHE_DIR:
            return [Path(numba.config.CACHE_DIR, name)]
        return [self._file.with_name("__pycache__") / name, cache_folder() / "kernels" / name]

    def _seal(self, path: Path, payload: bytes) -> bytes:
        return hashlib.sha256(self._origin + path.name.encode() + payload).hexdigest().encode()


@cache
def _digest_of_sources(module: str) -> bytes:
    """Hash Numba's version, the module, and all of ours that it imports, directly or not."""
    names, digest = [module, __name__], hashlib.sha256(numba.__version__.encode())
    for name in names:
        namespace = vars(sys.modules[name])
        source = "".join(linecache.getlines(namespace["__file__"], namespace))
        digest.update(source.encode())
        # What is imported from a package may be a module itself.
        found = {each for a, b in _IMPORT.findall(source) for each in (a, f"{a}.{b}")}
        names += sorted(found.intersection(sys.modules).difference(names))
    return digest.digest()


class _Notice(event.Listener):
    """A listener that shows a notice while a kernel compiles.

    Numba's lock lets one thread compile at a time, so the outermost kernel stands for all.
    """

    def __init__(self) -> None:
        self._outermost: Any = None
        self._showing = ExitStack()

    def on_start(self, started: Any) -> None:
        if self._outermost is None and isinstance(started.data["dispatcher"], Dispatcher):
            self._outermost = started.data
            self._showing.enter_context(temporary_task("Compiling", "once, for this machine"))

    def on_end(self, ended: Any) -> None:
        if ended.data is self._outermost:
            self._outermost = None
            self._showing.close()


event.register("numba:compile", _Notice())
