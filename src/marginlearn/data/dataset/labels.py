"""Read labels, ids and groups. They are compared as text, and handed back as they came."""

import itertools
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginlearn._base.arrays import Bools, Ints, Labels, as_array
from marginlearn._base.errors import InputError, counted, listed, option
from marginlearn._base.settings import check_several_classes
from marginlearn.data.columns.cells import column_text, normalized
from marginlearn.data.columns.numbers import PLAIN_NUMBER
from marginlearn.data.formats.objects import as_column
from marginlearn.data.formats.table import Table


def is_name(given: Any) -> bool:
    """Tell a column's name from one value for each row."""
    return isinstance(given, str) or not np.iterable(given)


def given_column(table: Table, given: Any, role: str) -> pd.Series:
    """Return the column that ``given`` names, or ``given`` itself if it has a value a row."""
    if is_name(given):
        return table.frame[table.require(given)]
    n_rows, given = len(table.frame), as_array(given)
    try:
        shape = np.shape(given)
    except ValueError:  # lists of different lengths
        shape = (len(given),)
    if shape not in [(n_rows,), (n_rows, 1)]:
        raise InputError(
            f"{table.source} has {counted(n_rows, 'row')}, but {role} has shape "
            f"{shape}; give a column's name, or one value for each row."
        )
    return as_column(np.ravel(given) if shape[1:] and isinstance(given, list) else given)


def are_blank(column: pd.Series) -> Bools:
    return column_text(column).eq("").to_numpy()


def filled_column(table: Table, given: Any, role: str) -> pd.Series:
    """Return a `given_column` in which no cell is blank."""
    if (is_empty := are_blank(column := given_column(table, given, role))).any():
        raise InputError(
            f"The {role} is empty in {table.places(is_empty)}; fill it in, or delete the row."
        )
    return column


def as_table(table: Table, given: Any, role: str) -> Table:
    """Return a `filled_column` as a table of its own, whose messages name the user's rows."""
    name = table.require(given) if is_name(given) else role
    frame = filled_column(table, given, role).set_axis(table.frame.index).to_frame(name)
    return Table(frame, table.source, table.decimal, table.thousands, table.separator)


def read_groups(table: Table, group: Any) -> Ints | None:
    """Number the groups that a column or the given values name."""
    return None if group is None else pd.factorize(as_text(filled_column(table, group, "group")))[0]


def as_text(values: Any) -> Labels:
    """Return values as the text by which they are compared."""
    return normalized(column_text(pd.Series(values))).to_numpy(object)


def as_given(column: pd.Series) -> Labels:
    """Return numbers and booleans in their own type, and everything else as it was typed."""
    values = np.asarray(column.infer_objects())
    # Among floats, a long whole number would lose its last digits.
    is_rounded = (
        column.dtype == object and values.dtype.kind == "f" and (abs(values) >= 2**53).any()
    )
    return (
        values
        if values.dtype.kind in "biuf" and not is_rounded
        else column_text(column).to_numpy(object)
    )


def positions_of(wanted: Any, ids: Labels) -> Ints:
    """Find each wanted id among the ids, or give -1. An older model may hold one in two forms."""
    known = pa.array(ids if ids.dtype.kind in "iu" else normalized(column_text(pd.Series(ids))))
    known, texts = known.cast(pa.large_string()), pa.array(as_text(wanted), pa.large_string())
    is_wanted = pc.is_in(known, texts)  # A few are found sooner than a million ids are hashed.
    places = pc.index_in(texts, known.filter(is_wanted)).fill_null(-1)
    return np.append(np.flatnonzero(is_wanted), -1)[np.asarray(places)]


def check_unique_ids(table: Table, ids: Labels, remedy: str | None = None) -> None:
    if (is_repeated := pd.Index(as_text(ids) if ids.dtype == object else ids).duplicated()).any():
        remedy = remedy or (
            f"make ids unique, or pass the column to {option('group')} if it ties related rows "
            "together"
        )
        raise InputError(
            f"The id {listed(pd.unique(ids[is_repeated]), 3)} comes again in "
            f"{table.places(is_repeated)}; {remedy}."
        )


