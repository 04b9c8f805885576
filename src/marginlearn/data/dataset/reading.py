"""Read any supported input as a table of items, whole or in chunks."""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from marginlearn._base.errors import InputError, counted, quoted
from marginlearn.data import limits
from marginlearn.data.dataset.totals import without_totals
from marginlearn.data.formats.arrays import load_arrays
from marginlearn.data.formats.options import FORMAT_OF_SUFFIX, ReadOptions
from marginlearn.data.formats.reading import read_tables
from marginlearn.data.formats.records import drop_blank_columns
from marginlearn.data.formats.table import Table, joined
from marginlearn.data.formats.text import read_text, split_lines

_HEADER = r"(?i)\W*(y|labels?|class(es)?|targets?|categor(y|ies)|ids?|names?|groups?|time|date)\W*"


def read_table(data: Any, options: ReadOptions, expected: Collection[str] = ()) -> Table:
    """Read a whole table into memory. The ``expected`` names of columns help to find its header."""
    chunks = []
    for chunk in read_tables(data, options, expected):
        if (chunk.start + len(chunk.frame)) * chunk.frame.shape[1] > limits.CELLS:
            raise InputError(
                f"{chunk.source} has more than {limits.CELLS:,} cells, which is the limit; take a "
                "sample of its rows, or if it is sparse save it as LIBSVM text."
            )
        chunks.append(chunk)
    chunks = [joined(chunks)]
    pa.default_memory_pool().release_unused()  # Arrow would keep the memory of the parts.
    (table,) = without_totals(chunks)
    return replace(table, frame=drop_blank_columns(table.frame))


def read_chunks(data: Any, options: ReadOptions, expected: Collection[str] = ()) -> Iterator[Table]:
    """Yield what `read_table` returns in one or more chunks."""
    return without_totals(read_tables(data, options, expected))


def names_a_file(text: str) -> bool:
    """Tell a path from a text. A mistyped path must never be taken for a text."""
    is_like_path = re.fullmatch(r"\S*[/\\]\S*|\S*[^\s.]\.[A-Za-z]\w{0,6}", text) is not None
    suffix = Path(text.lower().removesuffix(".gz")).suffix
    return os.path.lexists(text) or is_like_path or suffix in (*FORMAT_OF_SUFFIX, ".txt")


def from_file(table: Table, given: Any) -> Any:
    """Read an array's labels, ids or groups from a file of their own, if ``given`` names one."""
    if not (table.is_array and isinstance(given, str | PathLike)) or table.find(str(given)):
        return given
    if not (path := Path(given)).is_file():
        raise InputError(
            f"{table.source} is a plain array, with no column {quoted(given)}; name a .npy or text "
            "file with one value for each row, or save both arrays in one .npz."
        )
    n_rows = len(table.frame)
    if FORMAT_OF_SUFFIX.get(path.suffix.lower()) == "numpy":
        values: Any = np.array(next(iter(load_arrays(path).values()), [])).squeeze()
    else:
        with path.open("rb") as file:
            lines = split_lines(read_text(file, path, None), path)
            values = [line.strip() for line in lines if not line.isspace()]
        values = values[1:] if len(values) == n_rows + 1 and _has_header(values) else values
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
