"""Write a linker to its file, and read it back. Every stored name is spelt out here."""

from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.files import FilePath
from marginlearn.data import LooseColumn
from marginlearn.linking._fields import Pairing
from marginlearn.linking._pairs import Pairs
from marginlearn.linking._records import Layout, Records
from marginlearn.linking._rivals import Multiplicity
from marginlearn.linking._sample import Labelled
from marginlearn.linking._scorer import Scorer
from marginlearn.linking._screen import Screen
from marginlearn.linking._state import State
from marginlearn.linking._text import as_bytes, from_bytes
from marginlearn.storage._archive import Format, damaged, read_archive, write_archive

# The weights hold for one meaning of each feature, so changing a feature needs a new version.
FORMAT = Format("marginlearn linker", 1, ("layout", "tables", "background", "pairs", "scorer"))


def write_linker(path: FilePath, state: State) -> None:
    layout, scorer, (labelled, unanswered) = state.layout, state.scorer, state.pairs
    parts = {
        "layout": {"id": layout.id, "fields": layout.fields},
        "tables": [*map(_table_to_tree, state.tables)],
        "background": [*map(_table_to_tree, state.background)],
        "pairs": {"rows": labelled.ends, "same": labelled.same, "unanswered": unanswered},
        "scorer": {
            "features": scorer.features,
            "first_weights": scorer.first_weights,
            "first_match": scorer.multiplicity.first,
            "further_match": scorer.multiplicity.further,
            "weights": scorer.weights,
            "context_weights": scorer.context_weights,
            "words": as_bytes(pd.Series(scorer.words, dtype="str")),
            "word_weights": scorer.word_weights,
            "screen": scorer.screen,
        },
    }
    write_archive(path, FORMAT, parts)


def read_linker(path: FilePath) -> State:
    _, parts, has_checksums = read_archive(path, FORMAT)
    if not has_checksums:
        raise damaged(path, FORMAT)
    layout, pairs, scorer = parts["layout"], parts["pairs"], parts["scorer"]
    return State(
        Layout(layout["id"] and Pairing(*layout["id"]), [Pairing(*p) for p in layout["fields"]]),
        [*map(_table_from_tree, parts["tables"])],
        [*map(_table_from_tree, parts["background"])],
        Pairs(Labelled(pairs["rows"], pairs["same"]), pairs["unanswered"]),
        Scorer(
            [(field, name) for field, name in scorer["features"]],
            scorer["first_weights"],
            Multiplicity(scorer["first_match"], scorer["further_match"]),
            scorer["weights"],
            scorer["context_weights"],
            from_bytes(*scorer["words"]).to_numpy(object),
            scorer["word_weights"],
            scorer["screen"] and Screen(*scorer["screen"]),
        ),
    )


def _table_to_tree(table: Records) -> dict[str, Any]:
    columns = [
        {
            "name": name,
            "kind": each.kind,
            "codes": each.codes.astype(np.int32),
            "cells": as_bytes(each.cells),
            "texts": as_bytes(each.texts),
            "values": each.values,
        }
        for name, each in table.columns.items()
    ]
    ids = as_bytes(pd.Series(table.ids, dtype="str")) if table.ids.dtype == object else table.ids
    return {"source": table.source, "ids": ids, "columns": columns}


def _table_from_tree(tree: dict[str, Any]) -> Records:
    columns = {
        each["name"]: LooseColumn(
            each["kind"],
            each["codes"].astype(np.int64),
            from_bytes(*each["cells"]),
            from_bytes(*each["texts"]),
            each["values"],
        )
        for each in tree["columns"]
    }
    ids = tree["ids"]
    ids = from_bytes(*ids).to_numpy(object) if isinstance(ids, list) else ids
    return Records(tree["source"], ids, columns)
