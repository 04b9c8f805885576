"""Read LIBSVM text: on each line a label, then ``index:value`` for the nonzero entries."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, option, quoted
from marginlearn.compute._threads import row_blocks
from marginlearn.data import limits

LABEL = "label"
_BATCH_CHARACTERS = 2**21
_ENTRY = re.compile(r"[0-9]{1,12}:[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_ENTRIES = re.compile(f"(?:{_ENTRY.pattern}(?: |$))*")


@dataclass
class _Lines:
    numbers: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    entries: list[str] = field(default_factory=list)  # each line's, with a space between them


def libsvm_frames(lines: Iterable[str], path: Path) -> Iterator[pd.DataFrame]:
    """Yield the rows in dense chunks, each with all the columns that have occurred so far.

    Columns are named by their index as written, so a model keeps the file's numbering.
    """
    indices, has_labels = np.empty(0, np.int64), False
    for batch in _batches(lines, path):
        pairs = np.fromstring(" ".join(filter(None, batch.entries)).replace(":", " "), sep=" ")
        given, values = pairs[::2].astype(np.int64), pairs[1::2]
        indices, has_labels = np.union1d(indices, given), has_labels or any(batch.labels)
        if len(indices) > limits.LIBSVM_COLUMNS:
            raise InputError(
                f"{path} has more than {limits.LIBSVM_COLUMNS:,} columns, which is the limit; "
                "use LinearSVC in Python, which keeps it sparse."
            )
        rows = np.repeat(np.arange(len(batch.numbers)), [each.count(":") for each in batch.entries])
        cells = rows * len(indices) + np.searchsorted(indices, given)
        if not (np.diff(cells) > 0).all() and (again := pd.Index(cells).duplicated()).any():
            raise InputError(
                f"Line {batch.numbers[rows[again.argmax()]]} of {path} gives index "
                f"{given[again.argmax()]} twice; keep one."
            )
        for block in row_blocks(len(batch.numbers), limits.chunk_rows(len(indices))):
            dense = np.zeros((block.stop - block.start, len(indices)))
            own = slice(*np.searchsorted(rows, [block.start, block.stop]))
            dense.ravel()[cells[own] - block.start * len(indices)] = values[own]
            frame = pd.DataFrame(dense, batch.numbers[block], indices.astype(str), copy=False)
            yield frame.assign(**{LABEL: batch.labels[block]}) if has_labels else frame


def _batches(lines: Iterable[str], path: Path) -> Iterator[_Lines]:
    batch, n_characters = _Lines(), 0
    for number, line in enumerate(lines, 1):
        if not (words := line.partition("#")[0].split()):
            continue
        label = "" if ":" in words[0] else words.pop(0)
        words = words[1:] if words and words[0].startswith("qid:") else words
        # A comma means a table under another name, or else several labels.
        if not _ENTRIES.fullmatch(entries := " ".join(words)) or re.search("[,;|]", label):
            fault = next((word for word in words if not _ENTRY.fullmatch(word)), label)
            raise InputError(
                f"Line {number} of {path} has {quoted(fault)} where LIBSVM text has one label "
                "and then index:value; mend it, "
                f"or pass {option('format', 'csv', typed='csv')} for a table."
            )
        batch.numbers.append(number)
        batch.labels.append(label)
        batch.entries.append(entries)
        n_characters += len(line)
        if n_characters >= _BATCH_CHARACTERS:
            yield batch
            batch, n_characters = _Lines(), 0
    if batch.numbers:
        yield batch
