"""Keep two edits of one model file from dropping each other's work."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock

from marginlearn._base.errors import InputError
from marginlearn._base.files import FilePath, check_writable


@contextmanager
def locked(path: FilePath) -> Iterator[None]:
    """Wait for other edits. The system lets go of the lock if its holder is killed."""
    target = Path(path).resolve(strict=True)
    check_writable(path)
    with FileLock(target.with_name(f".{target.name[:100]}.lock"), is_singleton=True):
        yield


@dataclass(frozen=True)
class Origin:
    """A file as it was when a model was read from it or written to it."""

    path: Path
    stamp: tuple[int, ...]

    @classmethod
    def of(cls, path: FilePath) -> Self:
        status = Path(path).stat()
        return cls(Path(path).resolve(), (status.st_ino, status.st_size, status.st_mtime_ns))

    def is_at(self, path: FilePath) -> bool:
        return self.path == Path(path).resolve() and self.path.is_file()

    def check_unchanged(self) -> None:
        if self != self.of(self.path):
            raise InputError(
                f"{self.path} has changed since this model was loaded, and saving would drop that "
                "change; load it again and repeat the edit, or save under another name."
            )
