"""Check the caller's pairs and triplets, once for every learner."""

import numpy as np
from numpy.typing import ArrayLike

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import InputError, listed
from marginlearn._base.inputs import check_present, checked_numbers, exact_array


def check_pairs(pairs: ArrayLike, similar: ArrayLike, n_rows: int) -> tuple[Ints, Bools]:
    rows = _checked_rows("pair", pairs, 2, n_rows)
    return rows, check_similar(similar, len(rows))


def check_graded_pairs(pairs: ArrayLike, grades: ArrayLike, n_rows: int) -> tuple[Ints, Floats]:
    rows, values = (_checked_rows("pair", pairs, 2, n_rows), checked_values(grades, "similar"))
    if values.shape != (len(rows),) or values.dtype.kind not in "biuf":
        raise InputError(
            f"similar must hold True, False or a number for each of {len(rows)} pairs."
        )
    return rows, values.astype(np.float64)


def check_similar(similar: ArrayLike, n_pairs: int) -> Bools:
    """Check the labels of pairs, and return them as booleans.

    ``similar`` holds booleans, or 1 for similar with either 0 or -1 for dissimilar.
    """
    if (flags := checked_values(similar, "similar")).shape != (n_pairs,):
        raise InputError(
            f"similar has shape {flags.shape}; give True or False for each of {n_pairs} pairs."
        )
    values = set(flags.tolist())
    if not (values <= {0, 1} or values <= {-1, 1}):
        raise InputError(
            f"similar holds {listed(sorted(values, key=str))}; give True or False for each pair."
        )
    return flags == 1


def check_triplets(triplets: ArrayLike, n_rows: int) -> Ints:
    return _checked_rows("triplet", triplets, 3, n_rows)


def check_quadruplets(quadruplets: ArrayLike, n_rows: int) -> Ints:
    return _checked_rows("quadruplet", quadruplets, 4, n_rows)


def checked_values(given: ArrayLike, name: str) -> Labels:
    """Return booleans or numbers in the type that they were given in."""
    values = exact_array(given)
    if values.dtype == object and values.ndim and values.size:
        checked_numbers(given, name, ensure_2d=False)  # It names the row of a text.
    check_present(values, name, given)
    return values


def _checked_rows(noun: str, given: ArrayLike, width: int, n_rows: int) -> Ints:
    rows = checked_values(given, f"{noun}s")
    if not rows.size:
        raise InputError(f"There are no {noun}s; give at least one.")
    if rows.shape[1:] != (width,) or rows.dtype.kind not in "iu":
        raise InputError(
            f"{noun}s holds {rows.dtype} of shape {rows.shape}; "
            f"give whole row numbers of X, {width} for each {noun}."
        )
    if len(outside := np.argwhere((rows < 0) | (rows >= n_rows))):
        number, slot = outside[0]
        raise InputError(
            f"{noun.capitalize()} {number} names row {rows[number, slot]}; "
            f"number the rows of X from 0 to {n_rows - 1}."
        )
    return rows.astype(np.intp)
