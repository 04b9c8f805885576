"""Read LIBSVM text: on each line a label, then ``index:value`` for the nonzero entries.

scikit-learn's reader names no line in its errors, turns labels such as 007 into floats, and
refuses indices that are out of order.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from marginlearn._base.errors import InputError, option, quoted
from marginlearn.data import limits
from marginlearn.data.faults import MOST_NAMED, named_rows
from marginlearn.data.formats.sparse import ENTRIES, sparse_cells

LABEL = "label"
_BATCH_CHARACTERS = 2**21
_ENTRY = re.compile(r"[0-9]{1,12}:[+-]?(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]++)?")
_ENTRIES = re.compile(f"(?:{_ENTRY.pattern}(?: |$))*")


def looks_like_libsvm(start: str) -> bool:
    """Tell whether the first line that has more than a label goes on with ``index:``."""
    lines = (line.partition("#")[0].strip() for line in start.splitlines())
    first = next((line for line in lines if not re.fullmatch(r"[\w+.-]*", line)), "")
    return re.match(r"(\S+\s+)?(qid:\S+\s+)?\d+: *[^\s:,;]+(\s+\d+:|$)", first) is not None


def libsvm_frames(lines: Iterable[str], path: Path, n_columns: int) -> Iterator[pd.DataFrame]:
    """Yield the rows in chunks that stay small when they are given so many dense columns."""
    batch: dict[int, tuple[str, str]] = {}
    faults: dict[int, str] = {}
    n_characters, most_rows = 0, limits.chunk_rows(n_columns)
    for number, line in enumerate(lines, 1):
        if not (words := " ".join(line.partition("#")[0].split()).replace(": ", ":").split()):
            continue
        label = "" if ":" in words[0] else words.pop(0)
        words = words[1:] if words and words[0].startswith("qid:") else words
        # A comma means a table under another name, or else several labels.
        if not _ENTRIES.fullmatch(entries := " ".join(words)) or re.search("[,;|]", label):
            faults[number] = next((word for word in words if not _ENTRY.fullmatch(word)), label)
        batch[number], n_characters = (label, entries), n_characters + len(line)
        if len(faults) > MOST_NAMED:
            break
        if n_characters >= _BATCH_CHARACTERS or len(batch) == most_rows:
            yield from [] if faults else [_frame(batch, path)]
            batch, n_characters = {}, 0
    if faults:
        first, *others = faults
        raise InputError(
            f"Line {first} of {path} has {quoted(faults[first])} where LIBSVM text has one label "
            f"and then index:value; mend it{f' and {named_rows(others)}' if others else ''}, "
            f"or pass {option('format', 'csv', typed='csv')} for a table."
        )
    if batch:
        yield _frame(batch, path)


def _frame(batch: dict[int, tuple[str, str]], path: Path) -> pd.DataFrame:
    labels, lines = zip(*batch.values(), strict=True)
    pairs = np.fromstring(" ".join(filter(None, lines)).replace(":", " "), sep=" ")
    starts = np.cumsum([0, *(each.count(":") for each in lines)])
    rows = csr_array(
        (pairs[1::2].copy(), pairs[::2].astype(np.int64), starts), (len(lines), 10**12)
    )
    rows.sort_indices()
    if not rows.has_canonical_format:
        places = np.repeat([*batch], np.diff(starts))
        again = np.argmax((np.diff(rows.indices) == 0) & (np.diff(places) == 0))
        raise InputError(
            f"Line {places[again]} of {path} gives index {rows.indices[again]} twice; keep one."
        )
    frame = pd.DataFrame({ENTRIES: sparse_cells(rows)}, [*batch])
    return frame.assign(**{LABEL: labels}) if any(labels) else frame
