"""A disk cache of encoded items, keyed by content and model. Losing it costs only time."""

import hashlib
import os
import sqlite3
import warnings
import zlib
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, quoted
from marginlearn._base.files import cache_folder

_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"
_EVICT = """DELETE FROM vectors WHERE rowid IN (
    SELECT rowid FROM vectors ORDER BY rowid
    LIMIT (SELECT 1 + CAST(COUNT(*) * ? AS INTEGER) FROM vectors))"""
_NAME_LETTERS = 24
_DEFAULT_MEGABYTES = 2000
_WAIT_SECONDS = 60
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX", "SQLITE_NOTADB", "SQLITE_ERROR")


@dataclass(frozen=True)
class VectorCache:
    """One model's cache, in an SQLite file that processes can share and a kill leaves whole."""

    path: Path

    @classmethod
    def of(cls, *model: object) -> "VectorCache":
        """Find the cache for these values, which must name all that shapes a vector."""
        name = hashlib.sha256(repr(model).encode()).hexdigest()[:_NAME_LETTERS]
        return cls(cache_folder() / f"{name}.sqlite")

    def read(self, keys: list[bytes]) -> dict[bytes, Floats]:
        """Return the cached vectors of these keys, without any that are missing or damaged."""
        if not keys or not _size_limit():
            return {}
        with suppress(OSError):
            os.utime(self.path)  # Eviction goes by the time of last use.
        query = "SELECT key, CAST(vector AS BLOB), checksum FROM vectors WHERE key = ?"
        rows = self._run(query, [(key,) for key in keys])
        return {
            key: np.frombuffer(vector, "<f4")
            for key, vector, checksum in rows
            if vector and zlib.crc32(key + vector) == checksum
        }

    def write(self, vectors: Mapping[bytes, Floats]) -> None:
        if not (limit := _size_limit()):
            return
        blobs = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        rows = [(key, blob, zlib.crc32(key + blob)) for key, blob in blobs.items()]
        self._run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)
        with suppress(OSError):  # Another process may be evicting too.
            self._evict(limit)

    def _evict(self, limit: float) -> None:
        """Delete the caches of other models, least recently used first, then the oldest entries."""
        files = {
            path: path.stat()
            for path in self.path.parent.glob("[0-9a-f]" * _NAME_LETTERS + ".sqlite")
        }
        size = sum(status.st_size for status in files.values())
        for path in sorted(files.keys() - {self.path}, key=lambda path: files[path].st_mtime):
            if size > limit:
                path.unlink()
                size -= files[path].st_size
        # Going a little below the limit spares the next writes this work.
        while size > limit:
            self._run(_EVICT, [(1 - 0.9 * limit / size,)])
            before, size = size, self.path.stat().st_size
            if size >= before:
                break

    def _run(self, statement: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run a statement for each tuple of arguments. If the cache is unusable, only warn."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                # Waiting for the disk takes longer than encoding a text, and only guards against
                # a power cut, whose damage is found like any other.
                database.execute("PRAGMA synchronous = OFF")
                if not database.execute("PRAGMA page_count").fetchone()[0]:
                    database.execute("PRAGMA auto_vacuum = FULL")  # so that deleting shrinks it
                database.execute(_TABLE)
                database.execute("BEGIN")
                return [row for each in arguments for row in database.execute(statement, each)]
        # SQLite's complaint may quote damaged bytes, which Python then fails to decode.
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            if isinstance(error, UnicodeError) or getattr(error, "sqlite_errorname", "") in _DAMAGE:
                with suppress(OSError):
                    self.path.unlink()
                outcome = "so it starts again empty"
            else:
                outcome = (
                    "so new items are encoded each time; "
                    "free some space, or set MARGINLEARN_CACHE to another folder"
                )
            warnings.warn(f"The cache {self.path} is unusable ({error}), {outcome}.", stacklevel=2)
            return []


def _size_limit() -> float:
    """Return how many bytes all models' caches may take together. With 0, nothing is cached."""
    given = os.environ.get("MARGINLEARN_CACHE_MB") or _DEFAULT_MEGABYTES
    with suppress(ValueError):
        if (megabytes := float(given)) >= 0:
            return 1e6 * megabytes
    raise InputError(
        f"MARGINLEARN_CACHE_MB is {quoted(given)}; set it to a number of megabytes, or to 0 for "
        "no cache."
    )
