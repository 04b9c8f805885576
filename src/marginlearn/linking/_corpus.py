"""The records of both tables, laid out for comparing: distinct values, terms and their rarity."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import start_workers
from marginlearn.linking._fields import Field
from marginlearn.linking._overlap import Codes
from marginlearn.linking._text import as_bytes, grams_in, incidence, words_in

# In a small table, a term that two records share should still count as rare.
_UNSEEN_RECORDS = 50
# In a record's vector, a field with more 3-grams than this is scaled down, or a long description
# would drown the name.
_SHORT_FIELD = 30
_SHORTEST_CODE, _MOST_CODES, _SEARCHED_CHARACTERS = 3, 20, 2000
_SHORT_NUMBER = r"[0-9]{1,4}|[0-9]{1,3}[^0-9\pL][0-9]{1,2}"  # such as 2007, 2.5 or 1/2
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

    @classmethod
    def of(cls, field: Field, words: csr_array, grams: csr_array) -> Self:
        counts = np.bincount(field.codes, minlength=len(field.texts))
        spelt = field.texts.str.slice(0, _SPELT_CHARACTERS)
        return cls(
            field.kind,
            field.is_compared,
            field.codes,
            spelt.to_numpy(object),
            spelt.str.len().to_numpy(np.int32),
            field.values,
            _rarity(counts, len(field.codes)),
            _weighted(words, counts),
            _unit(_weighted(grams, counts)),
        )


@dataclass(frozen=True)
class Corpus:
    fields: list[FieldTerms]
    words: csr_array  # of whole records, as are the rest
    numbers: csr_array  # the short numbers in texts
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
        with start_workers(None) as workers:
            parts: list[Any] = workers.map(lambda make: make(fields), [_Words.of, _Grams.of])
            words, grams = parts
            terms = workers.map(_repeated, [grams.of_records, words.of_records, words.pairs])
            each_field = workers.map(
                lambda n: FieldTerms.of(fields[n], words.of_values[n], grams.of_values[n]),
                range(len(fields)),
            )
        corpus = cls(
            each_field,
            words.of_records,
            words.numbers,
            grams.of_records,
            words.codes,
            words.vocabulary,
            copies,
        )
        return corpus, hstack(terms, format="csr")


class _Words(NamedTuple):
    of_values: list[csr_array]  # for each field, not yet weighted
    of_records: csr_array
    pairs: csr_array
    numbers: csr_array
    codes: Codes
    vocabulary: pd.Series

    @classmethod
    def of(cls, fields: Sequence[Field]) -> Self:
        n_records, texts = len(fields[0].codes), _whole_texts(_in_whole_record(fields))
        pooled = pd.concat([texts, *(each.texts for each in fields)], ignore_index=True)
        starts, order, vocabulary = words_in(pooled)
        pairs = _word_pairs(starts[: n_records + 1], order, len(vocabulary))
        marks = incidence(starts, order, len(vocabulary))
        words, blocks = _weighted(marks[:n_records], np.ones(n_records)), _blocks(fields, n_records)
        # A column of numbers or dates is compared as a field, and must not count twice.
        typed = [
            (field.codes + block.start, np.full(n_records, field.kind in ("text", "code")))
            for field, block in zip(fields, blocks, strict=True)
        ]
        written = words.multiply(_summed(marks, typed).sign())
        written.sort_indices()
        has_digit = vocabulary.str.contains("[0-9]").to_numpy()
        is_code = has_digit & (vocabulary.str.len() >= _SHORTEST_CODE).to_numpy()
        is_number = vocabulary.str.fullmatch(_SHORT_NUMBER).to_numpy()
        numbers, codes = _only(written, is_number), _codes(written, is_code, vocabulary, texts)
        return cls([marks[block] for block in blocks], words, pairs, numbers, codes, vocabulary)


class _Grams(NamedTuple):
    of_values: list[csr_array]
    of_records: csr_array

    @classmethod
    def of(cls, fields: Sequence[Field]) -> Self:
        marks, blocks, counted = _used(fields), _blocks(fields, 0), _in_whole_record(fields)
        scales = np.minimum(1, _SHORT_FIELD / np.maximum(np.diff(marks.indptr), 1)) ** 0.5
        parts = [
            (rows := field.codes + block.start, scales[rows])
            for field, block in zip(fields, blocks, strict=True)
            if any(field is each for each in counted)
        ]
        vectors = _unit(_weighted(_summed(marks, parts), np.ones(len(fields[0].codes))))
        return cls([marks[block] for block in blocks], vectors)


def _in_whole_record(fields: Sequence[Field]) -> Sequence[Field]:
    """Leave out amounts, whose digits say nothing of how near they are."""
    return [each for each in fields if each.kind != "amount"] or fields


def _blocks(fields: Sequence[Field], first: int) -> list[slice]:
    """Say where each field's values lie, once they are stacked."""
    ends = np.cumsum([first, *(len(each.texts) for each in fields)]).tolist()
    return [slice(*each) for each in pairwise(ends)]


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
