"""Checks of an estimator's rows and labels, made once at the public edge."""

import warnings
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, csr_matrix
from sklearn.utils import check_consistent_length, check_random_state
from sklearn.utils.validation import validate_data

from marginlearn._base.arrays import Floats, Ints, Labels, detached
from marginlearn._base.errors import InputError, TooLittleDataError, listed
from marginlearn._base.inputs import checked_labels, checked_numbers, column_names, composed

_PLAIN_NUMBERS = "?bBhHiIlLqQefd"  # NumPy's codes for booleans, integers and floats up to float64.
_FEW_VALUES = 2**20  # Past this, the mask of finite values costs more than `validated` does.


def seeded(random_state: Any) -> np.random.RandomState:
    """Return a random generator. ``None`` acts as a fixed seed, so that every result repeats."""
    return check_random_state(0 if random_state is None else random_state)


def encode_classes(y: ArrayLike) -> tuple[Labels, Ints]:
    """Return the sorted classes, and each row's position among them."""
    try:
        classes, codes = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError(
            "The labels mix text with numbers or missing values; give every row one type of label."
        ) from None
    names = classes.tolist()
    if any(isinstance(label, float) and not label.is_integer() for label in names):
        raise InputError(
            "Unknown label type: continuous or missing values. "
            "Labels must name classes; bin the values, or give them as text."
        )
    if classes.dtype.kind in "OU" and len(set(forms := [*map(composed, names)])) < len(names):
        twice = [form for form, count in Counter(forms).items() if count > 1]
        warnings.warn(
            f"The labels {listed(twice)} are written in several Unicode forms, which count as "
            'different classes; pass them through unicodedata.normalize("NFC", label).',
            stacklevel=3,
        )
    return classes, codes


def check_some_pair(classes: Ints) -> None:
    if np.bincount(classes).max() == 1:
        raise TooLittleDataError(
            "Every class has a single row, so no two rows are similar; "
            "check that the labels are classes and not ids."
        )


def checked_queries(
    estimator: Any, X: Any, name: str = "X", *, accept_sparse: bool = False, finite: bool = True
) -> Any:
    """Check rows against a fitted estimator, and return them in float64, in C order or as CSR.

    `validated` takes longer than a prediction for one row, so plain rows skip it. It sees
    everything else, and so raises every error and warning. Without ``finite``, the caller reads
    every value anyway, and must look for NaN and infinity itself.
    """
    values, names = _values_and_names(X)
    known = getattr(estimator, "feature_names_in_", None)
    if names == (None if known is None else known.tolist()):
        width = getattr(estimator, "n_features_in_", None)
        if (rows := plain_rows(values, width, accept_sparse, finite)) is not None:
            return rows
    return validated(estimator, X, False, name, order="C", accept_sparse=accept_sparse and "csr")


def checked_training_rows(
    estimator: Any, X: Any, *, accept_sparse: bool = False, finite: bool = True
) -> Any:
    """Check rows as `checked_queries` does, and record the number and names of the features."""
    values, names = _values_and_names(X)
    shape: Any = getattr(values, "shape", ())
    finite |= names is not None  # Only here can an error name a frame's row and column.
    if (
        rows := plain_rows(values, shape[-1] if shape else None, accept_sparse, finite)
    ) is not None:
        estimator.n_features_in_ = shape[1]
        vars(estimator).pop("feature_names_in_", None)
        vars(estimator).pop("_column_numbers", None)
        if names is not None:
            estimator.feature_names_in_ = np.array(names, object)
        return rows
    return validated(estimator, X, True, order="C", accept_sparse=accept_sparse and "csr")


def checked_targets(estimator: Any, y: Any) -> Labels:
    """Check labels or numbers, and return them in one dimension."""
    if y is None:
        raise InputError(
            f"{type(estimator).__name__} requires y to be passed, but the target y is None."
        )
    kind = y.dtype.kind if type(y) is np.ndarray and y.ndim == 1 else "O"
    is_plain = kind in "biuU" or (kind == "f" and np.isfinite(y).all())
    return y if is_plain else checked_labels(y, "y", warn=True)


