"""Read a table of pairs: a left id, a right id, and whether the two are the same."""

import warnings
from dataclasses import replace
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError, listed, option, option_name, quoted
from marginlearn.data import (
    PAIR_COLUMNS,
    ReadOptions,
    Table,
    all_of,
    as_text,
    filled_column,
    pair_columns,
    positions_of,
    read_groups,
    read_pair_table,
    read_same,
    read_table,
)
from marginlearn.linking._graph import components
from marginlearn.linking._records import Records
from marginlearn.linking._sample import Labelled

_UNANSWERED = ["", "?", "s", "skip", "unsure"]


class Pairs(NamedTuple):
    """Pairs of rows, which are numbered through both tables."""

    labelled: Labelled
    unanswered: Ints

    @classmethod
    def none(cls) -> "Pairs":
        return cls(Labelled.none(), Labelled.none().ends)


def read_pairs(given: Any, tables: list[Records], options: ReadOptions) -> Pairs:
    """Read one table of pairs or a list of them. Where it has no third column, all are matches."""
    is_list = isinstance(given, list | tuple) and all(
        isinstance(each, str | PathLike) or hasattr(each, "columns") for each in given
    )
    labelled, unanswered, places = Labelled.none(), Labelled.none().ends, []
    for each in given if is_list else [] if given is None else [given]:
        if (table := _table_of(each, tables, options)) is None:
            if isinstance(each, str | PathLike):
                warnings.warn(f"{each} holds no pairs yet.", stacklevel=3)
            continue
        if _lists_entities(table, tables):
            raise InputError(
                f"{table.source} gives each record's entity, which serves only as a test; give "
                "pairs to learn from, as a left id, a right id and 1 or 0."
            )
        names = pair_columns(table)
        rows, same = _rows(table, names, tables), _same(table, names)
        rows, is_answered = np.sort(rows, axis=0), ~np.isnan(same)
        if isinstance(each, str | PathLike) and not is_answered.any():
            warnings.warn(
                f"{table.source} has no answer in its column {quoted(names[2])}; write y or n "
                "there, and save the file.",
                stacklevel=3,
            )
        labelled = labelled.plus(Labelled(rows[:, is_answered], same[is_answered] == 1))
        unanswered = np.hstack([unanswered, rows[:, ~is_answered]])
        places.append(replace(table, frame=table.frame[is_answered]))
    _check_consistent(labelled, tables, places)
    firsts = np.sort(np.unique(labelled.ends, axis=1, return_index=True)[1])
    labelled = labelled.take(firsts)
    return Pairs(labelled.take(labelled.ends[0] != labelled.ends[1]), unanswered)


def read_test(given: Any, tables: list[Records], options: ReadOptions) -> Labelled | Ints:
    """Read labelled pairs, or a table of ids and entities as each row's entity, with -1 if none."""
    table = None if isinstance(given, list | tuple) else _table_of(given, tables, options)
    if table is not None and _lists_entities(table, tables):
        ids, entities = table.frame.columns[0], str(table.find("entity") or table.find("cluster"))
        found = np.full(len(tables[0]), -1)
        found[_rows(table, [ids, ids], tables)[0]] = read_groups(table, entities)
        return found
    if not len((labelled := read_pairs(given, tables, options).labelled).same):
        raise InputError(f"{option_name('test')} has no labelled pair; write 1 or 0 for each.")
    return labelled


def _lists_entities(table: Table, tables: list[Records]) -> bool:
    return len(tables) == 1 and table.frame.columns[1].lower() in ("entity", "cluster")


def carried_over(
    pairs: Pairs, earlier: list[Records], tables: list[Records], newer: Pairs
) -> Pairs:
    """Add to newer pairs the earlier ones whose records are still there, unchanged."""
    moved = []
    for old, new, first in zip(earlier, tables, (0, len(tables[0])), strict=False):
        rows = positions_of(old.ids, new.ids) if pairs.labelled.same.size else np.full(len(old), -1)
        kept = np.flatnonzero(rows >= 0)
        for name in old.columns:
            kept = kept[old.cells(name, kept) == new.cells(name, rows[kept])]
        moved.append(np.full(len(old), -1))
        moved[-1][kept] = rows[kept] + first
    labelled = Labelled(np.concatenate(moved)[pairs.labelled.ends], pairs.labelled.same)
    # Any newer label of a record replaces its earlier ones, which it might contradict.
    is_stale = (labelled.ends < 0) | np.isin(labelled.ends, newer.labelled.ends)
    return newer._replace(labelled=newer.labelled.plus(labelled.take(~is_stale[0] & ~is_stale[1])))


