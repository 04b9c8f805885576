"""Hold sparse rows in one column of a table, where they are sliced and joined as any cells are."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError
from marginlearn.data.formats.table import Table

ENTRIES = "features"
SPARSE_ITEM = ENTRIES, "sparse"


def sparse_cells(rows: csr_array) -> Any:
    """Return each row as a list of its indices and values."""
    entries = [rows.indices.astype(np.int64), rows.data.astype(np.float64)]
    pairs = pa.StructArray.from_arrays(entries, ["index", "value"])
    return pd.arrays.ArrowExtensionArray(pa.LargeListArray.from_arrays(rows.indptr, pairs))


def checked_cells(table: Table) -> Any:
    """Return a table's sparse rows, which must be finite."""
    sizes, _, values = _entries(cells := table.frame[ENTRIES])
    if not (is_finite := np.isfinite(values)).all():
        rows = np.arange(len(sizes))
        places = table.places(np.isin(rows, np.repeat(rows, sizes)[~is_finite]))
        raise InputError(f"There is NaN or infinity in {places}; put a number or zero there.")
    return cells.array


def indices_in(cells: pd.Series) -> Ints:
    """Return the distinct indices of these rows, in order."""
    return np.sort(pd.unique(_entries(cells)[1]))


def sparse_rows(cells: pd.Series, indices: Ints) -> csr_array:
    """Return the rows with a column for each of these sorted indices, and without the others."""
    sizes, given, values = _entries(cells)
    columns = pd.Index(indices).get_indexer(given)
    is_kept = columns >= 0
    starts = np.append(0, is_kept.cumsum())[np.append(0, sizes.cumsum())]
    kind = np.int32 if len(given) < 2**31 else np.int64
    parts = values[is_kept], columns[is_kept].astype(kind), starts.astype(kind)
    return csr_array(parts, shape=(len(cells), len(indices)))


def dense_table(table: Table, indices: Ints) -> Table:
    """Give each of these indices a column, named as it was written."""
    values = sparse_rows(table.frame[ENTRIES], indices).toarray()
    frame = pd.DataFrame(values, table.frame.index, indices.astype(str), copy=False)
    others = table.frame.drop(columns=ENTRIES)
    return replace(table, frame=frame.assign(**others), own_item=None)


def _entries(cells: pd.Series) -> tuple[Ints, Ints, Any]:
    lists = pa.chunked_array(pa.array(cells.array)).combine_chunks()
    indices, values = lists.flatten().flatten()
    return lists.value_lengths().to_numpy(), indices.to_numpy(), values.to_numpy()
