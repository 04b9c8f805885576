"""Vectors or images, held in an array or streamed from a torch ``Dataset``."""

import hashlib
from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset, TensorDataset

from marginlearn._base.arrays import Ints, as_array
from marginlearn._base.checks import validated
from marginlearn._base.errors import InputError
from marginlearn.compute._threads import row_blocks

_SAMPLE_VALUES = 2**23
_HASHED_VALUES = 2**20  # at a time


@dataclass(frozen=True)
class Items:
    """The inputs of a network: an array or a ``Dataset``, and the shape of one item."""

    source: Any
    shape: tuple[int, ...]  # (features,) or (channels, height, width)

    @classmethod
    def checked(cls, estimator: Any, X: Any, reset: bool, name: str = "X") -> Self:
        """Validate ``X``. With ``reset``, record its features on the estimator."""
        if isinstance(X, Dataset):
            if isinstance(X, IterableDataset) or not isinstance(X, Sized) or not len(X):
                raise InputError("The Dataset is empty or has no length; give one that is indexed.")
            source, shape = X, _item(X, 0).shape
        else:
            source = validated(estimator, X, reset, name, dtype="numeric", allow_nd=True)
            shape = source.shape[1:]
        if len(shape) not in (1, 2, 3) or (len(shape) == 3 and shape[2] <= 4 < shape[0]):
            raise InputError(
                f"An item has the shape {shape}; give vectors, or images as (height, width) or "
                "(channels, height, width). np.moveaxis(X, -1, 1) puts the channels first."
            )
        return cls(source, (1, *shape) if len(shape) == 2 else shape)

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: Ints) -> NDArray[Any]:
        """Return the given rows: vectors in float64, and images in float32."""
        dtype = np.float64 if len(self.shape) == 1 else np.float32
        if isinstance(self.source, np.ndarray):
            return np.asarray(self.source[rows], dtype).reshape(len(rows), *self.shape)
        batch = np.empty((len(rows), *self.shape), dtype)
        for slot, row in enumerate(rows.tolist()):
            item = _item(self.source, row)
            if self.shape not in (item.shape, (1, *item.shape)):
                raise InputError(
                    f"Item {row} has the shape {item.shape}, and item 0 has {self.shape}; "
                    "bring all items to one size."
                )
            if not np.isfinite(item).all():
                raise InputError(f"Item {row} holds NaN or infinity; mend or drop it.")
            batch[slot] = item
        return batch

    def sample(self) -> NDArray[Any]:
        """Return evenly spaced items, enough to estimate their mean and scale."""
        count = min(len(self), 4096, max(32, _SAMPLE_VALUES // int(np.prod(self.shape))))
        return self.take(np.linspace(0, len(self) - 1, count).astype(np.intp))

    def digest(self) -> str | None:
        """Hash every item, or return None for a ``Dataset`` that may vary from read to read."""
        if not _is_deterministic(self.source):
            return None
        digest, rows = hashlib.sha256(repr(self.shape).encode()), np.arange(len(self))
        for block in row_blocks(len(rows), 1 + _HASHED_VALUES // int(np.prod(self.shape))):
            digest.update(self.take(rows[block]).tobytes())
        return digest.hexdigest()

    def dataset_labels(self) -> list[Any] | None:
        """Return the labels of a ``Dataset`` of (item, label), or None if it has none."""
        if isinstance(self.source, np.ndarray) or not isinstance(self.source[0], tuple):
            return None
        return [np.asarray(as_array(self.source[row][-1])).item() for row in range(len(self))]


def _is_deterministic(source: Any) -> bool:
    """Tell whether every read of an item is sure to give the same values.

    Any other ``Dataset``, even a subclass of these, may augment its items at random. Two equal
    reads would not prove that it does not.
    """
    if type(source) is Subset:
        return _is_deterministic(source.dataset)
    if type(source) is ConcatDataset:
        return all(map(_is_deterministic, source.datasets))
    return isinstance(source, np.ndarray) or type(source) is TensorDataset


def _item(dataset: Any, row: int) -> NDArray[Any]:
    entry = dataset[row]
    return np.asarray(as_array(entry[0] if isinstance(entry, tuple) else entry))