def checked_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None or np.isscalar(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
        if sample_weight[0] == 1:
            return sample_weight
    weights = checked_numbers(sample_weight, "sample_weight", ensure_2d=False)
    if weights.shape != (n_rows,):
        raise InputError(
            f"sample_weight has shape {weights.shape}; give one for each of {n_rows} rows."
        )
    if weights.min() < 0:
        raise InputError(f"Row {weights.argmin()} has a negative weight; use 0 to leave a row out.")
    return weights


def checked_labelled_rows(estimator: Any, X: Any, y: Any, **options: Any) -> tuple[Floats, Labels]:
    """Check the dense rows of a fit, and one label for each."""
    labels, rows = (checked_targets(estimator, y), validated(estimator, X, True, **options))
    check_consistent_length(rows, labels)
    return rows, labels


def validated(estimator: Any, X: Any, reset: bool, name: str = "X", **options: Any) -> Any:
    """Check rows as scikit-learn's ``validate_data`` does, but read them with `checked_numbers`.

    With ``reset``, it records the number and names of the features, and otherwise compares them.
    """
    check_names(estimator, X, reset)
    rows = checked_numbers(X, name, estimator=estimator, **options)
    if reset:
        estimator.n_features_in_ = rows.shape[1]
    elif rows.shape[1] != (width := getattr(estimator, "n_features_in_", rows.shape[1])):
        raise InputError(
            f"{name} has {rows.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{width} features as input; give the columns that it was fitted on."
        )
    return rows


def checked_items(estimator: Any, X: Any, reset: bool) -> Any:
    """Return the items for a caller's own kernel or distance, which may be of any type."""
    names = column_names(X)
    if reset or names is not None:
        check_names(estimator, X, reset)
    if reset and names is not None:
        estimator.n_features_in_ = len(names)
    return detached(X)


def check_names(estimator: Any, X: Any, reset: bool) -> None:
    """Record the names of a frame's columns, or raise if they differ from those recorded."""
    names = column_names(X)
    # Which frames scikit-learn finds names in depends on its version, but all read pandas'.
    header = np.empty(0) if names is None else pd.DataFrame(columns=names)
    validate_data(estimator, header, reset=reset, skip_check_array=True, ensure_2d=False)
    # It ignores names that are not text, which can be swapped all the same.
    known = vars(estimator).get("_column_numbers")
    if reset:
        vars(estimator).pop("_column_numbers", None)
        if names and not hasattr(estimator, "feature_names_in_"):
            estimator._column_numbers = names
    elif names and known and names != known and set(names) == set(known):
        raise InputError(
            f"The columns are not in the same order as in fit; order them {listed(known)}."
        )


def _values_and_names(X: Any) -> tuple[Any, list[str] | None]:
    """Unwrap a list of lists, or a pandas frame whose columns have distinct texts for names."""
    if type(X) is list and X and type(X[0]) is list:
        try:
            return np.array(X), None
        except (RuntimeError, TypeError, ValueError):  # tensors, or rows of several lengths
            return X, None
    if type(X) is pd.DataFrame:
        names = X.columns.tolist()
        if (
            X.size <= _FEW_VALUES
            and set(map(type, names)) == {str}
            and len(set(names)) == len(names)
        ):
            return X.to_numpy(), names
    return X, None


def plain_rows(X: Any, width: int | None, accept_sparse: bool = False, finite: bool = True) -> Any:
    """Return an array of numbers, ``width`` to a row, in float64; or else None.

    With ``finite``, it must also be small and hold no NaN or infinity.
    """
    is_dense = type(X) is np.ndarray
    if not (
        (is_dense or (accept_sparse and type(X) in (csr_array, csr_matrix)))
        and len(shape := X.shape) == 2
        and min(shape) > 0
        and shape[1] == width
        and X.dtype.char in _PLAIN_NUMBERS
    ):
        return None
    size = (values := X if is_dense else X.data).size
    if finite and (size > _FEW_VALUES or np.count_nonzero(np.isfinite(values)) < size):
        return None
    return np.ascontiguousarray(X, np.float64) if is_dense else X.astype(np.float64, copy=False)


def paired_differences(A: Floats, B: Floats) -> Floats:
    if len(A) != len(B):
        raise InputError(
            f"A has {len(A)} rows and B has {len(B)}; give one row of B for each row of A."
        )
    return A - B