def check_classes(classes: Labels, sizes: Ints | None) -> None:
    """Refuse labels that nothing could be learned from, and point out likely typing slips.

    Without the classes' ``sizes``, the labels are known to be no measurements.
    """
    check_several_classes(classes)
    if sizes is not None:
        _check_not_measurements(classes, sizes)
    warn_of_spellings(classes)


def _check_not_measurements(classes: Labels, sizes: Ints) -> None:
    spellings, n_rows = _by_spelling(classes), int(sizes.sum())
    are_fractions = all(isinstance(key, float) for key in spellings) and any(
        not float(key).is_integer() for key in spellings
    )
    if len(classes) > max(20, (0.1 if are_fractions else 0.9) * n_rows):
        raise InputError(
            f"The label has {len(classes):,} different values in {n_rows:,} rows, so it looks "
            f"like an ID or a measurement; pass a column of classes to {option('label')}, or "
            f"a number to predict to {option('target')}."
        )
    numbers = [key for key in spellings if isinstance(key, float)]
    if len(numbers) < len(spellings) or len(classes) <= 20:
        return
    # Numbered classes count up from 0 or 1, or are of like sizes. A measurement has rare values.
    are_counted = min(numbers) in (0, 1) and max(numbers) <= 1.1 * len(numbers)
    has_tails = sizes.max() >= 10 * sizes.min() and not are_counted
    if are_fractions or has_tails or len(classes) > n_rows / 3:
        warnings.warn(
            f"The label is a number with {len(classes):,} values in {n_rows:,} rows, and each is "
            f"taken as a class; to predict a measurement, pass it to {option('target')} instead.",
            stacklevel=3,
        )


def warn_of_spellings(classes: Iterable[str]) -> None:
    """Point out classes that differ only in case, spacing or a full stop, or as 1 and 1.0."""
    if alike := [names for names in _by_spelling(classes).values() if len(names) > 1]:
        others = f", as are {listed(itertools.chain(*alike[1:]))}" if alike[1:] else ""
        warnings.warn(
            f"Labels {listed(alike[0])} are taken as different classes{others}; "
            "if they are one, spell them alike.",
            stacklevel=2,
        )


def respelled(labels: Labels, classes: Labels, is_loose: bool = True) -> Labels:
    """Respell labels as the known classes they stand for: "YES" as "yes", and "1.0" as "1".

    Unless ``is_loose``, only the Unicode form changes, for an older model may have stored any.
    """
    known = dict(zip(as_text(classes), classes, strict=True)) | {name: name for name in classes}
    codes, found = pd.factorize(labels)
    spellings = _by_spelling(classes) if is_loose and not known.keys() >= {*found} else {}
    for label in found:
        alike = spellings.get(_spelling(label), [])
        known.setdefault(label, alike[0] if len(alike) == 1 else label)
    return np.array([known[label] for label in found], dtype=object)[codes]


def check_known(labels: Labels, classes: Labels, source: str) -> None:
    found = pd.Index(labels).unique()
    unknown = found.difference(classes, sort=False)
    if len(unknown) == len(found):
        raise InputError(
            f"None of the labels in {source} ({listed(unknown, 3)}) is among the model's classes "
            f"({listed(classes, 3)}); check the label column, or bring them in with add."
        )
    if len(unknown):
        warnings.warn(
            f"{source} has classes that the model never saw, "
            f"which count as errors: {listed(unknown)}.",
            stacklevel=2,
        )


def _spelling(label: str) -> str | float:
    # Past 15 digits, different numbers round to the same float.
    is_number = len(label) <= 15 and re.fullmatch(PLAIN_NUMBER, label)
    words = unicodedata.normalize("NFKC", label).casefold().replace("\u2019", "'").split()
    return float(label) if is_number else " ".join(words).removesuffix(".")


def _by_spelling(labels: Iterable[str]) -> dict[str | float, list[str]]:
    spellings = defaultdict(list)
    for label in labels:
        spellings[_spelling(label)].append(label)
    return spellings
