"""A disk cache of encoded items, keyed by content and model. Losing it costs only time."""

import hashlib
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
from marginlearn._base.files import cache_folder

_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"
_WAIT_SECONDS = 60
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX", "SQLITE_NOTADB", "SQLITE_ERROR")


@dataclass(frozen=True)
class VectorCache:
    """One model's cache, in an SQLite file that processes can share and a kill leaves whole."""

    path: Path

    @classmethod
    def of(cls, *model: str) -> "VectorCache":
        name = hashlib.sha256(repr(model).encode()).hexdigest()[:24]
        return cls(cache_folder() / f"{name}.sqlite")

    def read(self, keys: list[bytes]) -> dict[bytes, Floats]:
        """Return the cached vectors of these keys, without any that are missing or damaged."""
        query = "SELECT key, CAST(vector AS BLOB), checksum FROM vectors WHERE key = ?"
        rows = self._run(query, [(key,) for key in keys])
        return {
            key: np.frombuffer(vector, "<f4")
            for key, vector, checksum in rows
            if vector and zlib.crc32(key + vector) == checksum
        }

    def write(self, vectors: Mapping[bytes, Floats]) -> None:
        blobs = {key: vector.astype("<f4").tobytes() for key, vector in vectors.items()}
        rows = [(key, blob, zlib.crc32(key + blob)) for key, blob in blobs.items()]
        self._run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def _run(self, statement: str, arguments: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Run a statement for each tuple of arguments. If the cache is unusable, only warn."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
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
