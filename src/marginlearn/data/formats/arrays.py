"""Read arrays and NumPy files, with a row for each item. Further dimensions are flattened."""

import math
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, load_npz

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, listed
from marginlearn.compute._threads import row_blocks
from marginlearn.data import limits
from marginlearn.data.formats.sparse import ENTRIES, SPARSE_ITEM, sparse_cells
from marginlearn.data.formats.table import Table

_LABEL_NAMES = ("label", "labels", "y")


def array_tables(data: Any) -> Iterator[Table]:
    """Yield an array's rows as tables, a chunk at a time."""
    try:
        is_numbers = isinstance(data, np.ndarray) and data.dtype.kind in "biuf"
        array = np.asarray(data, dtype=None if is_numbers else np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The data must be a path, a frame, records, a list of texts or an array of numbers; "
            "put mixed columns in a DataFrame."
        ) from None
    return _tables_of_rows(array.shape, array.__getitem__, "the array")


def sparse_tables(matrix: Any, source: str, n_columns: int) -> Iterator[Table]:
    """Yield a SciPy matrix in chunks that stay small when given so many dense columns."""
    matrix = csr_array(matrix.reshape(1, -1) if matrix.ndim == 1 else matrix)
    for rows in row_blocks(matrix.shape[0], limits.chunk_rows(n_columns)):
        (part := matrix[rows]).sum_duplicates()
        frame = pd.DataFrame({ENTRIES: sparse_cells(part)}, range(rows.start, rows.stop))
        yield Table(frame, source, array_width=matrix.shape[1], own_item=SPARSE_ITEM)


def numpy_file_tables(path: Path, n_columns: int) -> Iterator[Table]:
    """Yield the tables of a .npy or .npz file.

    Several arrays are the columns of one table, in which an array of two or more dimensions is a
    column of vectors.
    """
    arrays = {name: each for name, each in load_arrays(path).items() if np.ndim(each)}
    if arrays.keys() >= {"data", "shape"} and arrays.keys() & {"indptr", "row", "coords"}:
        return sparse_tables(load_npz(path), str(path), n_columns)
    if len(arrays) != 1 or (only := next(iter(arrays.values()))).dtype.kind not in "biuf":
        return iter([_table_of_columns(arrays, path)])
    if not isinstance(only, np.memmap):
        return _tables_of_rows(only.shape, only.__getitem__, str(path))
    # Mapped anew for each chunk, since the pages of a map stay in memory for as long as it lives.
    return _tables_of_rows(only.shape, lambda rows: load_arrays(path)[""][rows].copy(), str(path))


def as_cells(vectors: Floats) -> pd.Series:
    return pd.Series(list(vectors), dtype=object)


def load_arrays(path: Path) -> dict[str, Any]:
    """Load a NumPy file's arrays by name. That of a .npy file is named "", and memory-mapped."""
    try:
        with path.open("rb") as file:
            if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
                return {"": np.lib.format.open_memmap(path, mode="r")}
            with zipfile.ZipFile(file) as members:
                _check_sizes(members, path)
            with np.lib.npyio.NpzFile(file) as archive:
                return dict(archive)
    except InputError:
        raise
    except (ValueError, OverflowError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"{path} is damaged or cut short, or holds pickled objects; "
            "save plain arrays of numbers or of str with numpy.save or numpy.savez."
        ) from None


def _check_sizes(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse an archive whose headers claim more data than it holds.

    NumPy allocates all the memory that a header asks for before it reads.
    """
    members, header = archive.infolist(), np.lib.format
    limits.check_unpacking(path, path.stat().st_size, sum(each.file_size for each in members))
    for member in (each for each in members if each.filename.endswith(".npy")):
        with archive.open(member) as file:
            is_short = header.read_magic(file) == (1, 0)
            read = header.read_array_header_1_0 if is_short else header.read_array_header_2_0
            shape, _, dtype = read(file)
        if math.prod(shape) * max(1, dtype.itemsize) > member.file_size:
            raise EOFError


def _tables_of_rows(
    shape: tuple[int, ...], read: Callable[[slice], Any], source: str
) -> Iterator[Table]:
    if len(shape) < 2:
        raise InputError(f"The shape of {source} is {shape}; give it one row for each item.")
    if not math.prod(shape):
        return
    for rows in row_blocks(shape[0], limits.chunk_rows(math.prod(shape[1:]))):
        vectors = _flat(np.asarray(read(rows)))
        vectors = vectors if vectors.dtype == np.float32 else vectors.astype(np.float64, copy=False)
        frame = pd.DataFrame(vectors, range(rows.start, rows.stop), copy=False)
        yield Table(frame, source, array_width=frame.shape[1])


def _table_of_columns(arrays: dict[str, Any], path: Path) -> Table:
    if len({len(each) for each in arrays.values()}) > 1:
        sizes = listed(f"{name}: {len(each):,}" for name, each in arrays.items())
        raise InputError(
            f"The arrays of {path} differ in length ({sizes}); "
            "save training and test rows in files of their own."
        )
    columns = {}
    for name, array in arrays.items():
        array = np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array
        columns[name] = array.ravel() if array.size == len(array) else as_cells(_flat(array))
    labels = [name for name in columns if name.lower() in _LABEL_NAMES]
    return Table(pd.DataFrame(columns), str(path), own_label=next(iter(labels), None))


def _flat(array: Any) -> Any:
    return array.reshape(len(array), math.prod(array.shape[1:]))
