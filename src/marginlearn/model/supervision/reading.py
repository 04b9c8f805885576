"""What every kind of supervision needs to read its examples."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, counted, option, quoted
from marginlearn.data import (
    Encoder,
    Schema,
    Table,
    previews,
    read_groups,
    read_times,
    values_in_file,
)
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.supervision.folds import time_folds

_HEADER = r"(?i)\W*(y|labels?|class(es)?|targets?|categor(y|ies)|ids?|names?|groups?|time|date)\W*"


@dataclass(frozen=True)
class Items:
    """Items as they were read. Only an encoder looks inside ``frame``."""

    frame: pd.DataFrame
    ids: Labels

    def take(self, rows: Ints) -> Self:
        return type(self)(self.frame.iloc[rows], self.ids[rows])

    def encoded(self, schema: Schema, encoder: Encoder, labels: Labels | None = None) -> Gallery:
        shown = previews(schema.features, self.frame)
        return Gallery.of(encoder.transform(self.frame), self.ids, labels, shown)


@dataclass(frozen=True)
class Columns:
    """The parts that `fit` is told of. Each may be a name or, in Python, values."""

    supervision: Any  # the classes or grades
    id: Any
    group: Any
    time: Any
    ignore: list[str]
    kinds: Mapping[str, str]

    def groups_and_times(self, table: Table) -> tuple[Ints | None, Floats | None]:
        group, time = (from_file(table, each) for each in (self.group, self.time))
        groups, times = read_groups(table, group), read_times(table, time, self.kinds)
        if times is not None and not time_folds(times, groups):
            raise InputError(
                f"Every group in {table.source} comes again among its latest rows, so none could "
                f"be held out by both; leave out {option('group')} or {option('time')}."
            )
        return groups, times


@dataclass(frozen=True)
class Training:
    """What a model learned from, against which further examples are read."""

    schema: Schema
    task: Task
    items: Items | Gallery
    classes: Labels
    source: str  # of the items, for messages

    @classmethod
    def of(cls, fitted: FittedModel) -> Self:
        gallery = fitted.pipeline.gallery
        return cls(fitted.schema, fitted.task, gallery, gallery.classes, "the model's items")


def from_file(table: Table, given: Any) -> Any:
    """Read an array's labels, ids or groups from a file of their own, if ``given`` names one."""
    if not (table.is_array and isinstance(given, str | PathLike)) or table.find(str(given)):
        return given
    if not Path(given).is_file():
        raise InputError(
            f"{table.source} is a plain array, with no column {quoted(given)}; name a .npy or text "
            "file with one value for each row, or save both arrays in one .npz."
        )
    values, n_rows = values_in_file(Path(given)), len(table.frame)
    if isinstance(values, list) and len(values) == n_rows + 1 and _has_header(values):
        return values[1:]
    if np.ndim(values) == 1 and len(values) != n_rows:
        raise InputError(
            f"{given} has {counted(len(values), 'value')}, but {table.source} has "
            f"{counted(n_rows, 'row')}; give one value for each row, and no header."
        )
    return values


def _has_header(lines: list[str]) -> bool:
    """Say whether the first line is surely no value, since it is unlike all the others."""
    cells = pd.Series(lines)
    is_word, is_unique = pd.to_numeric(cells, errors="coerce").isna(), ~cells.duplicated(keep=False)
    is_odd = any(each[0] and not each[1:].any() for each in (is_word, is_unique))
    return bool(is_odd or (is_unique[0] and re.fullmatch(_HEADER, lines[0])))
