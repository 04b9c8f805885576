"""Read a workbook's sheet as the records that saving it as CSV would give."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO

from python_calamine import CalamineWorkbook

from marginlearn._base.errors import InputError, listed, option, quoted, suggestion
from marginlearn.data import limits
from marginlearn.data.formats.table import cell_text

_PLACE = re.compile(rb' r="([A-Z]{1,7})([0-9]{1,10})"[^<>/]*>')


def sheet_records(
    file: BinaryIO, path: Path, name: str | None, decimal: str
) -> Iterator[list[str]]:
    _check_size(file, path)
    book = CalamineWorkbook.from_filelike(file)
    if name is None:
        filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
        name = (filled or book.sheet_names)[0]
        if len(filled) > 1:
            remedy = f"pass {option('sheet')} for {listed(filled[1:])}"
            warnings.warn(f"Read sheet {quoted(name)} of {path}; {remedy}.", stacklevel=2)
    elif name not in book.sheet_names:
        raise InputError(
            f"{path} has no sheet {quoted(name)}. {suggestion(name, book.sheet_names)}"
        )
    for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False):
        yield [cell_text(cell, decimal) for cell in row]


def _check_size(file: BinaryIO, path: Path) -> None:
    """Refuse a workbook with a sheet that is too large.

    calamine fills a sheet's whole rectangle, and ends the process if memory runs out.
    """
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(file) as archive:  # .xls is no zip.
        members = archive.infolist()
        limits.check_unpacking(path, path.stat().st_size, sum(each.file_size for each in members))
        for member in members:
            if re.fullmatch(r"xl/worksheets/[^/]*\.xml", member.filename):
                with archive.open(member) as sheet:
                    n_rows, n_columns = _extent(sheet)
                if n_rows * n_columns > limits.SHEET_CELLS:
                    raise InputError(
                        f"A sheet of {path} reaches to row {n_rows:,} and column {n_columns:,}, "
                        f"and the limit is {limits.SHEET_CELLS:,} cells; delete stray cells, "
                        "or save the table as CSV."
                    )
    file.seek(0)


def _extent(sheet: IO[bytes]) -> tuple[int, int]:
    """Find the last row and column with a value. A sheet's declared extent may be false."""
    n_rows, n_columns, overlap = 0, 0, b""
    while block := sheet.read(2**20):
        if places := _PLACE.findall(overlap + block):
            columns, rows = map(set, zip(*places, strict=True))
            n_rows = max(n_rows, *map(int, rows))
            n_columns = max(n_columns, *map(_column_number, columns))
        overlap = block[-200:]
    return n_rows, n_columns


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
