"""Turn a tree of values into JSON and arrays, and back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from marginlearn._base.errors import InputError

_PLAIN = (type(None), bool, int, float, str)


@dataclass(frozen=True)
class Record:
    """The stored form of an object: the name of its type, and its named fields."""

    kind: str
    state: dict[str, Any]


def encode(value: Any, place: str, arrays: dict[str, NDArray[Any]]) -> Any:
    """Return a value's JSON. Its arrays go to ``arrays``, named by their path from ``place``."""

    def entries(items: Mapping[str, Any]) -> dict[str, Any]:
        # A key may be a user's column name, which need not suit a file's name.
        return {
            key: encode(item, f"{place}/{key if key.isidentifier() else number}", arrays)
            for number, (key, item) in enumerate(items.items())
        }

    match value:
        case list() | tuple():
            return [encode(item, f"{place}/{number}", arrays) for number, item in enumerate(value)]
        case dict():
            return {"mapping": entries(value)}
        case Record(kind, state):
            return {"kind": kind, "state": entries(state)}
        case np.ndarray(dtype=dtype) if dtype.kind == "O":
            cells = np.array([_plain(each, place) for each in value.flat], dtype=object)
            return {"objects": cells.reshape(value.shape).tolist()}
        case np.ndarray():
            arrays[place] = value
            return {"array": place}
    return _plain(value, place)


def decode(encoded: Any, array_at: Callable[[str], NDArray[Any]]) -> Any:
    """Return the value that `encode` was given, with lists for tuples."""
    match encoded:
        case list():
            return [decode(item, array_at) for item in encoded]
        case {"array": place}:
            return array_at(place)
        case {"objects": cells}:
            return np.array(cells, dtype=object)
        case {"mapping": dict(items)}:
            return {key: decode(item, array_at) for key, item in items.items()}
        case {"kind": str(kind), "state": dict(state)}:
            return Record(kind, decode({"mapping": state}, array_at))
    return encoded


def map_records(tree: Any, change: Callable[[Record], Any]) -> Any:
    """Replace each record in a tree, the innermost first."""
    match tree:
        case list():
            return [map_records(item, change) for item in tree]
        case dict():
            return {key: map_records(item, change) for key, item in tree.items()}
        case Record(kind, state):
            return change(Record(kind, map_records(state, change)))
    return tree


def _plain(value: Any, place: str) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    if not isinstance(value, _PLAIN):
        raise InputError(
            f"Cannot save {place}, a {type(value).__name__}; use numbers, text or arrays."
        )
    return value
