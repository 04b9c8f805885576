"""Read JSON Lines, and tables saved as one JSON value. Nested keys give names like a.b."""

import io
import itertools
import json
import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from marginlearn._base.errors import InputError, quoted
from marginlearn.data import limits
from marginlearn.data.formats.json_layouts import rows_of_object

# Commas, comments, Markdown's fences, and the marks left by joining files or by RFC 7464.
_BETWEEN_VALUES = re.compile(r"(?:[\s,\x1e\ufeff]+|(?:#|//|```).*\n|/\*(?s:.*?)\*/)*")
_TRAILING_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+")|,(?=\s*[]}])')
_SCALARS = {int, float, bool, list, type(None)}


class _RepeatedKeyError(Exception):
    """An error for an object that gives one key two values."""


def json_frames(texts: Iterator[str], path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows in chunks, each with all the columns that have occurred so far."""
    names: dict[str, Any] = {}
    spellings: dict[str, str] = {}
    records, n_characters = {}, 0
    for number, record, size in _records(texts, path):
        records[number] = _cells(record, number, path)
        if not records[number].keys() <= names.keys():
            names |= dict.fromkeys(records[number])
            limits.check_columns(path, len(names))
        n_characters += size
        if len(records) >= limits.chunk_rows(len(names)) or n_characters >= limits.CHUNK_CHARACTERS:
            yield _frame(records, list(names), spellings, path)
            records, n_characters = {}, 0
    if records:
        yield _frame(records, list(names), spellings, path)


def records_frame(records: Iterable[Mapping[Any, Any]]) -> pd.DataFrame:
    """Make a DataFrame of mappings, with a row for each, numbered from 0."""
    rows = {number: _cells(record, number, "the list") for number, record in enumerate(records)}
    return _frame(rows, list(dict.fromkeys(itertools.chain(*rows.values()))), {}, "the list")


def _records(texts: Iterator[str], path: Path) -> Iterator[tuple[int, Any, int]]:
    """Yield each record with its row number and its length as text."""
    values = _values(texts, path)
    first = list(itertools.islice(values, 2))
    if len(first) == 1 and isinstance(first[0][1], dict) and not first[0][3]:
        rows = rows_of_object(first[0][1], path)
        if rows is not None:
            yield from ((number, row, 0) for number, row in enumerate(rows, 1))
            return
    number = 0
    for line, value, size, is_in_list in itertools.chain(first, values):
        number = number + 1 if is_in_list else max(line, number + 1)
        yield number, value, size


def _values(texts: Iterator[str], path: Path) -> Iterator[tuple[int, Any, int, bool]]:
    """Yield (line, value, length, is_in_list) for each value, and for each element of a list."""
    decode = json.JSONDecoder(object_pairs_hook=_object).raw_decode
    blocks = map(io.IncrementalNewlineDecoder(None, True).decode, itertools.chain(texts, ["\n"]))
    text, start, end, line = "", 0, 0, 1
    is_in_list, is_first = False, True
    while True:
        end = _BETWEEN_VALUES.match(text, end).end()  # type: ignore[union-attr]
        line, start = line + text.count("\n", start, end), end
        if text.startswith("]" if is_in_list else "[", start):
            is_in_list, end = not is_in_list, end + 1
            continue
        try:
            value, end = decode(text, start)
        except json.JSONDecodeError as error:
            if not (is_first or is_in_list):
                _check_length(text, start, line, path)
            # No token spans lines, so only an error in the last line may be due to a cut.
            is_cut = text.find("\n", error.pos) < 0 or text.startswith("/*", start)
            if is_cut and (more := _at_least(len(text) - start, blocks)):
                text, start, end = text[start:] + more, 0, 0
                continue
            if start == len(text) and not is_in_list:
                return
            whole = max(start, text.rfind("\n"))
            if len(mended := _TRAILING_COMMA.sub(r"\1", text[start:whole])) < whole - start:
                text, start, end = mended + text[whole:], 0, 0
                continue
            before = text[start : error.pos]
            line += (before.rstrip() if error.colno == 1 else before).count("\n")
            cause = "its list is never closed" if start == len(text) else error.msg
            raise _not_json(line, path, cause) from None
        except (ValueError, RecursionError):
            raise _not_json(line, path, "too large") from None
        except _RepeatedKeyError as error:
            raise _repeated_key(error, f"The object in line {line} of {path}") from None
        if end - start > limits.LINE_CHARACTERS and not (is_first or is_in_list):
            _check_length(text, start, line, path)
        is_first = False
        yield line, value, end - start, is_in_list


def _at_least(n_characters: int, blocks: Iterator[str]) -> str:
    """Join blocks to this length, so that a long value is parsed only a few times over."""
    taken = []
    for block in blocks:
        taken.append(block)
        if (n_characters := n_characters - len(block)) < 0:
            break
    return "".join(taken)


def _check_length(text: str, start: int, line: int, path: Path) -> None:
    most = limits.LINE_CHARACTERS
    if len(text) - start > most and text.find("\n", start, start + most) < 0:
        raise InputError(
            f"Line {line} of {path} has more than {most:,} characters, which is the limit; "
            "put each item on a line of its own."
        )


def _not_json(line: int, path: Path, cause: str) -> InputError:
    return InputError(
        f"Line {line} of {path} is not JSON ({cause}); "
        "write one whole object on each line, or one list of them all."
    )


def _repeated_key(error: _RepeatedKeyError, place: str) -> InputError:
    return InputError(f"{place} has two values for {quoted(error)}; delete or rename one.")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) < len(pairs):
        for key, value in pairs:
            if value is not result[key] and value != result[key]:
                raise _RepeatedKeyError(key)
    return result


def _cells(record: Any, number: int, source: object) -> dict[str, Any]:
    if type(record) is not dict and not isinstance(record, Mapping):
        raise InputError(
            f'Row {number} of {source} is not an object; write each as {{"name": value}}.'
        )
    try:
        return _flat(record, "", {})
    except _RepeatedKeyError as error:
        raise _repeated_key(error, f"Row {number} of {source}") from None


def _flat(record: Mapping[Any, Any], prefix: str, cells: dict[str, Any]) -> dict[str, Any]:
    for name, value in record.items():
        if prefix or type(name) is not str:
            name = f"{prefix}{name}"
        if type(value) is str:
            if not value.isascii():
                # Half of an emoji, as a cut text leaves it, is valid JSON and no valid UTF-8.
                value = value.encode(errors="replace").decode()
        elif type(value) not in _SCALARS and isinstance(value, Mapping):
            _flat(value, f"{name}.", cells)
            continue
        if name in cells:
            raise _RepeatedKeyError(name)
        cells[name] = value
    return cells


def _frame(
    records: dict[int, dict[str, Any]], names: list[str], spellings: dict[str, str], source: object
) -> pd.DataFrame:
    """Make a chunk, with one column for keys that differ only in case and never share a row.

    ``spellings`` maps each key to its column, and is kept from chunk to chunk.
    """
    firsts: dict[str, str] = {}
    for name in names:
        first = firsts.setdefault(unicodedata.normalize("NFC", name).casefold().strip(), name)
        if spellings.setdefault(name, first if first == name else "") == name:
            continue
        shared = next((n for n, row in records.items() if name in row and first in row), None)
        if shared is not None and spellings[name]:
            raise InputError(
                f"Row {shared} of {source} has both {quoted(first)} and {quoted(name)}, which "
                "earlier rows use as one key; spell them alike, or rename one."
            )
        if shared is not None:
            spellings[name] = name
            continue
        if not spellings[name]:
            spellings[name] = first
            message = f"Read the key {quoted(name)} of {source} as {quoted(first)}."
            warnings.warn(message, stacklevel=2)
        for row in records.values():
            if name in row:
                row[first] = row.pop(name)
    columns = [name for name in names if spellings[name] == name]
    # As objects, or one missing cell would turn a column of long ids into rounded floats.
    return pd.DataFrame(list(records.values()), list(records), columns, dtype=object)
