"""The edit distance between strings, or between sequences of tokens."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein
from rapidfuzz.process import cdist

from marginlearn._base.arrays import Floats, as_array
from marginlearn._base.errors import InputError, quoted
from marginlearn._base.inputs import (
    as_list,
    check_finite,
    check_present,
    column_names,
    column_order,
)


def edit(A: Iterable[Any], B: Iterable[Any] | None = None) -> Floats:
    """Return the fewest insertions, deletions and substitutions that turn one item into another.

    Items are strings, or sequences of tokens such as words. The result has a row for each item of
    ``A``, and a column for each of ``B``, or without it for each of ``A``.

    >>> edit(["kitten"], ["sitting", "kitten"])
    array([[3., 0.]])
    """
    first = checked_sequences(A, "A")
    second = first if B is None else checked_sequences(B, "B", column_names(A))
    if not all(isinstance(item, str) for item in (*first, *second)):
        # RapidFuzz compares tokens by hash, which would make "a" equal to 97.
        codes: dict[Hashable, int] = {}
        first, second = (
            [[codes.setdefault(token, len(codes)) for token in item] for item in items]
            for items in (first, second)
        )
    return cdist(first, second, scorer=Levenshtein.distance).astype(np.float64)


def checked_sequences(
    given: Any, name: str, columns: list[Any] | None = None
) -> Sequence[Sequence[Any]]:
    """Return strings or tuples of tokens. A frame's tokens come in the order of A's ``columns``."""
    if isinstance(given, str):
        raise InputError(f"{quoted(given)} is a single string; give a list of strings.")
    given = as_array(given)
    if getattr(given, "ndim", 1) == 2 or column_names(given) is not None:
        table = np.asarray(given)
        check_finite(table, name, given)
        if table.shape[1] > 1 and len(columns or ()) > 1:
            table = table[:, column_order(given, name, columns, "A")]
        # One column of text holds strings, and not sequences of a single token.
        is_text = table.shape[1] == 1 and any(isinstance(cell, str) for cell in table[:, 0])
        given = table[:, 0] if is_text else table
    items = as_list(given)
    check_present(np.fromiter((0 if np.iterable(each) else each for each in items), object), name)
    for row, item in enumerate(items):
        if not isinstance(item, Iterable) or isinstance(item, Set | Mapping):
            raise InputError(
                f"Item {row} is {quoted(item)}; give a string or a sequence of tokens for each."
            )
    return [item if isinstance(item, str) else tuple(item) for item in items]
