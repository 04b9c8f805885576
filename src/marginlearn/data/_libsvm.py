"""LIBSVM text: on each line a label, then ``index:value`` for the entries that are not zero."""

import re

import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, quoted

LABEL = "label"
# The table is held dense.
_MOST_COLUMNS = 20_000
_MOST_CELLS = 500_000_000
_ENTRY = re.compile(r"[0-9]{1,12}:[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")


def parse_libsvm(text: str, source: str) -> pd.DataFrame:
    """Columns are named by their index as written, so a model keeps the file's numbering."""
    lines, labels, counts = [], [], []
    entries: list[str] = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if words := line.partition("#")[0].split():
            labels.append("" if ":" in words[0] else words.pop(0))
            words = words[1:] if words and words[0].startswith("qid:") else words
            # A comma means a table under another name, or else several labels.
            faults = [word for word in words if not _ENTRY.fullmatch(word)]
            if faults or re.search("[,;|]", labels[-1]):
                raise InputError(
                    f"Line {number} of {source} has {quoted([*faults, labels[-1]][0])} where "
                    "LIBSVM text has one label and then index:value; "
                    "mend it, or pass --format csv for a table."
                )
            lines.append(number)
            counts.append(len(words))
            entries += words
    pairs = np.array(":".join(entries).split(":") if entries else [], np.float64).reshape(-1, 2)
    rows, (indices, columns) = (
        np.repeat(np.arange(len(lines)), counts),
        np.unique(pairs[:, 0].astype(np.int64), return_inverse=True),
    )
    if len(indices) > _MOST_COLUMNS or len(indices) * len(lines) > _MOST_CELLS:
        raise InputError(
            f"{source} has {len(lines):,} rows and {len(indices):,} columns, and the limit is "
            f"{_MOST_COLUMNS:,} columns and {_MOST_CELLS:,} cells; use LinearSVC in Python, "
            "which keeps it sparse."
        )
    if (again := pd.Index(rows * len(indices) + columns).duplicated()).any():
        raise InputError(
            f"Line {lines[rows[again.argmax()]]} of {source} gives index "
            f"{indices[columns[again.argmax()]]} twice; keep one."
        )
    values = np.zeros((len(lines), len(indices)))
    values[rows, columns] = pairs[:, 1]
    frame = pd.DataFrame(values, index=lines, columns=[str(index) for index in indices], copy=False)
    return frame.assign(**{LABEL: labels}) if any(labels) else frame
