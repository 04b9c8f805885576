"""The terms of a text: its words, their beginnings, and codes whole and in parts.

Beginnings do a stemmer's work in any language. Stored models depend on which terms a text has, and
not on their weights, which only queries use.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.text import cut_unspaced, fold_fully
from marginlearn.compute._threads import row_blocks

_PREFIXES, _GRAM, _LONGEST = (4, 6), 4, 64
_CODE_WEIGHT, _GRAM_WEIGHT = 0.5, 0.2
_BETWEEN_CODES = re.compile(r"""[,;:|=(){}<>\[\]"]""")
_MARK_OF_CODE = re.compile(r"\d|[^\W_]_+[^\W_]")
_LANGUAGE = re.compile(r"\b[a-z](?:\+\+|#)(?!\w)")  # C++ and C# are not C.
_BLOCK_TEXTS = 20_000


class _Separators(dict[int, int]):
    """A table for ``str.translate`` that leaves only letters, their marks, and digits."""

    def __missing__(self, point: int) -> int:
        self[point] = point if unicodedata.category(chr(point))[0] in "LMN" else ord(" ")
        return self[point]


_SEPARATORS = _Separators()


def words_of(text: str) -> list[str]:
    """Return a text's words in order, without case, accents or punctuation."""
    if text.isascii():
        return text.lower().translate(_SEPARATORS).split()
    return cut_unspaced(fold_fully(text).translate(_SEPARATORS)).split()


def codes_of(token: str) -> list[str]:
    """Return what has a digit or an underscore, without the punctuation that codes get at will.

    >>> codes_of("model:KX-TG1032/S,"), codes_of("ERR_TIMED_OUT"), codes_of("well-known")
    (['kxtg1032s'], ['errtimedout'], [])
    """
    if not _MARK_OF_CODE.search(token):
        return []
    spaced = token if token.isascii() else cut_unspaced(token)
    parts = filter(_MARK_OF_CODE.search, _BETWEEN_CODES.sub(" ", spaced).split())
    return [code[:_LONGEST] for part in parts if len(code := "".join(words_of(part))) >= _GRAM]


def terms_of(token: str) -> dict[str, float]:
    """Return the terms of what stands between two spaces, each with its weight in a query.

    >>> [*terms_of("Heating,")], [*terms_of("TG-103")]
    (['heat*', 'heatin*', 'heating'], ['tg', '103', 'tg103', '*tg10*', '*g103*'])
    """
    terms: dict[str, float] = {}
    for word in words_of(token):
        prefixes = [f"{word[:n]}*" for n in _PREFIXES if len(word) >= n and word.isalpha()]
        terms |= dict.fromkeys(prefixes, 1 / 3) | {word[:_LONGEST]: 1 - len(prefixes) / 3}
    for code in codes_of(token):
        terms.setdefault(code, _CODE_WEIGHT)
        terms |= {f"*{code[i : i + _GRAM]}*": _GRAM_WEIGHT for i in range(len(code) - _GRAM + 1)}
    return terms | dict.fromkeys(_LANGUAGE.findall(token.lower()), 1.0)


@dataclass(frozen=True)
class TermCounts:
    """How often each text has each term. Its fields are stored in the model file."""

    vocabulary: Labels
    counts: Any  # a CSR matrix of bytes: past 255, more occurrences make no difference

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        numbers: dict[str, int] = defaultdict(count().__next__)
        known: dict[str, list[int]] = {}
        parts = []
        for block in row_blocks(len(texts), _BLOCK_TEXTS):
            # Each distinct token is analysed once, and a product then counts every text's terms.
            lists = pc.utf8_split_whitespace(pa.array(texts[block], pa.large_string()))
            encoded = lists.flatten().dictionary_encode()
            for token in (tokens := encoded.dictionary.to_pylist()):
                if token not in known:
                    known[token] = [numbers[term] for term in terms_of(token)]
            columns = [column for token in tokens for column in known[token]]
            starts = np.cumsum([0, *(len(known[token]) for token in tokens)])
            by_text = _ones(encoded.indices.to_numpy(), lists.offsets.to_numpy(), len(tokens))
            counts = by_text @ _ones(columns, starts, len(numbers))
            counts.data = counts.data.clip(max=255).astype(np.uint8)
            parts.append(counts)
        for part in parts:
            part.resize((part.shape[0], len(numbers)))
        empty = csr_array((0, len(numbers)), dtype=np.uint8)
        return cls(np.array([*numbers], object), vstack([empty, *parts], format="csr"))

    def take(self, rows: Ints) -> Self:
        """Return these texts, and forget the terms that only others had."""
        counts = self.counts[rows]
        is_used = np.bincount(counts.indices, minlength=len(self.vocabulary)) > 0
        renumbered = _renumbered(counts, is_used.cumsum() - 1, int(is_used.sum()))
        return type(self)(self.vocabulary[is_used], renumbered)

    def joined(self, other: "TermCounts") -> Self:
        columns, vocabulary = pd.factorize(np.append(self.vocabulary, other.vocabulary))
        own, others = np.split(columns, [len(self.vocabulary)])
        parts = [(self.counts, own), (other.counts, others)]
        stacked = vstack([_renumbered(*each, len(vocabulary)) for each in parts], format="csr")
        return type(self)(np.asarray(vocabulary, object), stacked)


def _ones(columns: Any, starts: Ints, width: int) -> Any:
    entries = np.ones(len(columns), np.int32), np.array(columns, np.int32), starts.astype(np.int32)
    return csr_array(entries, (len(starts) - 1, width))


def _renumbered(counts: Any, columns: Ints, width: int) -> Any:
    entries = counts.data, columns.astype(np.int32)[counts.indices], counts.indptr
    return csr_array(entries, (counts.shape[0], width))
