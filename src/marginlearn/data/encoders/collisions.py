"""Notice when an encoder gives many different items the same vector."""

import re
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import option, quoted
from marginlearn._base.text import fold
from marginlearn.data.columns.images import Picture

_SAMPLE = 500
_LEAST_COUNT, _LEAST_SHARE = 5, 0.2
# Above the noise of float32 on unit vectors, and below one grey level of one pixel.
_ALIKE = 2e-5
_PUNCTUATION = re.compile(r"[\s!-/:-@\[-`{-~]+")


def warn_if_alike(
    column: str, cells: list[Any], encoder: str, encode: Callable[[list[Any]], Floats]
) -> None:
    """Warn if, in a sample, a fifth of the different items get the vector of another."""
    from sklearn.metrics import euclidean_distances  # Reading a table should not wait for it.

    sample = cells[:: 1 + len(cells) // _SAMPLE]
    distinct = list({_identity(cell): cell for cell in sample}.values())
    is_close = euclidean_distances(encode(distinct).astype(np.float64)) < _ALIKE
    repeats = np.flatnonzero(np.tril(is_close, -1).any(axis=1))
    if len(repeats) < max(_LEAST_COUNT, _LEAST_SHARE * len(distinct)):
        return
    a, b = distinct[is_close[repeats[0]].argmax()], distinct[repeats[0]]
    if isinstance(a, Picture):
        noun, examples = "images", f"{a.path} and {b.path}"
        advice = (
            "They may be copies, blank, transparent or very dark, or differ only in fine detail; "
            "look at them, and crop or brighten them"
        )
    else:
        noun, examples = "texts", f"{quoted(a)} and {quoted(b)}"
        advice = "It may not know their language, or they differ only far from the start; cut them"
    warnings.warn(
        f"{encoder} encodes many different {noun} of column {quoted(column)} alike: "
        f"{len(distinct):,} gave {len(distinct) - len(repeats):,} different vectors, and "
        f"{examples} the same one. {advice}, or pass another {option('encoder')}.",
        stacklevel=2,
    )


def _identity(cell: str | Picture) -> Hashable:
    """Reduce a text to its set of words, since an encoder may rightly ignore all else."""
    if isinstance(cell, Picture):
        return cell.digest
    return frozenset(filter(None, _PUNCTUATION.split(fold(cell))))
