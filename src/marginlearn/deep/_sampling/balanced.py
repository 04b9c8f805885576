"""Batches of a few rows from each of several classes."""

from bisect import bisect_left
from typing import Any

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError
from marginlearn._base.settings import check_integer
from marginlearn.deep._sampling.base import LabelSampler, subsample


class ClassBalancedSampler(LabelSampler):
    """A ``batch_sampler`` that takes ``per_class`` rows from each of some equally likely classes.

    No row is repeated within a batch. So a class with fewer rows gives all it has, and further
    classes fill the batch. Where all classes together would not, ``per_class`` is raised until
    they do. Every batch has two classes of two rows or more, if the data has.

    Parameters
    ----------
    labels : array of shape (n_rows,)
        Each row's class, as a number or text.
    batch_size : int, default=256
        Lowered to the number of rows, if that is less.
    per_class : int, default=8
        Rows of each class in a batch.
    n_batches : int, optional
        The length of an epoch. By default, it holds about as many rows as the data.
    random_state : int or RandomState, optional
        ``None`` acts as a fixed seed. Each epoch goes on from the last.

    Examples
    --------
    >>> labels = np.repeat(["ant", "bee", "cat"], 4)
    >>> [len(set(labels[batch])) for batch in ClassBalancedSampler(labels, 4, per_class=2)]
    [2, 2, 2]
    """

    def __init__(
        self,
        labels: Any,
        batch_size: int = 256,
        per_class: int = 8,
        *,
        n_batches: int | None = None,
        random_state: Any = None,
    ) -> None:
        check_integer("batch_size", batch_size, 4)
        check_integer("per_class", per_class, 2)
        if batch_size < 2 * per_class:
            raise InputError(
                f"A batch of {batch_size} cannot hold two classes of {per_class} rows; "
                "raise batch_size, or lower per_class."
            )
        super().__init__(labels, batch_size, n_batches, random_state)
        sizes = np.bincount(self._classes)
        self.batch_size = min(batch_size, len(self._classes))
        self.per_class = bisect_left(
            range(batch_size), self.batch_size, per_class, key=lambda n: np.minimum(sizes, n).sum()
        )
        self._shares, self._paired = np.minimum(sizes, self.per_class), np.flatnonzero(sizes > 1)

    def _draw(self, random: np.random.Generator) -> Ints:
        first, n_classes = subsample(self._paired, 2, random), len(self._members)
        others = random.choice(n_classes, min(n_classes, self.batch_size), replace=False)
        classes = np.concatenate([first, others[~np.isin(others, first)]])
        counts = np.diff(np.minimum(self._shares[classes].cumsum(), self.batch_size), prepend=0)
        return np.concatenate(
            [
                subsample(self._members[code], count, random)
                for code, count in zip(classes[counts > 0], counts[counts > 0], strict=True)
            ]
        )
