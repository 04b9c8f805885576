"""Read JSON Lines or one JSON list, with an object a row. Nested keys give names like a.b."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from marginlearn._base.errors import InputError
from marginlearn.data import limits
from marginlearn.data.formats.text import split_lines


def json_frames(texts: Iterator[str], path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows in chunks, each with all the columns that have occurred so far."""
    names: dict[str, Any] = {}
    records, n_characters = {}, 0
    for number, record, size in _records(texts, path):
        if not isinstance(record, dict):
            raise InputError(
                f'Row {number} of {path} is not an object; write each as {{"name": value}}.'
            )
        records[number] = _flat(record)
        names |= records[number]
        limits.check_columns(path, len(names))
        n_characters += size
        if len(records) >= limits.chunk_rows(len(names)) or n_characters >= limits.CHUNK_CHARACTERS:
            yield _frame(records, list(names))
            records, n_characters = {}, 0
    if records:
        yield _frame(records, list(names))


def _records(texts: Iterator[str], path: Path) -> Iterator[tuple[int, Any, int]]:
    """Yield each record with its row number and its length as text. A list is parsed whole."""
    start = next(texts, "")
    texts = itertools.chain([start], texts)
    if start.lstrip().startswith("["):
        for number, record in enumerate(_parse("".join(texts), 1, path), 1):
            yield number, record, 0
        return
    for number, line in enumerate(split_lines(texts, path), 1):
        if not line.isspace():
            yield number, _parse(line.rstrip("\r\n"), number, path), len(line)


def _frame(records: dict[int, dict[str, Any]], names: list[str]) -> pd.DataFrame:
    # As objects, or one missing cell would turn a column of long ids into rounded floats.
    return pd.DataFrame(list(records.values()), list(records), names, dtype=object)


def _parse(text: str, first_line: int, path: Path) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"Line {line} of {path} is not JSON ({getattr(error, 'msg', 'too large')}); "
            "write one whole object on each line, or one list of them all."
        ) from None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        elif isinstance(value, str):
            # Half of an emoji, as a cut text leaves it, is valid JSON and no valid UTF-8.
            cells[prefix + name] = value.encode(errors="replace").decode()
        else:
            cells[prefix + name] = value
    return cells
