"""Write a file whole or not at all."""

import io
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from platformdirs import user_cache_path

from marginlearn._base.errors import InputError

FilePath: TypeAlias = str | PathLike[str]

_TEMPORARY = ".marginlearn-{}.tmp"
_ABANDONED_AFTER = 24 * 3600  # seconds without a write


def check_writable(path: FilePath) -> None:
    """Raise unless `atomic_write` may write to ``path``. Call it early, before long work."""
    try:
        obstacle = _obstacle(Path(path))
    except OSError as error:  # such as a folder that may not be entered, or a loop of links
        obstacle = f"{error.strerror}. Choose another place."
    if obstacle:
        raise InputError(f"Cannot write {path}: {obstacle}")


def _obstacle(path: Path) -> str | None:
    """Return why ``path`` cannot be written and the remedy, or None if it can."""
    with suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # ``exists`` would hide a loop of links.
        if path.is_dir():
            return "it is a folder. Name a file."
        if not os.access(path, os.W_OK):
            return "permission is denied. Choose another place."
    if _is_stream(path):
        return None
    # The temporary file is made beside the target of a link, and not beside the link.
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        return f"there is no folder {folder}. Create it first."
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"permission is denied in the folder {folder.resolve()}. Choose another place."
    return None


def _is_stream(path: Path) -> bool:
    """Tell whether ``path`` is a pipe or a device, which is written in place and never replaced."""
    return path.exists() and not path.is_file()


def cache_folder() -> Path:
    """Return the folder for caches. For a user without a home, every write to it fails."""
    if chosen := os.environ.get("MARGINLEARN_CACHE"):
        return Path(chosen)
    with suppress(RuntimeError):
        if (folder := user_cache_path("marginlearn")).is_absolute():
            return folder
    return Path(os.devnull)


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Open a temporary file beside ``path``, and rename it over ``path`` if all goes well.

    If writing fails, the ``OSError`` names ``path``.
    """
    check_writable(path)
    with nullcontext(path) if _is_stream(Path(path)) else _replacement(path) as destination:
        raw = _WatchedFile(destination, "wb")
        try:
            with io.BufferedWriter(raw) as file:
                yield file
        finally:
            if raw.failure is not None:
                with _naming(path):
                    raise raw.failure


class _WatchedFile(io.FileIO):
    """A file that records why a write failed, since NumPy and torch drop the system's error."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self.failure = error
            raise

    def fileno(self) -> int:
        raise io.UnsupportedOperation("every byte goes through write")


@contextmanager
def _replacement(path: FilePath) -> Iterator[Path]:
    """Make a temporary file that replaces ``path`` once it is complete and synced."""
    target = Path(path).resolve()
    for other in target.parent.glob(_TEMPORARY.format("*")):  # A killed writer leaves its file.
        with suppress(OSError):
            if time.time() - other.stat().st_mtime > _ABANDONED_AFTER:
                other.unlink()
    # Not ``tempfile``, whose files only their owner may read, whatever the umask.
    temporary = target.with_name(_TEMPORARY.format(secrets.token_hex(8)))
    try:
        with _naming(path):
            temporary.touch(exist_ok=False)
            if target.exists():
                shutil.copymode(target, temporary)
        yield temporary
        with _naming(path):
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    """Re-raise an ``OSError`` with ``path`` as its file name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
