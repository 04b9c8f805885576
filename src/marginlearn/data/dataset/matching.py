"""Find a schema's features in a table that comes in another form than the model was fitted on."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from marginlearn._base.errors import InputError, counted, listed, option
from marginlearn.data import limits
from marginlearn.data.columns.images import holds_image_names
from marginlearn.data.columns.vectors import holds_vectors, read_vectors
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.faults import AmbiguousFormatError
from marginlearn.data.formats.arrays import as_cells
from marginlearn.data.formats.sparse import (
    ENTRIES,
    dense_table,
    indices_in,
    sparse_cells,
    sparse_rows,
)
from marginlearn.data.formats.table import Table


def dense_if_narrow(table: Table, names_columns: bool) -> Table:
    """Give sparse training rows their columns, unless those are many and mostly zero."""
    if not table.is_sparse:
        return table
    indices = indices_in(cells := table.frame[ENTRIES])
    width = table.array_width or len(indices)
    n_cells = width * len(cells)
    is_wide = width > limits.DENSE_COLUMNS and cells.list.len().sum() < n_cells / 10
    if n_cells > limits.CELLS or width > limits.COLUMNS // 5 or (is_wide and not names_columns):
        return table
    return dense_table(table, np.arange(width) if table.is_array else indices)


def item_column(table: Table, schema: Schema) -> str | None:
    """Find the one column that holds a model's only item, under another name."""
    name, kind = schema.only_item or ("0", "vector" if schema.array_width else "")
    if not kind or table.holds_vectors or table.find(name) is not None:
        return None
    if table.own_item:
        is_alike = kind == table.own_item[1] or (kind == "text" and not table.is_listing)
        return table.own_item[0] if is_alike else None
    if kind == "text":  # Only a column without a name, for any other may hold something else.
        return "1" if table.frame.columns.tolist() == ["1"] else None
    looks_right = holds_image_names if kind == "image" else holds_vectors
    alike = [column for column in table.frame if looks_right(table.frame[column])]
    return alike[0] if len(alike) == 1 else None


def reshaped(table: Table, schema: Schema, column: str | None) -> Table:
    """Bring a table to the schema's form. ``column`` is what `item_column` found."""
    frame, width, features = table.frame, schema.array_width, schema.features
    name, kind = schema.only_item or ("", "")
    if column is not None and kind:
        return replace(table, frame=frame.rename(columns={column: name}))
    if column is not None and width is not None:
        frame = pd.DataFrame(np.stack(read_vectors(table, column, width)), frame.index)
        return replace(table, frame=frame.rename(columns=str), array_width=width)
    if table.is_array and width not in (None, table.array_width):
        raise InputError(
            f"The array has {counted(table.array_width or 0, 'column')}, but the model was fitted "
            f"on {width:,}; give vectors of that length."
        )
    if table.is_sparse and table.is_array != bool(width):
        warnings.warn(
            f"The columns of {table.source} are matched to the model's by their index; a matrix "
            "counts from 0 and LIBSVM text often from 1, so check that both use one base.",
            stacklevel=2,
        )
    if table.is_sparse:
        return table if kind == "sparse" else _with_zero_columns(table, schema)
    if table.is_array and kind in ("vector", "sparse"):
        rows = frame.to_numpy()
        cells = as_cells(rows).array if kind == "vector" else sparse_cells(csr_array(rows))
        return replace(table, frame=pd.DataFrame({name: cells}, frame.index), array_width=None)
    is_shifted = (
        schema.numbered_from is not None and table.numbered_from == 1 - schema.numbered_from
    )
    if is_shifted and frame.shape[1] != len(features):
        raise InputError(
            f"The columns of {table.source} are numbered from {table.numbered_from}, and those "
            f"that the model was fitted on from {schema.numbered_from}; give only its "
            f"{counted(len(features), 'feature')}, or name the columns alike."
        )
    is_nameless = table.is_array != bool(width) and table.folder is None
    if frame.shape[1] == len(features) and (
        is_shifted or (is_nameless and not any(map(table.find, features)))
    ):
        warnings.warn(
            f"The columns of {table.source} are matched by position, since one side has no "
            "names; fit and ask with the same kind of data.",
            stacklevel=2,
        )
        return replace(table, frame=frame.set_axis([*features], axis=1))
    return table


def find_features(table: Table, schema: Schema) -> dict[str, str]:
    """Return the table's name for each feature."""
    found = {name: match for name in schema.features if (match := table.find(name)) is not None}
    if missing := [name for name in schema.features if name not in found]:
        raise (AmbiguousFormatError if table.gains_columns else InputError)(
            f"{table.source} lacks the {'column' if len(missing) == 1 else 'columns'} "
            f"{listed(missing)}, which the model reads; it has {listed(table.frame.columns)}. "
            f"Add or rename columns, or fit with {option('ignore')}."
        )
    if len(set(found.values())) < len(found):
        raise InputError(
            "The model reads columns whose names differ only in case or spacing, "
            f"and {table.source} has just one of them; add the other."
        )
    return found


def _with_zero_columns(table: Table, schema: Schema) -> Table:
    """Give sparse rows the model's columns.

    Only the lowest and highest index can show whether a file counts from 0 or from 1.
    """
    known = np.array(sorted(int(name) for name in schema.features if name.isdecimal()), np.int64)
    given = indices_in(cells := table.frame[ENTRIES])
    if len(known) and not table.is_array and (known[0] == 0) != (0 in given):
        out_of_range = known[-1] + 1 if known[0] == 0 else 0
        if out_of_range in given:
            place = table.place(
                int(np.diff(sparse_rows(cells, np.array([out_of_range])).indptr).argmax())
            )
            # A file that has one more column than the model may yet come to an index 0.
            raise (AmbiguousFormatError if out_of_range else InputError)(
                f"Index {out_of_range} occurs in {place}, but the model was fitted on indices "
                f"{known[0]} to {known[-1]}; number both files from the same base."
            )
    return dense_table(table, known)
