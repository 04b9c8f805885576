"""Read Parquet files, whose cells keep their types."""

from collections.abc import Iterator
from typing import BinaryIO

import pandas as pd
from pyarrow import parquet

from marginlearn.data import limits


def parquet_frames(file: BinaryIO) -> Iterator[pd.DataFrame]:
    # Through a buffer, or a whole row group would be held, however large it is.
    source = parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
    size = limits.chunk_rows(_n_values(source.metadata) // max(1, source.metadata.num_rows))
    # pandas hides a named index in the file's metadata; to the user it is a column.
    indexes = (source.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    counter = next((each for each in indexes if isinstance(each, dict)), None)
    start = 0
    for batch in source.iter_batches(size, use_threads=False):
        frame, rows = batch.to_pandas(use_threads=False), pd.RangeIndex(start, start + len(batch))
        if counter is not None:
            frame.index = (counter["start"] + counter["step"] * rows).rename(counter["name"])
        frame = frame.reset_index(drop=None in frame.index.names, allow_duplicates=True)
        yield frame.set_axis(rows + 1)
        start += len(batch)


def _n_values(metadata: parquet.FileMetaData) -> int:
    """Count the values in a file, including each element of a list."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return sum(group.column(n).num_values for group in groups for n in range(group.num_columns))
