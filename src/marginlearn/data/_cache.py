"""Encoded items on disk, by content and model. Losing it costs time and nothing else."""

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
from platformdirs import user_cache_path

from marginlearn._base.arrays import Floats

_TABLE = "CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB, checksum INTEGER)"
_WAIT_SECONDS = 60
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_CORRUPT_INDEX", "SQLITE_NOTADB", "SQLITE_ERROR")


@dataclass(frozen=True)
class VectorCache:
    """One SQLite file, so that several processes can share it and a kill leaves it whole."""

    path: Path

    @classmethod
    def of(cls, *model: str) -> "VectorCache":
        folder = os.environ.get("MARGINLEARN_CACHE") or user_cache_path("marginlearn")
        return cls(Path(folder, hashlib.sha256(repr(model).encode()).hexdigest()[:24] + ".sqlite"))

    def read(self, keys: list[bytes]) -> dict[bytes, Floats]:
        """Those that are there and whole."""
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
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                database.execute(_TABLE)
                database.execute("BEGIN")
                return [row for each in arguments for row in database.execute(statement, each)]
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorname", "") in _DAMAGE:
                with suppress(OSError):
                    self.path.unlink()
                outcome = "so it starts again empty"
            else:
                outcome = "so items are encoded each time; set MARGINLEARN_CACHE to another folder"
            warnings.warn(f"The cache {self.path} is unusable ({error}), {outcome}.", stacklevel=2)
            return []
