"""Join a row's texts into one document, and encode that as the mean of its passages."""

from collections.abc import Callable, Iterable

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.retrieval._passages import passages_of


def as_document(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, (text.strip() for text in texts)))


def all_passages(documents: list[str]) -> list[str]:
    return [passage for document in documents for passage in passages_of(document)]


def mean_of_passages(encode: Callable[[list[str]], Floats], documents: list[str]) -> Floats:
    """Return a unit vector for each document, given an encoder of unit vectors."""
    lists = [*map(passages_of, documents)]
    vectors = encode([passage for each in lists for passage in each])
    if len(vectors) == len(lists):
        return vectors
    sizes = np.array([*map(len, lists)])
    sums = np.add.reduceat(vectors, sizes.cumsum() - sizes)
    sums[sizes > 1] /= np.linalg.norm(sums[sizes > 1], axis=1, keepdims=True)
    return sums
