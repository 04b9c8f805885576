"""Read Weka's ARFF files, dense or sparse, with liac-arff."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import arff
import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, counted, quoted
from marginlearn.data import limits

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_VALUE = rf"""\s*(?:{_QUOTED}|[^\s,'"{{}}]+)\s*"""
_ATTRIBUTE = re.compile(
    rf"@attribute\s+(?P<name>{_QUOTED}|[^\s{{]+)\s*(?:(?P<values>\{{{_VALUE}(?:,{_VALUE})*\}})"
    r"|(?P<kind>numeric|real|integer|string|date)\b\s*(?P<format>.*))",
    re.IGNORECASE,
)
_BEFORE_COMMENT = re.compile(rf"""((?:{_QUOTED}|[^'"])*?)\s%""")
# Java's patterns for dates, and C's.
_DIRECTIVES = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "EEEE": "%A", "EEE": "%a"}
_DIRECTIVES |= {"M": "%m", "d": "%d", "D": "%j", "H": "%H", "h": "%I", "m": "%M", "s": "%S"}
_DIRECTIVES |= {"S": "%f", "a": "%p", "Z": "%z", "X": "%z", "z": "%Z"}


def arff_frames(lines: Iterable[str], path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows in chunks, indexed by their line numbers."""
    attributes: list[re.Match[str]] = []
    number, line = 0, ""

    def simplified() -> Iterator[str]:
        # liac-arff lacks dates, rounds long ids and cuts 1.5 to 1 if it was declared an integer.
        # So it is told that all attributes but the nominal ones are strings.
        nonlocal number, line
        yield "@relation table"
        in_data = False
        for number, line in enumerate(lines, 1):  # noqa: B007
            text = match[1] if "%" in line and (match := _BEFORE_COMMENT.match(line)) else line
            if in_data:
                yield text
            elif attribute := _ATTRIBUTE.fullmatch(text.strip()):
                attributes.append(attribute)
                limits.check_columns(path, len(attributes))
                yield f"@attribute {len(attributes)} {attribute['values'] or 'string'}"
            elif in_data := text.strip().lower() == "@data":
                yield "@data"
            elif not re.match(r"\s*(%|@relation|$)", text, re.IGNORECASE):
                raise arff.BadAttributeType
        if not in_data:
            raise InputError(f"{path} has no @data line; check that it was saved whole.")

    def records() -> Iterator[Any]:
        try:
            content = arff.load(simplified(), return_type=arff.DENSE_GEN)
            yield [kind for _, kind in content["attributes"]]
            yield from content["data"]
        except InputError:
            raise
        except (arff.ArffException, ValueError) as error:
            cause = _cause(error, len(attributes))
            raise InputError(f"Line {number} of {path}, {quoted(line.strip())}, {cause}.") from None

    source = records()
    kinds = next(source)
    rows, n_characters = {}, 0
    for row in source:
        rows[number] = row
        n_characters += len(line)
        if len(rows) >= limits.chunk_rows(len(row)) or n_characters >= limits.CHUNK_CHARACTERS:
            yield _frame(rows, attributes, kinds, path)
            rows, n_characters = {}, 0
    if rows:
        yield _frame(rows, attributes, kinds, path)


def _cause(error: Exception, n_attributes: int) -> str:
    if isinstance(error, arff.BadAttributeType):
        return (
            "declares no attribute that can be read; write @attribute, a name, and numeric, "
            "string, date or {a,'b c'}, and put @data above the rows"
        )
    if isinstance(error, arff.BadNominalValue):
        return "has a value that its @attribute does not list; add it there, or write ? for it"
    return (
        f"is no row of {counted(n_attributes, 'value')} below @data; part them by commas, "
        "quote those with spaces, and leave out weights"
    )


def _frame(
    rows: dict[int, list[Any]], attributes: list[re.Match[str]], kinds: list[Any], path: Path
) -> pd.DataFrame:
    cells, numbers, columns = np.array(list(rows.values()), object), list(rows), {}
    for n, (attribute, kind) in enumerate(zip(attributes, kinds, strict=True)):
        try:
            columns[n] = _column(cells[:, n], attribute, kind)
        except ValueError:
            row = next(r for r in range(len(cells)) if not _fits(cells[r, n : n + 1], attribute))
            raise InputError(
                f"Line {numbers[row]} of {path} has {quoted(cells[row, n])} for "
                f"{quoted(attribute[0])}; mend it, write ? for it, or declare a string."
            ) from None
    names = [_unquoted(each["name"]) for each in attributes]
    return pd.DataFrame(columns).set_axis(numbers).set_axis(names, axis=1)


def _column(cells: Any, attribute: re.Match[str], categories: Any = None) -> Any:
    if attribute["values"]:
        return pd.Categorical(cells, pd.Index(categories, dtype="str").dropna().unique())
    kind = attribute["kind"].lower()
    if kind == "string":
        return pd.array(cells, "str")
    if kind == "date":
        pattern = re.sub(r"'([^']*)'|([A-Za-z])\2*", _directive, _unquoted(attribute["format"]))
        return pd.to_datetime(cells, format=pattern or "ISO8601", utc=True).tz_localize(None)
    values = cells.astype(np.float64)
    if kind == "integer" or (np.abs(values) >= 2**53).any():
        exact = [int(cell) if re.fullmatch(r"[+-]?\d+", cell or "") else None for cell in cells]
        pairs = zip(exact, values.tolist(), strict=True)
        return pd.Series(
            [value if whole is None else whole for whole, value in pairs], dtype=object
        )
    return values


def _fits(cells: Any, attribute: re.Match[str]) -> bool:
    try:
        _column(cells, attribute)
    except ValueError:
        return False
    return True


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if re.fullmatch(_QUOTED, text) else text


def _directive(field: re.Match[str]) -> str:
    return field[1] or _DIRECTIVES.get(field[0]) or _DIRECTIVES.get(field[2], field[0])
