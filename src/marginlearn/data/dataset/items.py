"""Read a table's cells as the features of a schema, whole or a chunk at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError, counted, listed, option, quoted
from marginlearn.data import limits
from marginlearn.data.columns.cells import (
    category_text,
    column_text,
    mark_options,
    parse_dates,
    parse_numbers,
    stray_cell_error,
)
from marginlearn.data.columns.dates import date_kind, detect_orders
from marginlearn.data.columns.images import folder_of, holds_image_names, read_pictures
from marginlearn.data.columns.vectors import holds_vectors, read_vectors
from marginlearn.data.dataset.totals import TotalsDetector
from marginlearn.data.formats.arrays import as_cells
from marginlearn.data.formats.table import AmbiguousFormatError, Table, joined

_REMEDY = "fix it or leave it empty"


class FeatureSchema(Protocol):
    """The part of a `Schema` that says which features to read."""

    @property
    def features(self) -> Mapping[str, str]: ...
    @property
    def vector_widths(self) -> Mapping[str, int] | None: ...
    @property
    def array_width(self) -> int | None: ...
    @property
    def only_item(self) -> tuple[str, str] | None: ...


class ItemReader:
    """A reader of one table's items. It keeps what it detects, so all chunks are read alike."""

    def __init__(self, schema: FeatureSchema) -> None:
        self._schema = schema
        self._totals = TotalsDetector()
        self._orders: dict[str, set[str]] = defaultdict(set)  # orders of day and month seen
        self._has_decimal_points: set[str] = set()
        self._folders: dict[str, Path | None] = {}  # that each column's paths are relative to
        self._item_column: str | None = None  # the column that holds the item, under another name

    def read_chunks(self, chunks: Iterable[Table]) -> Iterator[tuple[Table, pd.DataFrame]]:
        """Yield each chunk with its items.

        Chunks whose format is ambiguous are buffered until a later one resolves it.
        """
        buffered = []
        for chunk in chunks:
            buffered.append(chunk)
            n_cells = (chunk.start + len(chunk.frame) - buffered[0].start) * chunk.frame.shape[1]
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
        features, table = self._schema.features, self._match_schema(table)
        if table.holds_vectors and (numbers := self._read_numeric_block(table)) is not None:
            return numbers
        found = self._find_features(table)
        items = {name: self._read_column(table, found[name], name) for name in features}
        if not table.holds_vectors:
            numeric = [name for name in items if features[name] == "number"]
            self._totals.check(table, {found[name]: items[name] for name in numeric})
        return pd.DataFrame(items)

    def _read_numeric_block(self, table: Table) -> pd.DataFrame | None:
        """Read an all-numeric table in one step, or return None if that is not possible.

        Thousands of columns, read one by one, would take longer than a search.
        """
        features, frame = self._schema.features, table.frame
        if set(features.values()) != {"number"} or table.own_label in features:
            return None
        if frame.columns.tolist() != list(features):
            frame = frame[list(self._find_features(table).values())].set_axis([*features], axis=1)
        return None if np.isinf(frame.to_numpy()).any() else frame.reset_index(drop=True)

    def _read_column(self, table: Table, name: str, feature: str) -> Any:
        may_be_blank = len(self._schema.features) > 1
        match kind := self._schema.features[feature]:
            case "number":
                return self._numbers(table, name)
            case "category":
                return category_text(table.frame[name]).array
            case "text":
                texts = column_text(table.frame[name])
                return texts.str.normalize("NFC").str.replace(r"\r\n?", "\n", regex=True).array
            case "image":
                if name not in self._folders:
                    self._folders[name] = folder_of(table, name)
                pictures = read_pictures(table, name, self._folders[name], may_be_blank)
                return pd.array(pictures, dtype=object)
            case "vector":
                width = (self._schema.vector_widths or {})[feature]
                return read_vectors(table, name, width, may_be_blank).array
            case _:
                return self._days(table, name, kind)

    def _numbers(self, table: Table, name: str) -> Floats:
        if table.separator == ";" and not (table.decimal or table.thousands):
            self._check_decimal_points(table, name)
        parsed = parse_numbers(table, name)
        if parsed.stray.any():
            raise stray_cell_error(table, name, "number", parsed.stray, _REMEDY)
        return parsed.values

    def _check_decimal_points(self, table: Table, name: str) -> None:
        """Refuse points that could mark decimals or thousands.

        Where semicolons separate cells, 1.234 among whole numbers may well mean 1234.
        """
        if name in self._has_decimal_points:
            return
        text = column_text(table.frame[name])
        dotted = text.str.contains(r"\d\.\d")
        grouped = text[dotted].str.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}")
        if not grouped.all() or text.str.fullmatch(r"-?\d{4,}").any():
            self._has_decimal_points.add(name)
        elif dotted.any():
            first = int(dotted.argmax())
            raise AmbiguousFormatError(
                f"In column {quoted(name)}, the point of {quoted(text.iloc[first])} in "
                f"{table.place(first)} could mark decimals or thousands; "
                f"pass {mark_options(decimal='.')} or else "
                f"{mark_options(decimal=',', thousands='.')}."
            )

    def _days(self, table: Table, name: str, kind: str) -> Floats:
        if kind == "date":
            self._orders[name] |= detect_orders(column_text(table.frame[name]))
            kind = date_kind(self._orders[name])
        parsed = parse_dates(table, name, kind)
        if parsed.stray.any():
            error = stray_cell_error(table, name, kind, parsed.stray, _REMEDY)
            is_ambiguous = kind == "date" and not self._orders[name]
            if is_ambiguous and not parse_dates(table, name, "day-first-date").stray.any():
                raise AmbiguousFormatError(*error.args)
            raise error
        return parsed.values

    def _match_schema(self, table: Table) -> Table:
        """Rename or reshape items that come in another form than the model was fitted on."""
        frame, width = table.frame, self._schema.array_width
        name, kind = self._schema.only_item or ("", "")
        if table.is_libsvm:
            return self._with_zero_columns(table)
        if table.is_array and kind == "vector":
            cells = as_cells(frame.to_numpy()).set_axis(frame.index)
            return replace(table, frame=cells.to_frame(name), is_array=False)
        if table.is_array and width not in (None, frame.shape[1]):
            raise InputError(
                f"The array has {counted(frame.shape[1], 'column')}, but the model was fitted on "
                f"{width}; give vectors of that length."
            )
        if table.is_array or table.find(name or "0") is not None:
            return table
        if table.own_item and kind in ("text", table.own_item[1]) and not table.is_listing:
            return replace(table, frame=frame[[table.own_item[0]]].set_axis([name], axis=1))
        if self._item_column is None and (kind in ("image", "vector") or width is not None):
            looks_right = holds_image_names if kind == "image" else holds_vectors
            alike = [column for column in frame if looks_right(frame[column])]
            self._item_column = alike[0] if len(alike) == 1 else None
        if self._item_column is None:
            return table
        if kind:
            return replace(table, frame=frame.rename(columns={self._item_column: name}))
        vectors = np.stack(read_vectors(table, self._item_column, width))
        frame = pd.DataFrame(vectors, frame.index).rename(columns=str)
        return replace(table, frame=frame, is_array=True)

    def _with_zero_columns(self, table: Table) -> Table:
        """Add the all-zero columns that LIBSVM text leaves out.

        Only the lowest and highest index can show whether a file counts from 0 or from 1.
        """
        known = sorted(int(name) for name in self._schema.features if name.isdecimal())
        given = {int(name) for name in table.frame.columns if name.isdecimal()}
        if known and (known[0] == 0) != (0 in given):
            out_of_range = known[-1] + 1 if known[0] == 0 else 0
            if out_of_range in given:
                place = table.place(int(table.frame[str(out_of_range)].ne(0).argmax()))
                # A file that has one more column than the model may yet come to an index 0.
                raise (AmbiguousFormatError if out_of_range else InputError)(
                    f"Index {out_of_range} occurs in {place}, but the model was fitted on indices "
                    f"{known[0]} to {known[-1]}; number both files from the same base."
                )
        absent = [str(index) for index in known if index not in given]
        return replace(
            table, frame=table.frame.reindex(columns=[*table.frame, *absent], fill_value=0.0)
        )

    def _find_features(self, table: Table) -> dict[str, str]:
        features = self._schema.features
        found = {name: match for name in features if (match := table.find(name)) is not None}
        if missing := [name for name in features if name not in found]:
            table.check_not_below_a_title(missing[0])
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
