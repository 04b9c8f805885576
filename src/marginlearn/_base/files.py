"""Write a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import BinaryIO, TypeAlias

from marginlearn._base.errors import InputError

FilePath: TypeAlias = str | PathLike[str]


def check_writable(path: FilePath) -> None:
    """Refuse a destination that cannot work, before the work that would fill it."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise InputError(
            f"Cannot write {path}: there is no folder {target.parent}. Create it first."
        )
    if not os.access(target if target.exists() else target.parent, os.W_OK):
        raise InputError(f"Cannot write {path}: permission is denied. Choose another place.")


@contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Open a temporary file beside ``path``, and rename it over ``path`` if all goes well."""
    check_writable(path)
    if Path(path).exists() and not Path(path).is_file():
        # A pipe or a device such as /dev/null holds nothing to lose, and must not be replaced.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
