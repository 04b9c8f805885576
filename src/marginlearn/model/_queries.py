"""Read the rows that a fitted model is asked about, a chunk at a time."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.errors import InputError, counted, listed, option
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.data import (
    QUERY,
    IdReader,
    ItemReader,
    ReadOptions,
    Schema,
    Table,
    names_a_file,
    read_chunks,
    read_items,
    read_plain_rows,
)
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


def read_searched(fitted: FittedModel, data: Any, reading: ReadOptions) -> Iterator[Rows]:
    """Read what to search for. Documents are searched for by a text, whatever columns they have."""
    if not (document := fitted.pipeline.encoder.document):
        return read_rows(fitted, data, reading)
    data = [data] if isinstance(data, str) and not names_a_file(data) else data
    first = next(chunks := read_chunks(data, reading, [QUERY, *fitted.schema.features]))
    chunks, schema = chain([first], chunks), fitted.schema
    if QUERY not in map(str.lower, schema.features) and (column := first.find(QUERY)):
        return (_texts(fitted, each, {column: document[0]}, None) for each in chunks)
    if all(map(first.find, schema.features)) and not fitted.pipeline.encoder.reads_only_document:
        return _rows(fitted, chunks)
    columns = {found: name for name in document if (found := first.find(name))}
    others = first.frame.columns.drop(first.find(schema.id or ""), errors="ignore")
    if not columns and (len(others) != 1 or first.holds_vectors):
        raise InputError(
            f"{first.source} has the columns {listed(first.frame.columns)}; "
            f"name the one to search for {QUERY}."
        )
    ids = IdReader(schema)
    return (_texts(fitted, each, columns or {others[0]: document[0]}, ids) for each in chunks)


def read_queries(fitted: FittedModel, queries: list[Any]) -> Iterator[Rows]:
    """Read texts or images' paths, each of which is its own id."""
    document = fitted.pipeline.encoder.document
    name, kind = (document[0], "text") if document else fitted.schema.only_item or ("", "")
    if kind not in ("text", "image"):
        raise InputError(
            f"{option('query')} is for a model of one text or image, and this one reads "
            f"{listed(fitted.schema.features)}; give a table with those columns."
        )
    cells = np.array([*map(str, queries)], object)
    table = Table(pd.DataFrame({name: cells}, range(1, len(cells) + 1)), "the queries")
    if kind == "text":
        items, texts = _texts(fitted, table, {name: name}, None)
        return iter([(items[texts != ""], cells[texts != ""])])
    return ((items, cells) for items, _ in _rows(fitted, [table]))


def on_vectors(
    fitted: FittedModel,
    data: Any,
    reading: ReadOptions,
    answer: Callable[[Floats, Labels], Part],
    answers_per_row: int = 1,
) -> Iterator[Part]:
    """Read and encode rows, and answer for each block of them."""
    encoder = fitted.pipeline.encoder
    if not reading and (plain := read_plain_rows(fitted.schema, data)):
        vectors = encoder.table.transform_plain(plain.numbers, plain.categories)
        if vectors is not None and len(vectors) * answers_per_row <= _BLOCK_ANSWERS:
            with start_workers(None):
                return iter([answer(vectors, plain.ids)])
    chunks = read_rows(fitted, data, reading)
    return in_blocks(
        fitted, chunks, lambda items, ids: answer(encoder.transform(items), ids), answers_per_row
    )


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


def _texts(
    fitted: FittedModel, table: Table, columns: dict[str, str], ids: IdReader | None
) -> Rows:
    """Read some columns as those of the document. Without ``ids``, a text is its own."""
    items = read_items(Schema(dict.fromkeys(columns, "text")), table).rename(columns=columns)
    encoder = fitted.pipeline.encoder
    texts = np.array(encoder.documents(items) if encoder.document else items.iloc[:, 0], object)
    if (is_empty := texts == "").any():
        warnings.warn(
            f"The query is empty in {table.places(is_empty)}, so nothing is found for it.",
            stacklevel=2,
        )
    return items, texts if ids is None else ids.read(table)
