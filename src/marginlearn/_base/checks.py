"""Checks of settings and labels, made once at the public edge."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, TooLittleDataError, quoted, suggestion


def check_integer(name: str, value: Any, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be a whole number of at least {minimum}, not {value!r}.")


def check_number(name: str, value: Any, minimum: float, maximum: float = math.inf) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and minimum <= value <= maximum):
        bounds = f"of at least {minimum}" if maximum == math.inf else f"from {minimum} to {maximum}"
        raise InputError(f"{name} must be a number {bounds}, not {value!r}.")


def check_positive(name: str, value: Any, may_be_infinite: bool = False) -> None:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_number and value > 0 and (may_be_infinite or value < math.inf)):
        kind = "number" if may_be_infinite else "finite number"
        raise InputError(f"{name} must be a {kind} above 0, not {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} cannot be {quoted(value)}. {suggestion(value, choices)}")


def check_n_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(
            f"The number of jobs cannot be {n_jobs!r}. Give a number of threads, or -1 for all."
        )


def seeded(random_state: Any) -> np.random.RandomState:
    """``None`` acts as a fixed seed, so that every result repeats."""
    return check_random_state(0 if random_state is None else random_state)


def encode_classes(y: ArrayLike) -> tuple[Labels, Ints]:
    """Return the sorted classes, and each row's position among them."""
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError(
            "The labels mix text with numbers or missing values; give every row one type of label."
        ) from None
    if any(isinstance(label, float) and not label.is_integer() for label in classes.tolist()):
        raise InputError(
            "Unknown label type: continuous or missing values. "
            "Labels must name classes; bin the values, or give them as text."
        )
    return classes, codes


def check_some_pair(classes: Ints) -> None:
    if np.bincount(classes).max() == 1:
        raise TooLittleDataError(
            "Every class has a single row, so no two rows are similar; "
            "check that the labels are classes and not ids."
        )


def check_several_classes(classes: Labels) -> None:
    if len(classes) < 2:
        raise InputError(
            f"The labels hold only one class, {quoted(classes[0])}; "
            "add rows of another class, so that there is something to tell apart."
        )


def checked_rows(estimator: Any, X: Any) -> Floats:
    """For a fit without labels, which ``validate_data`` alone would refuse."""
    validate_data(estimator, X, X, skip_check_array=True)
    return check_array(X, dtype=np.float64, order="C", estimator=estimator, input_name="X")


def paired_differences(A: Floats, B: Floats) -> Floats:
    if len(A) != len(B):
        raise InputError(
            f"A has {len(A)} rows and B has {len(B)}; give one row of B for each row of A."
        )
    return A - B
