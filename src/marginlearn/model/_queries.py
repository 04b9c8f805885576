"""Read the rows that a fitted model is asked about, a chunk at a time."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, counted, listed, option
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.data import IdReader, ItemReader, ReadOptions, Table, names_a_file, read_chunks
from marginlearn.model.state.fitted import FittedModel

Rows = tuple[pd.DataFrame, Labels]
"""Items, and their ids."""
Part = TypeVar("Part")

_BLOCK_ANSWERS = 2**17
_BLOCK_CELLS = 2**23


def read_rows(fitted: FittedModel, data: Any, reading: ReadOptions) -> Iterator[Rows]:
    kind = (fitted.schema.only_item or ("", ""))[1]
    if kind == "text" and isinstance(data, str) and not names_a_file(data):
        data = [data]
    return _rows(fitted, read_chunks(data, reading, fitted.schema.features))


def read_queries(fitted: FittedModel, queries: list[Any]) -> Iterator[Rows]:
    """Read texts or images' paths, each of which is its own id."""
    name, kind = fitted.schema.only_item or ("", "")
    if kind not in ("text", "image"):
        raise InputError(
            f"{option('query')} is for a model of one text or image, and this one reads "
            f"{listed(fitted.schema.features)}; give a table with those columns."
        )
    cells = np.array([*map(str, queries)], object)
    table = Table(pd.DataFrame({name: cells}, range(1, len(cells) + 1)), "the queries")
    return ((items, cells) for items, _ in _rows(fitted, [table]))


def in_blocks(
    fitted: FittedModel,
    chunks: Iterable[Rows],
    answer: Callable[[pd.DataFrame, Labels], Part],
    answers_per_row: int = 1,
) -> Iterator[Part]:
    """Answer so few rows at a time that neither their vectors nor the answers take much memory."""
    width = fitted.pipeline.dense_width
    most_rows = max(1, min(_BLOCK_ANSWERS // answers_per_row, _BLOCK_CELLS // width))
    for items, ids in chunks:
        for block in row_blocks(len(items), most_rows):
            # Not around the yield: the pool's hold on BLAS would last while the caller runs.
            with start_workers(None):
                part = answer(items.iloc[block], ids[block])
            yield part


def _rows(fitted: FittedModel, chunks: Iterable[Table]) -> Iterator[Rows]:
    """Read each chunk's items. Warnings speak of the whole table, and precede its last rows."""
    encoder, ids = fitted.pipeline.encoder, IdReader(fitted.schema)
    plain = encoder.table
    new: dict[str, list[str]] = {}
    n_blank, first_blank = 0, ""
    for table, items in ItemReader(fitted.schema).read_chunks(chunks):
        found = plain.new_categories(items)
        new = plain.new_categories({name: found[name] + new.get(name, []) for name in found})
        if len(blank := encoder.blank_rows(items)):
            n_blank, first_blank = n_blank + len(blank), first_blank or table.place(blank[0])
        if table.is_last:
            plain.warn_of_new_categories(new)
        if table.is_last and n_blank:
            warnings.warn(
                f"{table.source} has {counted(n_blank, 'row')} with every feature missing, such "
                f"as {first_blank}; the answer there means nothing.",
                stacklevel=2,
            )
        yield items, ids.read(table)
