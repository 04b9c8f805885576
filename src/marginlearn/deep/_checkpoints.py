"""Checkpoints: a training run's state on disk, tied to its data and settings."""

import hashlib
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from marginlearn._base.errors import InputError
from marginlearn._base.files import FilePath, atomic_write, check_writable


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint's path, and the hashes that identify its run."""

    path: FilePath
    run: str  # a `fingerprint` of the settings, the supervision and a sample of the items
    items: str | None = None  # a hash of all items, if their values are fixed

    def read(self) -> dict[str, Any] | None:
        """Return the saved state, or None if there is no file. Refuse that of another run."""
        check_writable(self.path)
        if not Path(self.path).exists():
            return None
        try:
            with zipfile.ZipFile(self.path) as archive:  # torch writes checksums, and reads none.
                if entry := archive.testzip():
                    raise zipfile.BadZipFile(entry)
            # With ``weights_only``, torch builds tensors and plain values, and runs no code.
            stored = torch.load(Path(self.path), map_location="cpu", weights_only=True)
            run, state = stored["run"], stored["state"]
        except Exception as error:  # Damage can surface as nearly any error.
            raise InputError(
                f"{self.path} is damaged or is not a checkpoint; delete it, or name another file."
            ) from error
        # Older checkpoints have no hash of all items.
        if run != self.run or stored.get("items", self.items) != self.items:
            raise InputError(
                f"{self.path} is the checkpoint of a fit with other data or settings; "
                "delete it, or name another file."
            )
        return state

    def write(self, state: dict[str, Any]) -> None:
        with atomic_write(self.path) as file:
            torch.save({"run": self.run, "items": self.items, "state": state}, file)


def fingerprint(settings: dict[str, Any], arrays: list[Any]) -> str:
    """Hash settings and arrays. Existing checkpoints depend on the exact result."""
    described = {name: _stable_description(value) for name, value in settings.items()}
    digest = hashlib.sha256(repr(described).encode())
    for array in arrays:
        digest.update(np.asarray(array).tobytes())
    return digest.hexdigest()


def _stable_description(value: Any) -> Any:
    """Describe a setting in a way that is the same in every process, without any address."""
    if isinstance(value, torch.nn.Module):
        own = {k: v for k, v in vars(value).items() if isinstance(v, float | str) or type(v) is int}
        return repr(value), own
    return getattr(value, "__qualname__", type(value).__name__) if callable(value) else value
