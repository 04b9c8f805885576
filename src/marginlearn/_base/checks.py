"""Checks of settings and labels, made once at the public edge."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import validate_data

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, TooLittleDataError, quoted, suggestion

_PLAIN_NUMBERS = "?bBhHiIlLqQefd"  # NumPy's codes for booleans, integers and floats up to float64.
_FEW_VALUES = 2**20  # Past this, the mask of finite values costs more than ``validate_data`` does.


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


def checked_queries(
    estimator: Any, X: Any, *, accept_sparse: bool = False, finite: bool = True
) -> Any:
    """Check rows against a fitted estimator, and return them in float64, in C order or as CSR.

    ``validate_data`` takes longer than a prediction for one row, so plain finite numbers of the
    right width skip it. It sees everything else, and so raises every error and warning.
    Without ``finite``, a caller that reads every value anyway must look for NaN and infinity.
    """
    X, is_plain = _as_float64(X, accept_sparse)
    if (
        is_plain
        and (not finite or _is_known_finite(X))
        and X.shape[1] == getattr(estimator, "n_features_in_", None)
        and not hasattr(estimator, "feature_names_in_")
    ):
        return X
    sparse = "csr" if accept_sparse else False
    return validate_data(
        estimator, X, reset=False, dtype=np.float64, order="C", accept_sparse=sparse
    )


def checked_training_rows(estimator: Any, X: Any, *, accept_sparse: bool = False) -> Any:
    """The same for a fit, which sets ``n_features_in_`` and the names of the columns."""
    X, is_plain = _as_float64(X, accept_sparse)
    if is_plain and _is_known_finite(X):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        return X
    sparse = "csr" if accept_sparse else False
    return validate_data(estimator, X, dtype=np.float64, order="C", accept_sparse=sparse)


def checked_targets(estimator: Any, y: Any) -> Labels:
    """Labels or numbers, in one dimension. Check them before the rows, whose names this forgets."""
    if type(y) is np.ndarray and y.ndim == 1:
        if y.dtype.kind in "biuU" or (y.dtype.kind == "f" and np.isfinite(y).all()):
            return y
    return validate_data(estimator, y=y)


def _as_float64(X: Any, accept_sparse: bool) -> tuple[Any, bool]:
    """Convert a plain table of numbers, and say whether it is one."""
    is_dense = type(X) is np.ndarray
    is_plain = is_dense or (accept_sparse and type(X) in (csr_array, csr_matrix))
    if not (is_plain and len(X.shape) == 2 and min(X.shape) and X.dtype.char in _PLAIN_NUMBERS):
        return X, False
    if is_dense:
        return np.ascontiguousarray(X, dtype=np.float64), True
    return X if X.dtype == np.float64 else X.astype(np.float64), True


def _is_known_finite(X: Any) -> bool:
    values = X if type(X) is np.ndarray else X.data
    return values.size <= _FEW_VALUES and np.count_nonzero(np.isfinite(values)) == values.size


def paired_differences(A: Floats, B: Floats) -> Floats:
    if len(A) != len(B):
        raise InputError(
            f"A has {len(A)} rows and B has {len(B)}; give one row of B for each row of A."
        )
    return A - B
