"""JSON Lines, or one JSON list: an object for each row. Nested objects give names such as a.b."""

import json
from typing import Any

import pandas as pd

from marginlearn._base.errors import InputError


def parse_json(text: str, source: str) -> pd.DataFrame:
    if text.lstrip().startswith("["):
        records = dict(enumerate(_parse(text, 1, source), 1))
    else:
        # Not splitlines, which also breaks at separators that JSON allows within a string.
        lines = enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1)
        records = {number: _parse(line, number, source) for number, line in lines if line.strip()}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise InputError(
                f'Row {number} of {source} is not an object; write each as {{"name": value}}.'
            )
    # As objects, or one missing cell would turn a column of long ids into rounded floats.
    return pd.DataFrame([*map(_flat, records.values())], index=list(records), dtype=object)


def _parse(text: str, first_line: int, source: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        line = first_line + getattr(error, "lineno", 1) - 1
        raise InputError(
            f"Line {line} of {source} is not JSON ({getattr(error, 'msg', 'too large')}); "
            "write one whole object on each line, or one list of them all."
        ) from None


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            cells |= _flat(value, f"{prefix}{name}.")
        else:
            # Half of an emoji, as a cut text leaves it, is valid JSON and no valid UTF-8.
            is_text = isinstance(value, str)
            cells[prefix + name] = value.encode(errors="replace").decode() if is_text else value
    return cells
