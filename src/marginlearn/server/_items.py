"""Turn a request's items into rows of a table, in which no cell is ever read as a path."""

import base64
import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, counted, listed, quoted
from marginlearn.data import Table, name_key
from marginlearn.server import _limits as limits

# Not 1,461 or 01/02/2024, which the readers settle by looking at the other rows.
_UNAMBIGUOUS = re.compile(r"|[+-]?\d+(\.\d+)?|\d{4}-\d\d-\d\d([T ][\d:.+Z-]+)?")
_PARSED_KINDS = ("number", "date")


class Row(NamedTuple):
    position: int  # of its item in the request
    cells: Any


@dataclass(frozen=True)
class Items:
    """The rows of one request."""

    rows: list[Row]
    columns: tuple[str, ...] | int  # their names, or the length of plain vectors
    ids: list[Any]
    are_independent: bool = True  # Each row reads the same, whatever rows come with it.

    def table(self, rows: Sequence[Row]) -> Table:
        """Make a table of some of these rows, or of others with the same columns."""
        positions, cells = [row.position for row in rows], [row.cells for row in rows]
        if isinstance(self.columns, int):
            frame = pd.DataFrame(np.stack(cells), positions)
            return Table(frame, "the request", array_width=self.columns)
        # As objects, so that no cell's type depends on another row.
        return Table(pd.DataFrame(cells, positions, self.columns, dtype=object), "the request")


class _Image(bytes):
    """An image file's content. Where a path would have been the id, its hash is."""

    def __str__(self) -> str:
        return hashlib.sha256(self).hexdigest()[:16]


@dataclass(frozen=True)
class Reader:
    """Reads items for a model with these features and this id column."""

    features: Mapping[str, str]  # each column's kind
    id: str | None

    def read(self, items: Sequence[Any], per_position: int = 1) -> Items:
        """Check the items' forms. The model checks their cells."""
        positions = [number // per_position for number in range(len(items))]
        numbered = list(zip(positions, items, strict=True))
        if self._takes_arrays and all(isinstance(item, list) for item in items):
            width = len(items[0]) if self._only_kind == "sparse" else len(self.features)
            rows = [Row(at, _vector(item, width, at)) for at, item in numbered]
            return Items(rows, width, list(range(len(items))))
        records = [self._record(item, at) for at, item in numbered]
        kinds = self._kinds_of(records)
        for name in (name for name, kind in kinds.items() if kind == "image"):
            for at, record in zip(positions, records, strict=True):
                record[name] = _image(record.get(name), at)
        parsed = [name for name, kind in kinds.items() if kind in _PARSED_KINDS]
        cells = (record.get(name) for record in records for name in parsed)
        are_plain = all(_UNAMBIGUOUS.fullmatch(cell) for cell in cells if isinstance(cell, str))
        rows = [
            Row(at, [*map(each.get, kinds)]) for at, each in zip(positions, records, strict=True)
        ]
        return Items(rows, tuple(kinds), self._ids(records, [*kinds]), are_plain)

    def _record(self, item: Any, position: int) -> dict[str, Any]:
        if isinstance(item, dict):
            return _flat(item)
        if isinstance(item, str) and self._string_column is not None:
            return {self._string_column: item}
        if isinstance(item, list) and self._only_kind == "vector":
            return dict.fromkeys(self.features, item)
        if isinstance(item, list) and {*self.features.values()} == {"number"}:
            vector = _vector(item, len(self.features), position)
            return dict(zip(self.features, vector.tolist(), strict=True))
        raise InputError(f"Item {position} is {quoted(item)}; give {self._form}.")

    def _kinds_of(self, records: list[dict[str, Any]]) -> dict[str, str]:
        """Return every column that some record has, with its kind if it is a feature."""
        names = sorted({name for record in records for name in record})
        if len(names) > (most := len(self.features) + limits.SPARE_COLUMNS):
            raise InputError(
                f"The items have {len(names):,} columns, and the limit is {most:,}; "
                "leave out those that are not read."
            )
        kinds = {name: self._kind(name) for name in names}
        # A model of one image that lacks its column would take any other that holds paths.
        if not kinds or (self._only_kind == "image" and "image" not in kinds.values()):
            raise InputError(f"The items lack what the model reads; give {self._form}.")
        return kinds

    def _kind(self, name: str) -> str:
        """Find the kind of a column that the model may take for a feature, however it is spelt."""
        return self._kinds_by_key.get(name_key(name), "")

    def _ids(self, records: list[dict[str, Any]], names: list[str]) -> list[Any]:
        key = self.id and name_key(self.id)
        name = next((each for each in names if name_key(each) == key), None) if key else None
        if name is None or self._kind(name) == "image":
            return list(range(len(records)))
        return [record.get(name) for record in records]

    @cached_property
    def _kinds_by_key(self) -> dict[str, str]:
        # Of features that are spelt alike, an image comes last and so decides.
        features = sorted(self.features.items(), key=lambda each: each[1] == "image")
        return {name_key(name): kind for name, kind in features}

    @cached_property
    def _only_kind(self) -> str | None:
        return next(iter(self.features.values())) if len(self.features) == 1 else None

    @cached_property
    def _takes_arrays(self) -> bool:
        counted_from_0 = {str(number): "number" for number in range(len(self.features))}
        return self._only_kind == "sparse" or [*self.features.items()] == [*counted_from_0.items()]

    @cached_property
    def _string_column(self) -> str | None:
        """The column that a bare string fills. Documents are searched by any of their texts."""
        wanted = "image" if self._only_kind == "image" else "text"
        return next((name for name, kind in self.features.items() if kind == wanted), None)

    @cached_property
    def _form(self) -> str:
        if self._takes_arrays or self._only_kind == "vector":
            return "each item as a list of numbers"
        alone = {"text": "a text or ", "image": "an image in base 64 or "}
        columns = f"an object with {listed(self.features)}"
        return f"each item as {alone.get(self._only_kind or '', '')}{columns}"


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Name the cells of nested objects as in a file of JSON Lines: a.b."""
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            # pandas fails on a whole number that no float holds, and the readers take its digits.
            is_long = isinstance(value, int) and value.bit_length() > 63
            cells[prefix + name] = str(value) if is_long else value
    return cells


def _vector(item: list[Any], width: int, position: int) -> np.ndarray:
    try:
        if item and len(item) == width and {*map(type, item)} <= {int, float, type(None)}:
            return np.array(item, np.float64)
    except OverflowError:
        pass
    raise InputError(
        f"Item {position} is no list of {counted(width or 1, 'number')}; "
        "give vectors like those that the model was fitted on."
    )


def _image(cell: Any, position: int) -> _Image | None:
    """Decode base 64, bare or as a data URL."""
    if cell is None or cell == "":
        return None
    try:
        digits = "".join(re.sub(r"^data:[^,]*;base64,", "", cell).split())
        return _Image(base64.b64decode(digits, validate=True))
    except (TypeError, ValueError):
        raise InputError(
            f"The image of item {position} is not in base 64; send the file's content, "
            "since the server opens no path or URL."
        ) from None
