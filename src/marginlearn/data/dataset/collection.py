"""Find the parts of a table's columns where nothing is known of its rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from marginlearn.data.columns.cells import column_text
from marginlearn.data.columns.images import holds_image_names
from marginlearn.data.columns.kinds import infer_kind
from marginlearn.data.columns.vectors import holds_vectors
from marginlearn.data.dataset.labels import is_name
from marginlearn.data.dataset.schema import Schema
from marginlearn.data.faults import all_of
from marginlearn.data.formats.table import Table

_UNSPACED = "[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff]"
_ITEM_KINDS = "text", "image", "vector"
_NAME_WORDS = 4  # Longer texts are no mere names of their rows.
_SAMPLED_ROWS = 1000


def collection_schema(
    table: Table,
    id: Any,
    ignore: list[str],
    kinds: Mapping[str, str],
    keep: list[str],
    has_queries: bool,
) -> Schema:
    """Take free text and paths of images for the items, unless some are named.

    Other columns beside texts are stored, to filter by. They are features too only where the texts
    may be mere names, as in a table of measurements. Columns of codes are searched as words.
    """
    if table.holds_vectors or table.own_item:
        return Schema.infer(table, id=id, ignore=ignore, kinds=kinds, keep=keep)
    named = [*ignore, *keep, *kinds, *[id] * (id is not None and is_name(id))]
    taken = all_of(lambda name=name: table.require(name) for name in named)
    free = [name for name in table.frame.columns if name not in taken]
    texts = [table.require(name) for name, kind in kinds.items() if kind == "text"]
    are_documents = has_queries or bool(texts)
    if {"text", "image"}.isdisjoint(kinds.values()):
        is_alone = len(free) == 1 and not kinds
        found = {name: kind for name in free if (kind := _item_kind(table, name, is_alone))}
        texts, kinds = [name for name in found if found[name] == "text"], {**kinds, **found}
        free = [name for name in free if name not in found]
        are_documents |= sum(_n_words(table.frame[name]) for name in texts) > _NAME_WORDS
    if not texts:
        return Schema.infer(table, id=id, ignore=ignore, kinds=kinds, keep=keep)
    codes = [name for name in free if _holds_codes(table.frame[name])]
    plain = [n for n in free if n not in codes and _is_plain(table, n)] if are_documents else []
    filters = [*keep, *codes, *plain]
    schema = Schema.infer(table, id=id, ignore=ignore, kinds=kinds, keep=filters)
    others = [name for name, kind in schema.features.items() if kind not in _ITEM_KINDS]
    stored = filter(None, [schema.id, *map(table.require, keep)])
    codes += [name for name in stored if name not in texts and _holds_codes(table.frame[name])]
    return replace(schema, kept=[*dict.fromkeys([*schema.kept, *others])], codes=codes)


def _item_kind(table: Table, name: str, is_alone: bool) -> str | None:
    """Tell texts and images. A column of words that ``is_alone`` is text, however short."""
    kind, column = infer_kind(table, name).name, table.frame[name]
    if kind not in (None, "category") or holds_vectors(column):
        return None
    if column.dtype.kind == "O" and holds_image_names(column):
        return "image" if is_alone or kind is None else None
    n_words, is_distinct = _n_words(column), kind is None or _worded(column).is_unique
    is_text = n_words and (is_alone or n_words > _NAME_WORDS or (is_distinct and n_words >= 2))
    return "text" if is_text else None


def _is_plain(table: Table, name: str) -> bool:
    """Tell what is fit to filter by from vectors, and from texts or images that nobody named."""
    kind = infer_kind(table, name).name
    return kind != "vector" and (kind is not None or _item_kind(table, name, False) is None)


def _n_words(column: pd.Series) -> float:
    if (cells := _worded(column)).empty:
        return 0
    # Chinese, Japanese and Thai have no spaces, and about two characters to a word.
    return float((cells.str.count(r"\s+") + cells.str.count(_UNSPACED) / 2).mean() + 1)


def _worded(column: pd.Series) -> pd.Series:
    cells = _sample(column)
    return cells[cells.str.contains(r"[^\W\d]") | ~cells.str.isascii()]


def _holds_codes(column: pd.Series) -> bool:
    """Tell cells such as KX-1032/S or 4006381333931 from words, amounts, dates and paths."""
    if column.dtype.kind not in "Oiu" or holds_vectors(column) or (cells := _sample(column)).empty:
        return False
    is_mixed = cells.str.contains(r"\d") & cells.str.contains("[A-Za-z]")
    is_code = cells.str.fullmatch(r"[\w./#-]{4,32}") & is_mixed | cells.str.fullmatch(r"\d{8,20}")
    is_file = column.dtype.kind == "O" and holds_image_names(column)
    return is_code.mean() > 0.8 and cells.nunique() > 0.5 * len(cells) and not is_file


def _sample(column: pd.Series) -> pd.Series:
    cells = column_text(column[:: 1 + len(column) // _SAMPLED_ROWS])
    return cells[cells != ""]
