"""The base class of the batch samplers."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import Sampler

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn._base.checks import check_some_pair, encode_classes, seeded
from marginlearn._base.errors import InputError
from marginlearn._base.inputs import check_finite, checked_labels, checked_numbers, exact_array
from marginlearn._base.settings import check_integer, check_several_classes


class LabelSampler(Sampler[list[int]]):
    """A batch sampler over labelled rows.

    A batch depends only on the generator that draws it, so training can resume.
    """

    def __init__(
        self, labels: Any, batch_size: int, n_batches: int | None, random_state: Any
    ) -> None:
        given = exact_array(labels)
        if given.ndim != 1 or not len(given):
            raise InputError(f"labels has shape {given.shape}; give one class for each row.")
        names, self._classes = encode_classes(checked_labels(labels, "labels"))
        check_several_classes(names)
        check_some_pair(self._classes)
        self._members = members_of(self._classes)
        self._n_batches = -(-len(given) // batch_size) if n_batches is None else n_batches
        check_integer("n_batches", self._n_batches, 1)
        self._random = np.random.default_rng(seeded(random_state).randint(2**31))

    def __len__(self) -> int:
        return self._n_batches

    def __iter__(self) -> Iterator[list[int]]:
        return (self._draw(self._random).tolist() for _ in range(self._n_batches))

    def _draw(self, random: np.random.Generator) -> Ints:
        raise NotImplementedError

    def _checked(self, embeddings: Any) -> Floats:
        points = checked_numbers(
            embeddings, "embeddings", finite=False, ensure_2d=False, allow_nd=True
        )
        if points.ndim != 2 or len(points) != len(self._classes):
            raise InputError(
                f"embeddings has shape {points.shape}; give a row for each of the "
                f"{len(self._classes):,} labels, in their order."
            )
        check_finite(points, "embeddings", embeddings, "lower the learning rate")
        return points


def subsample(rows: Ints, count: int, random: np.random.Generator) -> Ints:
    """Draw ``count`` rows without replacement, or return all if there are no more."""
    return rows if len(rows) <= count else random.choice(rows, count, replace=False)
