"""Find the rows of a table that was saved as one JSON object, as by pandas or a web service."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from marginlearn._base.errors import InputError, listed, quoted


def rows_of_object(document: dict[str, Any], path: Path) -> list[Any] | None:
    """Return the rows in a file's only object, or None if the object is itself a row."""
    values = list(document.values())
    # A file of JSON Lines may well have one row, with lists or objects among its cells.
    is_lines = bool({".jsonl", ".ndjson"} & {*map(str.lower, path.suffixes)})
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list) and _all(data, list):
        if len(set(map(str, names))) < len(names) or {*map(len, data)} != {len(names)}:
            raise InputError(
                f"The 'columns' of {path} do not name each cell of its 'data' once; mend them."
            )
        rows = [dict(zip(map(str, names), row, strict=True)) for row in data]
        return _with_keys(document.get("index") or range(len(rows)), rows)
    if document.keys() == {"schema", "data"} and isinstance(data, list) and _all(data, dict):
        if isinstance(document["schema"], dict) and document["schema"].get("primaryKey") == [
            "index"
        ]:
            return _with_keys([row.pop("index", None) for row in data], data)
        return data
    lists = dict(_lists_of_objects(document))
    if lists and not (is_lines and len(document) > 1):
        if len(lists) > 1:
            raise InputError(
                f"{path} has several lists of objects, {listed(lists)}; "
                "save the one with the rows as a file of its own."
            )
        ((name, rows),) = lists.items()
        return _announced(rows, path, f"the list {quoted(name)} as the rows")
    if len(values) > 1 and _all(values, list) and len({*map(len, values)}) == 1:
        if is_lines and all(_all(each, int | float) for each in values):
            return None
        rows = [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return _announced(rows, path, "each list as a column")
    if _all(values, dict) and values[0]:
        return _rows_of_objects(document, path, is_lines)
    return None


def _rows_of_objects(document: dict[str, Any], path: Path, is_lines: bool) -> list[Any] | None:
    """Read an object of objects, each of which may be a column or a row."""
    objects = list(document.values())
    keys = list(objects[0])
    if any(each.keys() != objects[0].keys() for each in objects):
        return _with_keys(document, objects) if _are_numbers(document) else None
    rows = [{name: column[key] for name, column in document.items()} for key in keys]
    if _are_numbers(keys):
        return _with_keys(keys, rows)
    if _are_numbers(document):
        return _with_keys(document, objects)
    if is_lines or len(objects) == 1:
        return None
    # A column's cells are of one type, and a row's seldom are.
    if _are_uniform(objects) == _are_uniform(rows):
        raise InputError(
            f"The objects in {path}, such as {listed(document, 2)}, may be rows or columns; save "
            "a list with an object for each row, as pandas does with orient='records'."
        )
    if _are_uniform(objects):
        return _announced(_with_keys(keys, rows), path, "each object as a column")
    return _announced(_with_keys(document, objects), path, "each object as a row")


def _lists_of_objects(document: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if isinstance(value, dict):
            yield from _lists_of_objects(value, f"{prefix}{name}.")
        elif isinstance(value, list) and _all(value, dict):
            yield prefix + name, value


def _with_keys(keys: Iterable[Any], rows: list[Any]) -> list[Any]:
    """Put the rows' keys in a column, named as a CSV file's index is, unless they only count."""
    keys = list(keys)
    if len(keys) != len(rows) or [*map(str, keys)] == [*map(str, range(len(rows)))]:
        return rows
    return [{"column 1": key} | row for key, row in zip(keys, rows, strict=True)]


def _announced(rows: list[Any], path: Path, reading: str) -> list[Any]:
    warnings.warn(f"In {path}, read {reading}; if it is one row, put it in [ ].", stacklevel=2)
    return rows


def _all(values: list[Any], kind: Any) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _are_numbers(keys: Iterable[str]) -> bool:
    return all(key.isdecimal() for key in keys)


def _are_uniform(objects: list[dict[str, Any]]) -> bool:
    kinds = ({isinstance(v, str) for v in each.values() if v is not None} for each in objects)
    return all(len(each) <= 1 for each in kinds)
