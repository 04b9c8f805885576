"""Write results as tables or arrays."""

import json
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn._base.files import atomic_write, check_writable
from marginlearn.data._cells import number_pattern

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".json")
VECTOR_SUFFIXES = (".npy", *TABLE_SUFFIXES)

_FORMULA = re.compile(r"[\t\r]|\s*[=+\-@]")
_NUMBER = re.compile(number_pattern())


def check_output(path: Path, suffixes: tuple[str, ...]) -> None:
    """A name without a suffix, such as /dev/stdout, gets CSV."""
    if path.suffix and path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}; end the name with one of {', '.join(suffixes)}.")
    check_writable(path)


def write_table(frame: pd.DataFrame, path: Path) -> None:
    suffix = path.suffix.lower()
    with atomic_write(path) as file:
        if suffix == ".parquet":
            frame.to_parquet(file, index=False)
        elif suffix == ".json":
            records = frame.astype(object).where(frame.notna(), None).to_dict("records")
            file.write(json.dumps(records, ensure_ascii=False).encode())
        else:
            write_csv(frame, file, "\t" if suffix == ".tsv" else ",")


def write_vectors(vectors: Floats, path: Path) -> None:
    if path.suffix.lower() == ".npy":
        with atomic_write(path) as file:
            np.save(file, vectors)
    else:
        write_table(pd.DataFrame(vectors).add_prefix("dim_"), path)


def write_csv(frame: pd.DataFrame, file: BinaryIO, separator: str = ",") -> None:
    """Write UTF-8 in which no text would run as a formula in a spreadsheet."""
    text_columns = frame.select_dtypes(exclude=["number", "bool"])
    safe = frame.assign(
        **{name: frame[name].astype("str").fillna("").map(_as_inert_text) for name in text_columns}
    )
    # The csv module quotes a lone carriage return only if rows end with one too.
    has_return = any(safe[name].str.contains("\r").any() for name in text_columns)
    ending = "\r\n" if has_return else "\n"
    safe.to_csv(file, sep=separator, index=False, encoding="utf-8", lineterminator=ending)


def _as_inert_text(cell: str) -> str:
    return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell
