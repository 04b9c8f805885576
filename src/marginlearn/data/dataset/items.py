"""Read a table's cells as the features of a schema, whole or a chunk at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.errors import InputError, option, quoted
from marginlearn.data import limits
from marginlearn.data.columns.cells import (
    are_stray,
    category_text,
    column_text,
    named_cells,
    normalized,
)
from marginlearn.data.columns.dates import ORDERS, date_kind, days_since_1970, detect_orders
from marginlearn.data.columns.images import folder_of, read_pictures
from marginlearn.data.columns.marks import NumberReader
from marginlearn.data.columns.vectors import read_vectors
from marginlearn.data.dataset.labels import as_text
from marginlearn.data.dataset.matching import find_features, item_column, reshaped
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.faults import AmbiguousFormatError, all_of
from marginlearn.data.formats.sparse import checked_cells
from marginlearn.data.formats.table import Table, joined


def read_items(schema: Schema, table: Table) -> pd.DataFrame:
    """Read the features: floats for numbers and dates, strings for categories and texts, a
    `Picture` for an image and an array for a vector.
    """
    return ItemReader(schema).read(table)


class ItemReader:
    """A reader of one table's items. It keeps what it detects, so all chunks are read alike."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._numbers = NumberReader(schema.units, schema.decimal)
        self._orders: dict[str, set[str]] = defaultdict(set)  # orders of day and month seen
        self._folders: dict[str, Path | None] = {}  # that each column's paths are relative to
        self._item_column: str | None = None

    def read_chunks(self, chunks: Iterable[Table]) -> Iterator[tuple[Table, pd.DataFrame]]:
        """Yield each chunk with its items.

        Chunks whose format is ambiguous are buffered until a later one resolves it.
        """
        buffered = []
        for chunk in chunks:
            buffered.append(chunk)
            n_rows = chunk.start + len(chunk.frame) - buffered[0].start
            n_cells = n_rows * max(chunk.frame.shape[1], len(self._schema.features))
            can_wait = not chunk.is_last and n_cells < limits.HELD_CELLS
            if can_wait and len(buffered).bit_count() > 1:
                continue  # Trying only when they have doubled keeps the work linear.
            try:
                items = self.read(table := joined(buffered))
            except AmbiguousFormatError:
                if not can_wait:
                    raise
            else:
                yield table, items
                buffered = []

    def read(self, table: Table) -> pd.DataFrame:
        """Parse the schema's features from a table, or from its next chunk."""
        self._item_column = self._item_column or item_column(table, self._schema)
        features, table = self._schema.features, reshaped(table, self._schema, self._item_column)
        if table.holds_vectors and (block := self._read_numeric_block(table)) is not None:
            return block
        found = find_features(table, self._schema)
        numeric = {feature: found[feature] for feature in features if features[feature] == "number"}
        others = [feature for feature in features if feature not in numeric]
        remedy = "fix that or leave it empty"
        remedy += (
            "" if table.holds_vectors else f", or fit with {option('ignore')} or {option('kind')}"
        )
        items, *columns = all_of(
            [
                partial(self._numbers.read, table, numeric, remedy),
                *(partial(self._read_column, table, found[each], each) for each in others),
            ]
        )
        items |= dict(zip(others, columns, strict=True))
        return pd.DataFrame({feature: items[feature] for feature in features}, copy=False)

    def _read_numeric_block(self, table: Table) -> pd.DataFrame | None:
        """Read an all-numeric table in one step, or return None if that is not possible.

        Thousands of columns, read one by one, would take longer than a search.
        """
        features, frame = self._schema.features, table.frame
        if set(features.values()) != {"number"} or table.own_label in features:
            return None
        if frame.columns.tolist() != list(features):
            names = find_features(table, self._schema).values()
            frame = frame[[*names]].set_axis([*features], axis=1)
        return None if np.isinf(frame.to_numpy()).any() else frame.reset_index(drop=True)

    def _read_column(self, table: Table, name: str, feature: str) -> Any:
        may_be_blank = len(self._schema.features) > 1
        match self._schema.features[feature]:
            case "category":
                return category_text(table.frame[name]).array
            case "text":
                texts = normalized(column_text(table.frame[name]))
                return texts.str.replace(r"\r\n?", "\n", regex=True).array
            case "image":
                if name not in self._folders:
                    self._folders[name] = folder_of(table, name)
                pictures = read_pictures(table, name, self._folders[name], may_be_blank)
                return pd.array(pictures, dtype=object)
            case "vector":
                width = (self._schema.vector_widths or {})[feature]
                return read_vectors(table, name, width, may_be_blank).array
            case "sparse":
                return checked_cells(table)
            case _:
                return self._days(table, name, feature)

    def _days(self, table: Table, name: str, feature: str) -> Floats:
        text, kind = column_text(table.frame[name]), self._schema.features[feature]
        if kind == "date":
            self._orders[name] |= detect_orders(text)
            kind = date_kind(self._orders[name])
        days = days_since_1970(text, kind, feature in self._schema.strict_dates)
        if not (is_stray := are_stray(text, days)).any():
            return days
        cells = named_cells(table, name, is_stray)
        if any(not are_stray(text, days_since_1970(text, each, True)).any() for each in ORDERS):
            first, second = (
                option("kind", {name: each}, typed=quoted(f"{name}={each}")) for each in ORDERS
            )
            raise AmbiguousFormatError(
                f"Column {quoted(name)} holds dates, but {cells} names no single day; "
                f"write it as YYYY-MM-DD, with all of its year, or fit with {first} or {second}."
            )
        raise InputError(
            f"Column {quoted(name)} holds dates, but {cells} names no single day; write it as "
            f"YYYY-MM-DD or leave it empty, or fit with {option('ignore')} or {option('kind')}."
        )


class IdReader:
    """Holds ids to the type of the first chunk's, since in JSON each cell has its own."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._first: tuple[str, bool, np.dtype[Any]] | None = None

    def read(self, table: Table) -> Labels:
        ids = self._schema.read_ids(table)
        has_column = self._schema.id is not None and table.find(self._schema.id) is not None
        self._first = self._first or (table.place(0), has_column, ids.dtype)
        place, had_column, dtype = self._first
        if has_column and not had_column:
            raise InputError(f"The id is empty in {place}; fill it in, or delete the row.")
        if dtype.kind == "O":
            return ids if ids.dtype == dtype else as_text(ids)
        if not np.can_cast(ids.dtype, dtype):
            raise InputError(
                f"The ids change their type at or after {table.place(0)}; "
                "write them all as text, or all as whole numbers."
            )
        return ids.astype(dtype)
