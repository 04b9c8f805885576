"""The graph's inputs, and the encoder that joins them into vectors."""

import string
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np

from marginlearn._base.errors import InputError
from marginlearn.data import Encoder, Schema, TableEncoder
from marginlearn.model.exporting.graph import ML, Graph, Value, hstack, where

_VECTORS = "vectors"
_MEANINGS = {
    "number": "a number, or NaN for a blank",
    "date": "days since 1970-01-01 UTC, with a fraction for the time, or NaN for a blank",
    "category": "a category in any letter case, or an empty string for a blank",
    "vector": "a vector, or NaN for a blank",
}
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Inputs:
    """Adds an input for each column, and lists them in ``described``."""

    def __init__(self, graph: Graph, schema: Schema, outputs: Collection[str]) -> None:
        self._graph, self._features, self._outputs = graph, schema.features, outputs
        self._is_array = schema.array_width is not None
        self.described: list[dict[str, Any]] = []

    def encoded(self, encoder: Encoder) -> Value:
        """Return what ``encoder.transform`` does."""
        if encoder.is_sparse:
            raise InputError(
                "A model of wide sparse rows cannot be exported; fit again on a dense array, such "
                "as TruncatedSVD makes of them."
            )
        table = encoder.table
        parts = [_standardised(self._numbers(table), table)] if table.numeric else []
        parts += [_one_hot(self._add(name, "category"), table, name) for name in table.categories]
        return hstack(parts + [self._block(encoder, name) for name in encoder.blocks])

    def _numbers(self, table: TableEncoder) -> Value:
        if self._is_array and table.numeric == [*self._features]:
            return self._add(_VECTORS, "vector", len(table.numeric), columns=table.numeric)
        kinds = ["number" if self._features[name] == "number" else "date" for name in table.numeric]
        return hstack([each.with_axis() for each in map(self._add, table.numeric, kinds)])

    def _block(self, encoder: Encoder, name: str) -> Value:
        kind, width, details = self._features[name], encoder.widths[name], dict[str, Any]()
        if kind != "vector":
            details["encoder"] = encoder.blocks[name].name + " + tfidf" * (name in encoder.spelled)
        if name in encoder.document:
            details["columns"] = encoder.document
        given = self._add(name, kind, width, **details)
        is_filled = (first := given.columns(0, 1)).equals(first)
        parts = [where(is_filled, given, encoder.means.get(name, np.zeros(width)))]
        if name in encoder.indicators:
            parts.append(where(is_filled, 0, encoder.indicators[name]))
        return hstack(parts) * encoder.weights[name]

    def _add(self, column: str, kind: str, *shape: int, **details: Any) -> Value:
        name = column
        # Inputs and outputs share one set of names.
        while not name or name in self._outputs or (name != column and name in self._features):
            name += "_input"
        described = {"name": name, "kind": kind, "columns": [column], "shape": [*map(int, shape)]}
        self.described.append(described | details)
        meaning = _MEANINGS.get(kind) or (
            f"not the {kind} but its vector from {details['encoder']}, or NaN for a blank"
        )
        return self._graph.input(name, object if kind == "category" else float, shape, meaning)


def _standardised(given: Value, table: TableEncoder) -> Value:
    is_filled = given.equals(given)
    numbers = where(is_filled, given, table.means)
    if table.is_centred:
        numbers = (numbers - table.means) * table.scales
    if not table.indicators:
        return numbers
    count, places = len(table.numeric), np.array([*map(table.numeric.index, table.indicators)])
    marks = where(is_filled.take(places), 0, np.array([*table.indicators.values()], float))
    order = np.insert(np.arange(count), places + 1, count + np.arange(len(places)))
    return hstack([numbers, marks]).take(order)


def _one_hot(given: Value, table: TableEncoder, name: str) -> Value:
    known, width = table.categories[name], table.widths[name]
    places = np.arange(len(known))
    if name in table.pooled:
        own = width // 2
        places = np.where(places < own, places, own + places % (width - own))
    exact, longest = dict(zip(known, places.tolist(), strict=True)), max(map(len, known))
    # No operator strips spaces, so the usual ones are listed: beside a comma, and as padding.
    keys = {
        spaced: place
        for category, place in exact.items()
        for text in [category, *_spellings(category)]
        for spaced in [text, f" {text}", f"{text} ", f" {text} ", text.ljust(longest)]
    } | exact
    # "C" is the one locale that every machine has. The operator refuses an empty batch.
    padded = given.op("Concat", ["x"], axis=0)
    lower = padded.op("StringNormalizer", case_change_action="LOWER", locale="C")
    codes = lower.op("Slice", [0], [-1]).op(
        "LabelEncoder", domain=ML, keys_strings=[*keys], values_int64s=[*keys.values()]
    )
    return codes.with_axis().equals(np.arange(width)).astype(float)


def _spellings(category: str) -> list[str]:
    """List the usual ways to write a category that lowering the letters A to Z does not undo."""
    if category.isascii():
        return [f"{category}.0"] * category.isdecimal()
    cases = [category, category.upper(), category.title(), category.capitalize()]
    return [
        unicodedata.normalize(form, each).translate(_ASCII_LOWER)
        for each in cases
        if each.lower() == category  # The upper case of ß is another category's.
        for form in ("NFC", "NFD")
    ]
