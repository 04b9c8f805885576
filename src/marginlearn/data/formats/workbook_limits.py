"""Check a workbook before it is read.

calamine fills a sheet's whole rectangle, and ends the process if memory runs out. So it first
reads the workbook in a process of its own, whose memory is limited.
"""

import json
import os
import re
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress
from io import BytesIO
from pathlib import Path

from marginlearn._base.errors import InputError
from marginlearn.data import limits

# calamine takes 32 bytes for each cell of a rectangle, and more for those that are filled.
_MEMORY, _MEMORY_PER_BYTE = 40 * limits.SHEET_CELLS, 30
_PLACE = re.compile(rb' r="([A-Z]{1,7})([0-9]{1,10})"[^<>/]*>')
_MEASURE = """
import contextlib, json, sys
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum
with contextlib.suppress(ImportError, ValueError, OSError):
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]),) * 2)
ends = {}
with contextlib.suppress(CalamineError):
    book = CalamineWorkbook.from_filelike(sys.stdin.buffer)
    for sheet in book.sheets_metadata:
        if sheet.typ == SheetTypeEnum.WorkSheet:
            ends[sheet.name] = book.get_sheet_by_name(sheet.name, load_merged_cells=False).end
print(json.dumps(ends))
"""


def checked_sheets(content: bytes, path: Path) -> list[str]:
    """Refuse a workbook that is too large, and name its worksheets that are not empty."""
    unpacked = len(content)
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(BytesIO(content)) as archive:  # not .xls
        unpacked = max(unpacked, sum(member.file_size for member in archive.infolist()))
        limits.check_unpacking(path, len(content), unpacked)
        _check_xlsx(archive, path)
    done = subprocess.run(
        [sys.executable, "-P", "-c", _MEASURE, str(_MEMORY + _MEMORY_PER_BYTE * unpacked)],
        input=content,
        capture_output=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )
    if done.returncode == 1 and b"MemoryError" not in done.stderr:  # an exception, not an abort
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise InputError(f"{path} cannot be read as excel ({cause}); save it again.")
    if done.returncode:
        raise too_large(path)
    ends = {name: end for name, end in json.loads(done.stdout.splitlines()[-1]).items() if end}
    for row, column in ends.values():
        _check_extent(path, row + 1, column + 1)
    return list(ends)


def _check_xlsx(archive: zipfile.ZipFile, path: Path) -> None:
    """Find a stray cell where the file shows its place, and formulas that have no values."""
    names, has_formulas = archive.namelist(), False
    for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, names):
        n_rows, n_columns, block = 0, 0, b""
        with archive.open(name) as sheet:
            while more := sheet.read(2**20):
                block = block[-200:] + more
                has_formulas |= b"</f>" in block
                if places := _PLACE.findall(block):
                    columns, rows = map(set, zip(*places, strict=True))
                    n_rows = max(n_rows, *map(int, rows))
                    n_columns = max(n_columns, *map(_column_number, columns))
        _check_extent(path, n_rows, n_columns)
    # Libraries that write formulas calculate none, and ask the spreadsheet to do so on loading.
    settings = archive.read("xl/workbook.xml") if "xl/workbook.xml" in names else b""
    if has_formulas and b'fullCalcOnLoad="1"' in settings:
        warnings.warn(
            f"{path} has formulas that no spreadsheet has calculated, which may read as blank "
            "or 0; open it in one, and save it.",
            stacklevel=2,
        )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _check_extent(path: Path, n_rows: int, n_columns: int) -> None:
    if n_rows * n_columns > limits.SHEET_CELLS:
        raise too_large(path, f"reaches to row {n_rows:,} and column {n_columns:,}")


def too_large(path: Path, cause: str = "is too large to hold") -> InputError:
    return InputError(
        f"A sheet of {path} {cause}, and the limit is {limits.SHEET_CELLS:,} cells; "
        "delete stray cells, or save the table as CSV."
    )
