"""A workbook's sheet, as the records that saving it as CSV would give."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from python_calamine import CalamineWorkbook

from marginlearn._base.errors import InputError, listed, quoted, suggestion
from marginlearn.data._cells import cell_text


def sheet_records(
    file: BinaryIO, path: Path, name: str | None, decimal: str
) -> Iterator[list[str]]:
    book = CalamineWorkbook.from_filelike(file)
    if name is None:
        filled = [name for name in book.sheet_names if book.get_sheet_by_name(name).height]
        name = (filled or book.sheet_names)[0]
        if len(filled) > 1:
            message = f"Read sheet {quoted(name)} of {path}; pass --sheet for {listed(filled[1:])}."
            warnings.warn(message, stacklevel=2)
    elif name not in book.sheet_names:
        raise InputError(
            f"{path} has no sheet {quoted(name)}. {suggestion(name, book.sheet_names)}"
        )
    for row in book.get_sheet_by_name(name).to_python(skip_empty_area=False):
        yield [cell_text(cell, decimal) for cell in row]
