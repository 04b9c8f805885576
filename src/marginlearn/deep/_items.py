"""Vectors or images, held in an array or streamed from a torch ``Dataset``."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array
from sklearn.utils.validation import validate_data
from torch.utils.data import Dataset, IterableDataset

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError

_SAMPLE_VALUES = 2**23


@dataclass(frozen=True)
class Items:
    source: Any
    shape: tuple[int, ...]  # (features,) or (channels, height, width)

    @classmethod
    def checked(cls, estimator: Any, X: Any, reset: bool) -> Self:
        if isinstance(X, Dataset):
            if isinstance(X, IterableDataset) or not isinstance(X, Sized) or not len(X):
                raise InputError("The Dataset is empty or has no length; give one that is indexed.")
            source, shape = X, _item(X, 0).shape
        else:
            source = check_array(X, allow_nd=True, estimator=estimator, input_name="X")
            shape = source.shape[1:]
            # In place of labels, which a fit on pairs does not have.
            validate_data(
                estimator, X, X if reset else "no_validation", reset, skip_check_array=True
            )
        if len(shape) not in (1, 2, 3) or (len(shape) == 3 and shape[2] <= 4 < shape[0]):
            raise InputError(
                f"An item has the shape {shape}; give vectors, or images as (height, width) or "
                "(channels, height, width). np.moveaxis(X, -1, 1) puts the channels first."
            )
        return cls(source, (1, *shape) if len(shape) == 2 else shape)

    def __len__(self) -> int:
        return len(self.source)

    def take(self, rows: Ints) -> NDArray[Any]:
        """Vectors come as float64, and images as float32."""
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
        """Enough items, at even steps, to measure their scale."""
        count = min(len(self), 4096, max(32, _SAMPLE_VALUES // int(np.prod(self.shape))))
        return self.take(np.linspace(0, len(self) - 1, count).astype(np.intp))

    def own_labels(self) -> list[Any] | None:
        """A ``Dataset`` may give (item, label)."""
        if isinstance(self.source, np.ndarray) or not isinstance(self.source[0], tuple):
            return None
        return [np.asarray(self.source[row][-1]).item() for row in range(len(self))]


def _item(dataset: Any, row: int) -> NDArray[Any]:
    entry = dataset[row]
    return np.asarray(entry[0] if isinstance(entry, tuple) else entry)
