"""Read a workbook's sheet as the records that saving it as CSV would give."""

import unicodedata
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from decimal import Decimal
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    PasswordError,
    SheetVisibleEnum,
)

from marginlearn._base.errors import InputError, listed, option, quoted, suggestion
from marginlearn.data.formats.table import cell_text, name_key
from marginlearn.data.formats.workbook_limits import checked_sheets, too_large

_EXACT, _LONGEST_ID = 2.0**53, 1e21
_ZIP, _COMPOUND_FILE = b"PK", b"\xd0\xcf\x11\xe0"


def sheet_records(
    file: BinaryIO, path: Path, name: str | None, decimal: str, expected: Collection[str] = ()
) -> Iterator[list[str]]:
    """Yield the rows of the named sheet, or else of the first visible one with a table."""
    content = file.read()
    if not content.startswith((_ZIP, _COMPOUND_FILE)):
        is_markup = content.lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"<")
        raise InputError(
            f"{path} cannot be read as excel, for it is "
            + ("HTML or XML" if is_markup else "no workbook")
            + "; open it in a spreadsheet and save it as .xlsx"
            + ("." if is_markup else f", or if it is text pass {option('format', 'csv')}.")
        )
    filled = checked_sheets(content, path)
    book = _open(content, path)
    name = _chosen_sheet(book, filled, name, path, expected)
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # in ODS
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    rows = sheet.to_python(skip_empty_area=False)
    _fill_merged_cells(rows, merged, path)
    has_warned = False
    for number, row in enumerate(rows, 1):
        cells = [cell_text(cell, decimal) for cell in row]
        for n, cell in enumerate(row):
            if type(cell) is float and _EXACT <= abs(cell) < _LONGEST_ID:
                cells[n] = str(int(Decimal(repr(cell))))
                if not has_warned:
                    has_warned = True
                    warnings.warn(
                        f"Row {number} of {path} has the number {cells[n]}, whose last digits a "
                        "workbook does not keep; if it is an id, save its column as text.",
                        stacklevel=2,
                    )
        yield cells


def _open(content: bytes, path: Path) -> CalamineWorkbook:
    try:
        with suppress(CalamineError):
            return CalamineWorkbook.from_filelike(BytesIO(content))
        return CalamineWorkbook.from_path(path)  # Only with a suffix does it tell why it fails.
    except PasswordError:
        raise InputError(f"{path} is protected by a password; save a copy without one.") from None
    except CalamineError as error:
        if "limit exceeded" in str(error).lower():
            raise too_large(path) from None
        raise


def _chosen_sheet(
    book: CalamineWorkbook,
    filled: list[str],
    name: str | None,
    path: Path,
    expected: Collection[str],
) -> str:
    if name is not None:
        for each in [name] if name in book.sheet_names else book.sheet_names:
            if _folded(each) == _folded(str(name)):
                return each
        hint = suggestion(name, book.sheet_names)
        raise InputError(f"{path} has no sheet {quoted(name)}. {hint}")
    shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]

    def has_table(name: str) -> bool:
        """Tell the table from a cover or notes, by its names if any are expected."""
        rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(nrows=50)
        cells = {name_key(str(cell)) for row in rows for cell in row}
        return len(rows) > 1 and not (expected and cells.isdisjoint(expected))

    visible = [each for each in filled if each in shown] or filled or book.sheet_names[:1]
    name = next(filter(has_table, visible if visible[1:] else []), visible[0])
    others = [each for each in filled if each != name]
    if others:
        remedy = f"pass {option('sheet')} for {listed(others)}"
        warnings.warn(f"Read sheet {quoted(name)} of {path}; {remedy}.", stacklevel=2)
    return name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().strip()


def _fill_merged_cells(rows: list[list[Any]], ranges: list[Any], path: Path) -> None:
    """Give a cell that is merged down a column to each of its rows that has other cells."""
    n_filled = 0
    for (top, left), (bottom, right) in ranges:
        if left == right and top < len(rows) and left < len(rows[top]) and rows[top][left] != "":
            for row in rows[top + 1 : bottom + 1]:
                if any(cell != "" for cell in row):
                    row[left] = rows[top][left]
                    n_filled += 1
    if n_filled:
        warnings.warn(f"Gave each merged cell of {path} to all the rows it spans.", stacklevel=2)
