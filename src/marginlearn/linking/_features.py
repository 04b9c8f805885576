"""Describe a pair of records by how its fields compare.

Every feature is the same whichever record comes first, lies about between -1 and 1, and is 0 where
a field is blank.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from rapidfuzz.distance import OSA, JaroWinkler, Prefix
from rapidfuzz.process import cpdist

from marginlearn._base.arrays import Floats, Ints
from marginlearn.linking._corpus import Corpus, FieldTerms
from marginlearn.linking._overlap import cosines, overlap, seek_codes

Feature = tuple[int, str]  # the number of its field, and its name
Named = Iterator[tuple[str, Floats]]

RECORD = -1  # stands for a field's number in a feature of the whole record
INTERCEPT, COSINE = 0, 1  # columns
BLOCK_PAIRS = 2**14
_AGREEMENTS = ("typo", "abbreviated", "elsewhere", "ratio")  # Any one will do.


def compare(ends: Ints, corpus: Corpus) -> Floats:
    """Return a row of features for each pair."""
    return np.array([*_features(corpus, *ends).values()], np.float32).T


def feature_names(corpus: Corpus) -> list[Feature]:
    return [*_features(corpus, *np.empty((2, 0), np.int64))]


def _features(corpus: Corpus, left: Ints, right: Ints) -> dict[Feature, Any]:
    features: dict[Feature, Any] = {(RECORD, "intercept"): np.ones(len(left))}
    features |= {(RECORD, name): values for name, values in _whole_record(corpus, left, right)}
    for number, field in enumerate(corpus.fields):
        a, b = field.codes[left], field.codes[right]
        if not field.is_compared:
            continue
        is_filled = (a > 0) & (b > 0)
        features[number, "one blank"] = (a > 0) != (b > 0)
        features[number, "filled"] = is_filled
        features[number, "equal"] = is_filled & (a == b)
        features[number, "rarity"] = features[number, "equal"] * field.rarity[a]
        for name, values in _COMPARISONS[field.kind](field, a[is_filled], b[is_filled]):
            features[number, name] = np.zeros(len(a), np.float32)
            features[number, name][is_filled] = values
        if field.kind != "amount":
            # The value may stand in another column of the other record.
            found = [
                overlap(field.words, own, corpus.words, other).covered[0]
                for own, other in [(a, right), (b, left)]
            ]
            features[number, "elsewhere"] = np.maximum(*found)
        signs = [features[number, name] for name in _AGREEMENTS if (number, name) in features]
        features[number, "differs"] = is_filled * (1 - np.max(signs, axis=0))
    return features | dict(_across_fields(corpus, left, right, features))


def _across_fields(
    corpus: Corpus, left: Ints, right: Ints, features: dict[Feature, Any]
) -> Iterator[tuple[Feature, Floats]]:
    rarest, evidence = features[RECORD, "rarest shared"], np.zeros(len(left), np.float32)
    for number, field in enumerate(corpus.fields):
        if field.is_compared and field.kind == "text":
            codes = field.codes[[left, right]]
            rarity = field.rarity[codes].min(axis=0)
            # A value may be rare though its words are not, and a typo leaves one word unshared.
            are_words = (field.words.indptr[codes + 1] - field.words.indptr[codes] == 1).all(axis=0)
            agrees = np.maximum(
                features[number, "equal"], are_words * features[number, "typo"] ** 2
            )
            rarest = np.maximum(rarest, agrees * rarity)
            evidence += np.maximum(features[number, "typo"], features[number, "elsewhere"]) * rarity
    yield (RECORD, "rarest agreement"), rarest
    for number, field in enumerate(corpus.fields):
        if field.is_compared and field.kind == "date":
            # Among thousands, strangers share a birthday. With the name too, it settles much.
            yield (
                (number, "corroborated"),
                features[number, "rarity"] * (2 * evidence - 1).clip(0, 1),
            )


def _whole_record(corpus: Corpus, left: Ints, right: Ints) -> Named:
    yield "3-grams", cosines(corpus.grams, left, right)
    words = overlap(corpus.words, left, corpus.words, right)
    yield "words", np.sqrt(words.covered.prod(axis=0))
    yield from _both("covered", words.covered)
    yield "shared", np.log1p(words.shared) / 2
    yield "rarest shared", words.rarest_shared
    # Two records that hold nothing but the same city are equal, and yet no match.
    yield "scant", words.covered.min(axis=0) * np.maximum(0.8 - words.shared, 0)
    yield from _both("unshared", np.log1p(words.unshared) / 2)
    yield from _both("rarest unshared", words.rarest_unshared)
    codes = np.stack([seek_codes(corpus.codes, left, right), seek_codes(corpus.codes, right, left)])
    for row, name in enumerate(["code found", "code missing", "code begun"]):
        yield from _both(name, codes[:, row])
    yield "codes clash", np.maximum(codes[:, 1].min(axis=0) - codes[:, 0].max(axis=0), 0)
    numbers = overlap(corpus.numbers, left, corpus.numbers, right)
    yield "number shared", numbers.rarest_shared
    yield from _both("number unshared", numbers.rarest_unshared)
    yield "numbers clash", numbers.rarest_unshared.min(axis=0) > 0
    # Equal rows may be duplicates, or different things that the columns fail to tell apart.
    yield from _both("repeated", np.tanh(corpus.copies[[left, right]] - 1))


def _text(field: FieldTerms, a: Ints, b: Ints) -> Named:
    yield "3-grams", cosines(field.grams, a, b)
    words = overlap(field.words, a, field.words, b)
    yield from _both("covered", words.covered)
    yield "rarest shared", words.rarest_shared
    yield from _both("rarest unshared", words.rarest_unshared)
    yield from _spelling(field, a, b)
    texts, shorter = (field.texts[a], field.texts[b]), field.lengths[[a, b]].min(axis=0)
    yield "jaro-winkler", cpdist(*texts, scorer=JaroWinkler.similarity)
    yield "abbreviated", cpdist(*texts, scorer=Prefix.similarity) == shorter


def _code(field: FieldTerms, a: Ints, b: Ints) -> Named:
    yield "3-grams", cosines(field.grams, a, b)
    yield from _spelling(field, a, b)


def _number(field: FieldTerms, a: Ints, b: Ints) -> Named:
    yield from _amount(field, a, b)
    yield from _spelling(field, a, b)


def _amount(field: FieldTerms, a: Ints, b: Ints) -> Named:
    x, y = field.values[a] / 2, field.values[b] / 2  # halved, so that no difference overflows
    gap = np.nan_to_num(np.abs(x - y) / np.maximum(np.maximum(abs(x), abs(y)), 1e-300), nan=1)
    yield "ratio", 1 - np.minimum(gap, 1)
    yield "close", np.exp(-5 * gap)


def _date(field: FieldTerms, a: Ints, b: Ints) -> Named:
    days = np.nan_to_num(np.abs(field.values[a] - field.values[b]), nan=np.inf)
    yield "days", np.exp(-days / 3)
    yield "years", np.exp(-days / 500)
    yield from _spelling(field, a, b)


def _spelling(field: FieldTerms, a: Ints, b: Ints) -> Named:
    similarity = cpdist(field.texts[a], field.texts[b], scorer=OSA.normalized_similarity)
    yield "edits", similarity
    yield "typo", np.clip((similarity - 0.5) / 0.3, 0, 1)


def _both(name: str, sides: Floats) -> Named:
    yield f"{name}, less", sides.min(axis=0)
    yield f"{name}, more", sides.max(axis=0)


_COMPARISONS: dict[str, Callable[[FieldTerms, Ints, Ints], Named]] = {
    "text": _text,
    "code": _code,
    "number": _number,
    "amount": _amount,
    "date": _date,
}
