"""Write a file whole or not at all."""

import io
import os
import secrets
import shutil
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from platformdirs import user_cache_path

from marginlearn._base.errors import InputError

FilePath: TypeAlias = str | PathLike[str]

_TEMPORARY = ".marginlearn-{}.tmp"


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
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        status = None
    if status and stat.S_ISDIR(status.st_mode):
        return "it is a folder. Name a file."
    if status and not os.access(path, os.W_OK):
        return "permission is denied. Choose another place."
    if _is_stream(path):
        return None
    # The temporary file is made beside the target of a link, and not beside the link.
    folder = path.resolve().parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        return f"there is no folder {folder}. Create it first."
    if not os.access(folder, os.W_OK | os.X_OK):
        return f"permission is denied in the folder {folder.resolve()}. Choose another place."
    # In a sticky folder such as /tmp, only root and the two owners may replace a file.
    parent = folder.stat()
    is_sticky = parent.st_mode & stat.S_ISVTX
    if status and is_sticky and os.geteuid() not in (0, status.st_uid, parent.st_uid):
        return "permission is denied to replace another user's file. Choose another name."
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
    with Path(path).open("wb") if _is_stream(Path(path)) else _replacement(path) as destination:
        raw = _WatchedFile(destination.fileno(), "wb", closefd=False)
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
def _replacement(path: FilePath) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces ``path`` once it is complete and synced."""
    target = Path(path).resolve()
    _remove_abandoned(target.parent)
    temporary = target.with_name(_TEMPORARY.format(secrets.token_hex(8)))
    try:
        with _naming(path):
            file = temporary.open("xb")
        with file:
            with suppress(OSError):  # Where nobody can lock, nobody removes it either.
                _lock(file)
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            with _naming(path):
                os.fsync(file.fileno())
                if sys.platform == "win32":
                    file.close()
                temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _remove_abandoned(folder: Path) -> None:
    """Remove the temporary files of killed writers, which nobody holds a lock on."""
    for path in folder.glob(_TEMPORARY.format("*")):
        with suppress(OSError):
            # A writer that has only just made its file may not have locked it yet.
            if (status := path.stat()).st_size or time.time() - status.st_mtime > 10:
                with path.open("r+b") as file:
                    _lock(file)
                path.unlink()


def _lock(file: BinaryIO) -> None:
    """Lock a file, or raise if it is locked. Windows needs no lock: it cannot remove open files."""
    if sys.platform != "win32":
        import fcntl

        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    """Re-raise an ``OSError`` with ``path`` as its file name."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
