"""Read a caller's arrays, tensors, frames and series, and name the row of any bad value."""

import math
import unicodedata
import warnings
from collections.abc import Sequence
from contextlib import suppress
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils import check_array, column_or_1d

from marginlearn._base.arrays import Bools, Labels, as_array
from marginlearn._base.errors import InputError, counted, listed, quoted

_EXACT_IN_FLOATS = 2**53


def checked_numbers(
    given: Any, name: str, *, finite: bool = True, dtype: Any = np.float64, **options: Any
) -> Any:
    """Return finite numbers as scikit-learn's ``check_array`` does, which takes the options.

    Without ``finite``, the caller looks for NaN and infinity itself.
    """
    given = as_array(given, keep_sparse=bool(options.get("accept_sparse")))
    if isinstance(given, np.ma.MaskedArray) and np.ma.is_masked(given):
        given = np.where(given.mask, np.nan, given.data)
    try:
        values = check_array(
            given, dtype=dtype, ensure_all_finite=False, input_name=name, **options
        )
        if values.dtype == object:  # With ``dtype="numeric"``, a list keeps its None.
            values = values.astype(np.float64)
    except (TypeError, ValueError):
        _check_lengths(given, name)
        _check_cells(given, name)
        raise
    if finite:
        check_finite(values, name, given)
    return values


def check_finite(values: Any, name: str, given: Any = None, remedy: str | None = None) -> None:
    """Raise for a NaN or an infinity in an array or a CSR matrix that was read from ``given``."""
    stored = values.data if sparse.issparse(values) else values
    if stored.dtype.kind != "f":
        return
    with np.errstate(over="ignore", invalid="ignore"):
        if np.isfinite(stored.sum()):  # Unlike a mask, a sum takes no memory.
            return
    if stored is values:
        refuse_values(values, ~np.isfinite(values), name, given, remedy)
    elif len(bad := np.flatnonzero(~np.isfinite(stored))):
        place = (np.searchsorted(values.indptr, bad[0], "right") - 1, values.indices[bad[0]])
        raise _error(stored[bad[0]], place, len(bad), name, given, remedy)


def check_present(values: Labels, name: str, given: Any = None) -> None:
    """Raise for a missing or infinite value among labels, ids or row numbers."""
    if values.dtype.kind in "OmM":
        is_bad = pd.isna(values)
        if values.dtype == object and not is_bad.any():
            is_bad = (values == math.inf) | (values == -math.inf)
        refuse_values(values, is_bad, name, given)
    check_finite(values, name, given)


def refuse_values(
    values: Any, is_bad: Bools, name: str, given: Any = None, remedy: str | None = None
) -> None:
    """Raise if any value is marked, with the place of the first and the number of others."""
    if values.ndim and is_bad.any():
        place = np.unravel_index(is_bad.argmax(), is_bad.shape)
        raise _error(values[place], place, int(is_bad.sum()), name, given, remedy) from None


def _error(
    value: Any, place: Sequence[Any], count: int, name: str, given: Any, remedy: str | None
) -> InputError:
    """Describe a bad value. It starts as scikit-learn's message does, which callers match."""
    mend = "fill in or drop such rows"
    if isinstance(value, str | bytes):
        what, mend = (f"the text {quoted(value)}", "write it as a number, or leave it out")
    elif isinstance(value, float | np.floating) and not math.isfinite(value):
        what = "NaN" if math.isnan(value) else "infinity"
    else:
        what = "a missing value" if pd.isna(value) else str(value)
    where = f"row {place[0]}"
    if isinstance(given, pd.DataFrame | pd.Series) and (
        (label := str(given.index[place[0]])) != str(place[0])
    ):
        where += f" (index {quoted(label)})"
    if len(place) == 2:
        names = column_names(given)
        where += f", column {place[1] if names is None else quoted(names[place[1]])}"
    more = f", and {counted(count - 1, 'more bad value')}" if count > 1 else ""
    return InputError(f"Input {name} contains {what} in {where}{more}; {remedy or mend}.")


def _check_lengths(given: Any, name: str) -> None:
    """Raise if the rows of a list differ in length."""
    if isinstance(given, list | tuple) and all(
        isinstance(row, list | tuple) or getattr(row, "ndim", 0) for row in given
    ):
        for number, row in enumerate(given):
            if len(row) != len(given[0]):
                raise InputError(
                    f"Row {number} of {name} has {counted(len(row), 'value')}, and row 0 has "
                    f"{len(given[0]):,}; give rows of one length."
                ) from None


