"""The records of both tables, laid out for comparing: distinct values, terms and their rarity."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from marginlearn._base.arrays import Floats, Ints
from marginlearn.linking._fields import Field
from marginlearn.linking._overlap import Codes
from marginlearn.linking._text import as_bytes, grams_in, incidence, words_in

# In a small table, a term that two records share should still count as rare.
_UNSEEN_RECORDS = 50
# In a record's vector, a field with more 3-grams than this is scaled down, or a long description
# would drown the name.
_SHORT_FIELD = 30
_SHORTEST_CODE, _MOST_CODES, _SEARCHED_CHARACTERS = 3, 20, 2000
_SPELT_CHARACTERS = 128  # The time of an edit distance grows with the square of the length.


@dataclass(frozen=True)
class FieldTerms:
    """A field's distinct values. The first is the blank."""

    kind: str
    is_compared: bool  # If not, only one table has it, and it counts in the whole record alone.
    codes: Ints  # each record's value
    texts: np.ndarray  # only their starts
    lengths: Ints
    values: Floats
    rarity: Floats  # of each value as a whole
    words: csr_array  # holds their rarities
    grams: csr_array  # TF-IDF, of length 1


@dataclass(frozen=True)
class Corpus:
    fields: list[FieldTerms]
    words: csr_array  # of whole records, as are the rest
    numbers: csr_array  # the short words with digits
    grams: csr_array
    codes: Codes
    vocabulary: pd.Series
    copies: Ints  # the rows that each record stands for

    @property
    def kinds(self) -> list[str]:
        return [each.kind for each in self.fields]

    @classmethod
    def of(cls, fields: Sequence[Field], copies: Ints) -> tuple[Self, csr_array]:
        """Return the corpus, and the terms by which candidates are sought."""
        n_records = len(fields[0].codes)
        spoken = [each for each in fields if each.kind != "amount"] or fields
        texts = _whole_texts(spoken)
        pooled = pd.concat([texts, *(each.texts for each in fields)], ignore_index=True)
        starts, order, vocabulary = words_in(pooled)
        all_words, all_grams = incidence(starts, order, len(vocabulary)), _used(fields)
        words = _weighted(all_words[:n_records], np.ones(n_records))
        ends = np.cumsum([0, *(len(each.texts) for each in fields)])
        terms, parts = [], []
        for field, first, end in zip(fields, ends, ends[1:], strict=False):
            grams, counts = all_grams[first:end], np.bincount(field.codes, minlength=end - first)
            if any(field is each for each in spoken):
                shrunk = np.minimum(1, _SHORT_FIELD / np.maximum(np.diff(grams.indptr), 1)) ** 0.5
                parts.append((field.codes + first, shrunk[field.codes]))
            terms.append(
                FieldTerms(
                    field.kind,
                    field.is_compared,
                    field.codes,
                    (spelt := field.texts.str.slice(0, _SPELT_CHARACTERS)).to_numpy(object),
                    spelt.str.len().to_numpy(np.int32),
                    field.values,
                    _rarity(counts, n_records),
                    _weighted(all_words[n_records + first : n_records + end], counts),
                    _unit(_weighted(grams, counts)),
                )
            )
        grams = _unit(_weighted(_summed(all_grams, parts), np.ones(n_records)))
        has_digit = vocabulary.str.contains("[0-9]").to_numpy()
        is_code = has_digit & (vocabulary.str.len() >= _SHORTEST_CODE).to_numpy()
        # A column of numbers or dates is compared as a field, and must not count twice.
        typed = [
            (field.codes + n_records + first, np.full(n_records, field.kind in ("text", "code")))
            for field, first in zip(fields, ends, strict=False)
        ]
        written = words.multiply(_summed(all_words, typed).sign())
        written.sort_indices()
        codes = _codes(written, is_code, vocabulary, texts)
        is_number = has_digit & vocabulary.str.fullmatch("[0-9]{1,4}").to_numpy()
        corpus = cls(terms, words, _only(written, is_number), grams, codes, vocabulary, copies)
        pairs = _word_pairs(starts[: n_records + 1], order, len(vocabulary))
        return corpus, hstack([_repeated(each) for each in (grams, words, pairs)], format="csr")