def read_rows(given: Any, tables: list[Records], options: ReadOptions) -> Ints:
    """Read the pairs' rows in their order, whatever their labels."""
    table = _table_of(given, tables, options)
    return Labelled.none().ends if table is None else _rows(table, pair_columns(table), tables)


def _table_of(given: Any, tables: list[Records], options: ReadOptions) -> Table | None:
    """Read the table, again without a header if what was taken for one is a pair of ids."""
    table = read_pair_table(given, options)
    if table is None or not isinstance(given, str | PathLike) or table.numbered_from is not None:
        return table
    named = zip(table.frame.columns, (tables[0], tables[-1]), strict=False)
    if not table.find("left") and all(positions_of([n], own.ids)[0] >= 0 for n, own in named):
        return read_table(given, {"no_header": True, "sep": table.separator})
    return table


def _rows(table: Table, names: list[str], tables: list[Records]) -> Ints:
    def find(side: int) -> Ints:
        records = tables[-side]
        cells = pd.Series(
            as_text(filled_column(table, names[side], f"{PAIR_COLUMNS[side]} id")), dtype="str"
        )
        found = positions_of(cells, records.ids)
        # We write an apostrophe before what looks like a formula, and pandas 7.0 beside a blank.
        for spelling in ("^'", r"\.0$"):
            if (found < 0).any():
                respelt = cells[found < 0].str.replace(spelling, "", regex=True)
                found[found < 0] = positions_of(respelt, records.ids)
        if (found < 0).any():  # A spreadsheet drops the zeros from 007.
            bare = pd.Series(as_text(records.ids), dtype="str").str.replace(
                r"^0+(\d+)$", r"\1", regex=True
            )
            if bare.is_unique:
                found[found < 0] = positions_of(cells[found < 0], bare.to_numpy(object))
        if (found < 0).any():
            first, n_more = int(np.argmax(found < 0)), (found < 0).sum() - 1
            raise InputError(
                f"The id {quoted(cells[first])} in {table.place(first)}"
                f"{f' (and {n_more:,} more)' if n_more else ''} is not among those of "
                f"{records.source} ({listed(records.ids, 3)}); check {option('id')} and the order "
                "of the columns."
            )
        return found + side * len(tables[0]) * (len(tables) - 1)

    return np.stack(all_of([lambda: find(0), lambda: find(1)]))


def _same(table: Table, names: list[str]) -> np.ndarray:
    same = np.ones(len(table.frame))
    if len(names) == 3:
        column = table.frame[names[2]]
        is_blank = pd.Series(as_text(column), dtype="str").str.lower().isin(_UNANSWERED).to_numpy()
        same[is_blank] = np.nan
        answers = replace(table, frame=column[~is_blank].to_frame())
        same[~is_blank] = read_same(answers, "leave it empty")
    return same


def _check_consistent(labelled: Labelled, tables: list[Records], places: list[Table]) -> None:
    """Refuse a pair that is both the same and not. In one table, sameness is transitive."""
    (left, right), same = labelled
    keys = left * sum(map(len, tables)) + right
    is_faulty = ~same & np.isin(keys, keys[same])
    reason = "is labelled both as the same and as different"
    if len(tables) == 1 and not is_faulty.any():
        entities = components(labelled.ends[:, same], len(tables[0]))
        is_faulty = ~same & (entities[left] == entities[right])
        reason = "is labelled as different, but is one record or is joined by other pairs"
    if not is_faulty.any():
        return
    first = position = int(is_faulty.argmax())
    for table in places:
        if position < len(table.frame):
            break
        position -= len(table.frame)
    ids = [tables[0].ids[left[first]], tables[-1].ids[right[first] - sum(map(len, tables[:-1]))]]
    raise InputError(
        f"The pair {listed(ids)} in {table.place(position)} {reason}; correct or delete a label."
    )
