"""Checks of single values. Unlike those of rows, they do not import scikit-learn, which is slow."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, quoted, suggestion


def check_integer(name: str, value: Any, minimum: int) -> None:
    is_whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not is_whole or int(value) < minimum:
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


def check_several_classes(classes: Labels) -> None:
    if len(classes) < 2:
        raise InputError(
            f"The labels hold only one class, {quoted(classes[0])}; "
            "add rows of another class, so that there is something to tell apart."
        )