def _check_cells(given: Any, name: str) -> None:
    """Raise if a text or a missing value is what keeps ``given`` from being numbers."""

    def is_unreadable(cell: Any) -> bool:
        if not isinstance(cell, str | bytes):
            return cell is pd.NA or cell is pd.NaT
        with suppress(ValueError):
            float(cell)
            return False
        return True

    is_list = isinstance(given, list | tuple)
    cells = np.array(given, object) if is_list else np.asarray(given)
    if cells.dtype.kind in "OUS" and (is_bad := np.vectorize(is_unreadable, [bool])(cells)).any():
        refuse_values(cells, is_bad | pd.isna(cells), name, given)


def exact_array(given: Any) -> Labels:
    """Return labels, ids or row numbers as an array that holds each value as it was given.

    NumPy alone rounds large integers that stand beside a null, a float or an integer of another
    type, and makes text of a number or a NaN that stands beside text.
    """
    if isinstance(given := as_array(given), np.ndarray):
        return np.asarray(given)
    values = np.asarray(given)
    if values.dtype.kind in "US" and isinstance(given, list | tuple):
        cells = np.array(given, object)
        return values if all(isinstance(each, str | bytes) for each in cells.flat) else cells
    if values.dtype == np.float64 and (np.abs(values) >= _EXACT_IN_FLOATS).any():
        cells = np.array(as_list(given) if values.ndim == 1 else given, object)
        values = cells if any(isinstance(each, Integral) for each in cells.flat) else values
    if values.dtype == object and all(_is_integer(each) for each in values.flat):
        for dtype in (np.int64, np.uint64):
            with suppress(OverflowError):
                return np.array([*map(int, values.flat)], dtype).reshape(values.shape)
    return values


def _is_integer(value: Any) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def as_list(values: Any) -> list[Any]:
    """Return the elements of a sequence or a series. Arrow's become Python's own."""
    return values.to_pylist() if hasattr(type(values), "to_pylist") else list(values)


def checked_labels(given: Any, name: str, *, warn: bool = False) -> Labels:
    """Return exact labels or targets in one dimension. With ``warn``, a column gets a warning."""
    labels = column_or_1d(exact_array(given), warn=warn)
    check_present(labels, name, given)
    if labels.dtype == object and len(set(map(type, labels))) > 1:
        is_text = np.array([isinstance(label, str) for label in labels])
        is_odd = is_text if 2 * is_text.sum() <= len(labels) else ~is_text
        remedy = "the labels mix text with numbers, so give every row one type of label"
        if is_odd.any() and isinstance(given, list | tuple):  # NumPy reads such a list as text.
            first = int(is_odd.argmax())
            fault = _error(labels[first], [first], int(is_odd.sum()), name, given, remedy)
            warnings.warn(f"{fault} They were all read as text.", stacklevel=3)
            return labels.astype(str)
        refuse_values(labels, is_odd, name, given, remedy)
    return labels


def composed(value: Any) -> Any:
    """Return a text in Unicode's composed form (NFC), and anything else unchanged."""
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def column_names(given: Any) -> list[Any] | None:
    """Return the names of a frame's columns, whichever library it is from; or else None."""
    # Asked of the type, since pandas makes an attribute of every column and row label.
    for attribute in ("column_names", "columns"):
        if hasattr(type(given), attribute):
            return list(getattr(given, attribute))
    return None


def column_order(given: Any, name: str, known: Sequence[Any] | None, owner: str) -> Any:
    """Return the index that puts a frame's columns in the order of ``known``, the owner's names.

    If either side has no names, or only pandas' 0, 1, 2…, the columns stay where they are.
    """
    if known is None or (names := column_names(given)) is None:
        return slice(None)
    names, known = [*map(composed, names)], [*map(composed, known)]
    if names == known:
        return slice(None)
    places = {column: place for place, column in enumerate(names)}
    if len(places) == len(names) == len(known) and places.keys() == set(known):
        return [places[column] for column in known]
    if any(each == [*range(len(each))] for each in (names, known)):
        return slice(None)
    lacking, extra = ([each for each in known if each not in places], places.keys() - set(known))
    faults = [f"lacks {listed(lacking)}"] if lacking else []
    faults += [f"adds {listed(sorted(extra, key=places.__getitem__))}"] if extra else []
    message = (
        f"{name} and {owner} name their columns differently: {name} "
        f"{' and '.join(faults) or 'repeats a name'}; give both the same names, or pass arrays "
        "to match them by position."
    )
    if len(names) != len(known):
        raise InputError(message)
    warnings.warn(f"{message} They were matched by position.", stacklevel=3)
    return slice(None)


def checked_like(given: Any, name: str, known: Sequence[Any] | None, owner: str) -> Any:
    """Return rows as `checked_numbers` does, in C order, with their columns matched by name."""
    order = column_order(given, name, known, owner)
    return np.ascontiguousarray(checked_numbers(given, name)[:, order])
