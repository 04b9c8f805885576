"""Split CSV and TSV text into records of cells."""

import csv
import importlib.util
import io
import itertools
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from marginlearn._base.errors import InputError, option
from marginlearn.data import limits
from marginlearn.data.formats.table import VALUE, name_key

# The csv module's limit on a cell is shorter than many a document, and belongs to the whole
# process. A second instance of the module has a limit of its own. The parsers of Arrow and pandas
# have none, but let a stray quotation mark swallow rows without an error.
_SPEC: Any = importlib.util.find_spec("_csv")
_csv: Any = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(_csv)
_csv.field_size_limit(limits.LINE_CHARACTERS)

_SAMPLED_ROWS = 200
_SAMPLED_LINES = 5000
_CLOSED_EARLY = re.compile(r'(^|\t)"[^"\t]+"[^"\t\r\n]')
_LEFT_OPEN = re.compile(r'(^|\t)"([^"\t]|"")*+(\t|$)')


def detect_separator(start: str, expected: Collection[str], is_csv: bool) -> str | None:
    """Find what separates the cells, or return None for a single column.

    The best separator shows an expected name, and gives the first row and most others one width.
    """
    if declared := re.match(r'(?i)"?sep=(.)"?\W*?[\r\n]', start):
        return declared[1]
    lines = list(itertools.islice(io.StringIO(start, newline=""), _SAMPLED_ROWS))
    words = {name for name in expected if not name.isdecimal()}
    merits: dict[str, tuple[bool, bool, float]] = {}
    for separator in "\t;,|":  # In a tie, commas are rather decimal marks and bars part lists.
        if not (rows := _sample_rows(lines, separator)):
            return None
        widths = [len(row) for row in rows]
        usual = Counter(widths).most_common(1)[0][0]
        named = [len(row) for row in rows[:30] if not words.isdisjoint(map(name_key, row))]
        is_even = widths.count(usual) >= 0.9 * (len(widths) - widths.index(usual))
        is_table = widths[0] > 1 or (is_even and max(named, default=2) > 1)
        if is_table and (usual > 1 or (is_csv and separator == "," and widths[0] > 1)):
            merits[separator] = bool(named), widths[0] == usual, widths.count(usual) / len(widths)
    best = max(merits, key=merits.__getitem__, default=None)
    return " " if best in (None, "\t") and _is_parted_by_spaces(lines, best) else best


def _is_parted_by_spaces(lines: list[str], rival: str | None) -> bool:
    """Any sentence has spaces, so they must part numbers, and do so evenly."""
    header, *rows = _sample_rows(lines, " ")
    last = (rows or [header])[-1]
    n_values = sum(1 for cell in last if VALUE.fullmatch(cell))
    least = 1 if rival is None else len(_sample_rows(lines, rival)[-1]) + 3
    is_even = all(len(row) == len(last) for row in rows) and min(len(header), len(last)) > 1
    return is_even and n_values >= least and abs(len(header) - len(last)) <= (len(last) > 2)


def _sample_rows(lines: list[str], separator: str) -> list[list[str]]:
    records = _csv.reader(_tidied(lines, separator), delimiter=separator, skipinitialspace=True)
    return [record for record in records if "".join(record).strip()]


def _tidied(lines: Iterable[str], separator: str) -> Iterable[str]:
    """Where spaces separate cells, so do tabs, and those at the end of a line part nothing."""
    return (f"{line.expandtabs(1).strip()}\n" for line in lines) if separator == " " else lines


def delimited_records(
    lines: Iterator[str], separator: str, quote: str | None, path: Path
) -> Iterator[list[str]]:
    """Yield each row's cells. Without ``quote``, a TSV's first marks show if it quotes cells."""
    n_plain = 0
    if quote is None and separator == "\t":
        for line in lines:
            if '"' in line:
                sample = [line, *itertools.islice(lines, _SAMPLED_LINES)]
                quote = "none" if _has_no_quoting(sample) else None
                lines = itertools.chain(sample, lines)
                break
            n_plain += 1
            yield text.split("\t") if (text := line.rstrip("\r\n")) else []
    quoting = {"quoting": csv.QUOTE_NONE} if quote == "none" else {"quotechar": quote or '"'}
    reader = _csv.reader(
        _tidied(lines, separator),
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        **quoting,
    )
    n_read, remedy = 0, f"a stray quotation mark, or pass {option('quote', 'none', typed='none')}"
    try:
        for record in reader:
            n_lines = reader.line_num - n_read
            if n_lines > 1 and quote is None and _look_like_rows(record, separator):
                quote = '"'  # One warning is enough.
                warnings.warn(
                    f"The {n_lines:,} lines from line {n_plain + n_read + 1} of {path} look like "
                    f"rows, but are quoted as one cell; look for {remedy}.",
                    stacklevel=2,
                )
            n_read += n_lines
            yield record
    except _csv.Error as error:
        raise InputError(
            f"Line {n_plain + n_read + 1} of {path} cannot be split into cells ({error}); "
            f"look for {remedy} or {option('sep')}."
        ) from None


def _has_no_quoting(lines: list[str]) -> bool:
    """Tell a plain TSV, in which a quotation mark is text, from one that a spreadsheet wrote."""
    n_tabs = {line.count("\t") for line in lines if line.strip()}
    are_whole_rows = len(n_tabs) == 1 and 0 not in n_tabs
    marked = [line for line in lines if '"' in line]
    return any(map(_CLOSED_EARLY.search, marked)) or (
        are_whole_rows and any(map(_LEFT_OPEN.search, marked))
    )


def _look_like_rows(record: list[str], separator: str) -> bool:
    lines = separator.join(record).splitlines()
    # Two lines of a letter may well have a comma each.
    is_evident = separator != "," or len(lines) * len(record) > 4
    return is_evident and {line.count(separator) + 1 for line in lines} == {len(record)} != {1}
