"""The edit distance between strings, or between sequences of tokens."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, quoted


def edit(A: Iterable[Any], B: Iterable[Any] | None = None) -> Floats:
    """Return the fewest insertions, deletions and substitutions that turn one item into another.

    Items are strings, or sequences of tokens such as words. The result has a row for each item of
    ``A``, and a column for each of ``B``, or without it for each of ``A``.

    >>> edit(["kitten"], ["sitting", "kitten"])
    array([[3., 0.]])
    """
    first = checked_sequences(A)
    second = first if B is None else checked_sequences(B)
    if not all(isinstance(item, str) for item in (*first, *second)):
        # RapidFuzz compares tokens by hash, which would make "a" equal to 97.
        codes: dict[Hashable, int] = {}
        first, second = (
            [[codes.setdefault(token, len(codes)) for token in item] for item in items]
            for items in (first, second)
        )
    return cdist(first, second, scorer=Levenshtein.distance).astype(np.float64)


def checked_sequences(given: Any) -> Sequence[Sequence[Any]]:
    if isinstance(given, str):
        raise InputError(f"{quoted(given)} is a single string; give a list of strings.")
    if getattr(given, "ndim", 1) == 2:
        table = np.asarray(given)
        # One column of text holds strings, and not sequences of a single token.
        is_text = table.shape[1] == 1 and any(isinstance(cell, str) for cell in table[:, 0])
        given = table[:, 0] if is_text else table
    items = list(given)
    for row, item in enumerate(items):
        if not isinstance(item, Iterable) or isinstance(item, Set | Mapping):
            raise InputError(
                f"Item {row} is {quoted(item)}; give a string or a sequence of tokens for each."
            )
    return [item if isinstance(item, str) else tuple(item) for item in items]
