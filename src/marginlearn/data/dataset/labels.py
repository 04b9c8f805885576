"""Read labels, ids and groups. They are compared as text, and handed back as they came."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.checks import check_several_classes
from marginlearn._base.errors import InputError, counted, listed, option, quoted
from marginlearn.data.columns.cells import column_text, number_pattern
from marginlearn.data.formats.table import Table


def filled_column(table: Table, given: Any, role: str) -> pd.Series:
    """Return the column that ``given`` names, or ``given`` itself if it has a value a row."""
    if np.ndim(given) == 0:
        column = table.frame[table.require(given)]
    elif np.shape(given) == (len(table.frame),):
        column = pd.Series(given).reset_index(drop=True)
    else:
        raise InputError(
            f"{table.source} has {counted(len(table.frame), 'row')}, but {role} has shape "
            f"{np.shape(given)}; give a column's name, or one value for each row."
        )
    if (empty := column_text(column) == "").any():
        others = table.and_more(empty.sum())
        raise InputError(
            f"The {role} is empty in {table.place(int(empty.argmax()))}{others}; "
            "fill it in, or delete the row."
        )
    return column


def as_table(table: Table, given: Any, role: str) -> Table:
    """Return a `filled_column` as a table of its own, whose messages name the user's rows."""
    name = role if np.ndim(given) else table.require(given)
    frame = filled_column(table, given, role).set_axis(table.frame.index).to_frame(name)
    return Table(frame, table.source, table.decimal, table.thousands, table.separator)


def read_groups(table: Table, group: Any) -> Ints | None:
    """Number the groups that a column or the given values name."""
    return None if group is None else pd.factorize(as_text(filled_column(table, group, "group")))[0]


def as_text(column: pd.Series) -> Labels:
    return column_text(column).to_numpy(object)


def as_given(column: pd.Series) -> Labels:
    """Return numbers and booleans in their own type, and everything else as text."""
    values = np.asarray(column.infer_objects())
    return values if values.dtype.kind in "biuf" else as_text(column)


def check_unique_ids(table: Table, ids: Labels) -> None:
    if (repeated := pd.Index(ids).duplicated()).any():
        again = int(repeated.argmax())
        raise InputError(
            f"The id {quoted(ids[again])} comes again in {table.place(again)}; "
            f"make ids unique, or pass the column to {option('group')} if it ties related rows "
            "together."
        )


def check_classes(classes: Labels, n_rows: float) -> None:
    """Refuse labels that nothing could be learned from, and point out likely typing slips."""
    check_several_classes(classes)
    spellings = _by_spelling(classes)
    are_fractions = all(isinstance(key, float) for key in spellings) and any(
        not float(key).is_integer() for key in spellings
    )
    if len(classes) > max(20, (0.1 if are_fractions else 0.9) * n_rows):
        raise InputError(
            f"The label has {len(classes):,} different values in {n_rows:,} rows, so it looks "
            f"like an ID or a measurement; pass a column of classes to {option('label')}."
        )
    if all(isinstance(key, float) for key in spellings) and len(classes) > max(20, n_rows / 3):
        warnings.warn(
            f"The label is a number with {len(classes):,} values in {n_rows:,} rows, and each is "
            "taken as a class; if it is a measurement, bin it first.",
            stacklevel=2,
        )
    warn_of_spellings(classes)


def warn_of_spellings(classes: Iterable[str]) -> None:
    """Point out classes that differ only in letter case, or as 1 and 1.0."""
    if alike := [names for names in _by_spelling(classes).values() if len(names) > 1]:
        warnings.warn(
            f"Labels {listed(alike[0])} are taken as different classes; "
            "if they are one, spell them alike.",
            stacklevel=2,
        )


def respelled(labels: Labels, classes: Labels) -> Labels:
    """Respell labels as the known classes they stand for: "YES" as "yes", and "1.0" as "1"."""
    known, spellings = set(classes), _by_spelling(classes)
    codes, found = pd.factorize(labels)
    matched = np.array(found, dtype=object)
    for position, label in enumerate(found):
        if label not in known and len(alike := spellings.get(_spelling(label), [])) == 1:
            matched[position] = alike[0]
    return matched[codes]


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
    is_number = len(label) <= 15 and re.fullmatch(number_pattern(), label)
    return float(label) if is_number else unicodedata.normalize("NFC", label).casefold()


def _by_spelling(labels: Iterable[str]) -> dict[str | float, list[str]]:
    spellings = defaultdict(list)
    for label in labels:
        spellings[_spelling(label)].append(label)
    return spellings