def _whole_texts(fields: Sequence[Field]) -> pd.Series:
    first, *others = (each.texts.take(each.codes).reset_index(drop=True) for each in fields)
    for other in others:
        first = first + other.where(other == "", " " + other)
    return first.str.strip(" ")


def _used(fields: Sequence[Field]) -> csr_array:
    """Mark the 3-grams of all fields' values, in as few columns as they use."""
    grams = grams_in(pd.concat([each.texts for each in fields], ignore_index=True))
    is_used = np.zeros(grams.shape[1], bool)
    is_used[grams.indices] = True
    columns = (np.cumsum(is_used, dtype=np.int32) - 1)[grams.indices]
    return csr_array((grams.data, columns, grams.indptr), (grams.shape[0], is_used.sum() + 1))


def _summed(rows: csr_array, parts: list[tuple[Ints, Floats]]) -> csr_array:
    """Add up, for each record, the rows that the parts name, times their scales."""
    columns, scales = (np.column_stack(each).ravel() for each in zip(*parts, strict=True))
    starts = np.arange(0, len(columns) + 1, len(parts), dtype=np.int32)
    entries = (scales.astype(np.float32), columns.astype(np.int32), starts)
    return csr_array(entries, (len(starts) - 1, rows.shape[0])) @ rows


def _rarity(counts: Ints | Floats, n_records: float) -> Floats:
    """Compute the inverse document frequency, scaled so that it is 1 for a term seen once."""
    rarity = 1 - np.log(np.maximum(counts, 1)) / np.log(n_records + _UNSEEN_RECORDS)
    return rarity.astype(np.float32)


def _weighted(terms: csr_array, counts: Ints | Floats) -> csr_array:
    """Scale terms by their rarity, in place. Each row stands for ``counts`` records."""
    marks = csr_array((np.ones_like(terms.data), terms.indices, terms.indptr), terms.shape)
    terms.data *= _rarity(counts.astype(np.float32) @ marks, counts.sum())[terms.indices]
    return terms


def _unit(vectors: csr_array) -> csr_array:
    squares = csr_array((vectors.data**2, vectors.indices, vectors.indptr), vectors.shape)
    lengths = np.sqrt(squares @ np.ones(vectors.shape[1], np.float32))
    vectors.data /= np.repeat(lengths, np.diff(vectors.indptr))
    return vectors


def _only(terms: csr_array, is_kept: np.ndarray) -> csr_array:
    """Drop the entries of some columns, and keep the numbers of the others."""
    kept = is_kept[terms.indices]
    starts = np.append(np.int32(0), np.cumsum(kept, dtype=np.int32))[terms.indptr]
    return csr_array((terms.data[kept], terms.indices[kept], starts), terms.shape)


def _codes(words: csr_array, is_code: np.ndarray, vocabulary: pd.Series, texts: pd.Series) -> Codes:
    codes = _only(words, is_code)
    rarity = np.zeros(len(vocabulary), np.float32)
    rarity[codes.indices] = codes.data
    lengths = np.diff(codes.indptr)
    owners = np.repeat(np.arange(len(lengths)), lengths)
    order = np.lexsort((-codes.data, owners)) if lengths.max() > _MOST_CODES else slice(None)
    rarest = codes.indices[order][np.arange(codes.nnz) - codes.indptr[owners] < _MOST_CODES]
    starts = np.append(0, np.cumsum(np.minimum(lengths, _MOST_CODES)))
    searched = texts.str.slice(0, _SEARCHED_CHARACTERS).str.replace(" ", "")
    return Codes(starts, rarest, *as_bytes(vocabulary), *as_bytes(searched), rarity)


def _word_pairs(starts: Ints, words: Ints, n_words: int) -> csr_array:
    """Mark adjacent words, which are rare together where each is common, as in John Smith."""
    words = words[: starts[-1]].astype(np.int64)
    following = np.roll(words, -1)
    following[starts[1:][np.diff(starts) > 0] - 1] = n_words
    pairs, distinct = pd.factorize(words * (n_words + 1) + following)
    return incidence(starts, pairs, len(distinct) + 1)


def _repeated(terms: csr_array) -> csr_array:
    """Mark the terms that several records have. The others find nothing."""
    marks = csr_array((np.ones(terms.nnz, bool), terms.indices, terms.indptr), terms.shape)
    return marks[:, np.bincount(terms.indices, minlength=terms.shape[1]) > 1]
