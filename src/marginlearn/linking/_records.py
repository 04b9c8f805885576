"""Read the tables to link, and pair their columns."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import InputError, listed, option, option_name, quoted, suggestion
from marginlearn.data import (
    LooseColumn,
    Table,
    all_of,
    as_given,
    check_unique_ids,
    filled_column,
    read_loosely,
)
from marginlearn.linking._fields import Pairing

MOST_RECORDS = 20_000_000
MOST_CHARACTERS = 1_000_000_000  # so that terms can be counted in 32 bits
MOST_COLUMNS = 200

_ID_NAME = re.compile(
    r"(?i)(.*[ _.-])?(id|uid|uuid|guid)|index|key|#|row|column 1|unnamed: \d+|(?-i:.*[a-z]I[dD])"
)
_LEAST_COUNTED = 10  # Fewer numbers may be consecutive by chance.


@dataclass(frozen=True)
class Records:
    """One table."""

    source: str
    ids: Labels
    columns: dict[str, LooseColumn]

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Ints) -> Self:
        columns = {name: each.take(rows) for name, each in self.columns.items()}
        return replace(self, ids=self.ids[rows], columns=columns)

    def cells(self, name: str | None, rows: Ints) -> np.ndarray:
        """Return cells as they were typed. A column that the table lacks is blank."""
        if name not in self.columns:
            return np.full(len(rows), "", object)
        column = self.columns[name]
        return column.cells.take(column.codes[rows]).to_numpy(object)


@dataclass(frozen=True)
class Layout:
    """Which columns of the tables are read. With one table, it is both the left and the right."""

    id: Pairing | None
    fields: list[Pairing]

    @property
    def field_names(self) -> list[str]:
        """A name for each field. One that both tables use for unlike things is told apart."""
        lefts = [each.left for each in self.fields]
        return [
            f"{each.right} (right)" if not each.left and each.right in lefts else each.name
            for each in self.fields
        ]

    @property
    def names(self) -> list[str]:
        pairings = [*self.fields, *filter(None, [self.id])]
        return [name for each in pairings for name in (each.left, each.right) if name]


def read_new(
    tables: list[Table], id: str | None, match: Mapping[str, str], ignore: Sequence[str]
) -> tuple[Layout, list[Records]]:
    """Pair the tables' columns by name, leave out those that only number the rows, and read."""
    pairings = _paired(tables, match)
    id_pairing = None if id is None else _id_among(pairings, tables, id)
    ignored = [each for name in ignore for each in _named(pairings, tables, name)]
    fields = [each for each in pairings if each != id_pairing and each not in ignored]
    if len(fields) > MOST_COLUMNS:
        raise InputError(
            f"There are {len(fields):,} columns to compare, and the limit is {MOST_COLUMNS}; "
            "keep those that tell records apart."
        )
    records = _read(tables, Layout(id_pairing, fields))
    matched = [each for each in fields if each.left in map(tables[0].find, map(str, match))]
    keys = [each for each in fields if each not in matched and _is_row_key(each, records)]
    fields = [each for each in fields if each not in keys]
    layout = Layout(id_pairing, fields)
    if not any(_is_filled(each, records) for each in fields):
        raise _nothing_in_common(tables, layout)
    if keys:
        _warn_of_keys(keys, id)
    return layout, records


def read_like(tables: list[Table], layout: Layout, id: str | None) -> tuple[Layout, list[Records]]:
    """Read the columns that a fitted linker compares, under its names for them."""
    if id is not None:
        names = [id, id] if layout.id is None or id != layout.id.left else layout.id[:2]
        layout = replace(layout, id=Pairing(names[0], names[1]))
    for side, table in enumerate(tables):
        needed = [each[side] for each in layout.fields if each.left and each.right]
        needed += [layout.id[side]] if layout.id else []
        if missing := [name for name in needed if table.find(str(name)) is None]:
            raise InputError(
                f"{table.source} lacks {listed(missing)}, which the linker reads; it has "
                f"{listed(table.frame.columns)}. Rename the columns, or check the order of the "
                "tables."
            )
    return layout, _read(tables, layout)


def _paired(tables: list[Table], match: Mapping[str, str]) -> list[Pairing]:
    left, right = tables[0], tables[-1]
    for table in tables:
        if table.holds_vectors or table.is_listing:
            raise InputError(
                f"{table.source} has no named columns to compare; give a table of records."
            )
    if match and len(tables) == 1:
        raise InputError(
            f"{option('match')} pairs the columns of two tables; give a second, or leave it out."
        )
    partners = {_required(left, a): _required(right, b) for a, b in match.items()}
    if len({*partners.values()}) < len(match):
        raise InputError(f"{option('match')} names a column twice; give each one partner.")
    for name in left.frame.columns:
        if name not in partners and (found := right.find(name)) not in (None, *partners.values()):
            partners[name] = str(found)
    alone = [Pairing(None, name) for name in right.frame.columns if name not in partners.values()]
    return [Pairing(name, partners.get(name)) for name in left.frame.columns] + alone


def _required(table: Table, name: str) -> str:
    if (found := table.find(str(name))) is None:
        raise InputError(
            f"{table.source} has no column {quoted(name)}; {option_name('match')} names the left "
            f"table's column first. {suggestion(name, table.frame.columns)}"
        )
    return found


def _named(pairings: list[Pairing], tables: list[Table], name: str) -> list[Pairing]:
    in_left, in_right = tables[0].find(str(name)), tables[-1].find(str(name))
    found = [
        p for p in pairings if (in_left and p.left == in_left) or (in_right and p.right == in_right)
    ]
    if not found:
        names = [name for table in tables for name in table.frame.columns]
        raise InputError(f"No table has a column {quoted(name)}. {suggestion(name, names)}")
    return found


def _id_among(pairings: list[Pairing], tables: list[Table], name: str) -> Pairing:
    if len(tables) == 1:
        tables[0].require(name)
    found = _named(pairings, tables, name)[0]
    if found.left is None or found.right is None:
        lacking = tables[found.right is None]
        raise InputError(
            f"{lacking.source} has no column {quoted(name)}, but has "
            f"{listed(lacking.frame.columns)}; if its ids have another name, pair the two with "
            f"{option('match')}."
        )
    return found


def _read(tables: list[Table], layout: Layout) -> list[Records]:
    if (n_records := sum(len(table.frame) for table in tables)) > MOST_RECORDS:
        raise _too_large(f"{n_records:,} records", MOST_RECORDS)

    def read(side: int, table: Table) -> Records:
        ids: Labels = np.arange(len(table.frame))
        if layout.id is not None:
            ids = as_given(filled_column(table, layout.id[side], "id"))
            check_unique_ids(table, ids, "make ids unique, or use row numbers")
        found = {
            str(each[side]): table.find(str(each[side])) for each in layout.fields if each[side]
        }
        columns = {name: read_loosely(table, own) for name, own in found.items() if own}
        return Records(table.source, ids, columns)

    records = all_of(lambda side=side: read(side, tables[side]) for side in range(len(tables)))
    columns = [column for each in records for column in each.columns.values()]
    size = sum(int(each.texts.str.len().to_numpy()[each.codes].sum()) for each in columns)
    if size > MOST_CHARACTERS:
        raise _too_large(f"{size:,} characters", MOST_CHARACTERS)
    return records


def _columns_of(pairing: Pairing, records: list[Records]) -> list[LooseColumn]:
    named = zip(records, (pairing.left, pairing.right), strict=False)
    return [each.columns[name] for each, name in named if name in each.columns]


def _is_filled(pairing: Pairing, records: list[Records]) -> bool:
    columns = _columns_of(pairing, records)
    return len(columns) == len(records) and all((each.texts != "").any() for each in columns)


def _is_row_key(pairing: Pairing, records: list[Records]) -> bool:
    """Tell a column that names each table's rows from a key that the tables share."""
    columns = _columns_of(pairing, records)
    if any(len(each.texts) < len(each.codes) or (each.texts == "").any() for each in columns):
        return False
    spans = [(np.ptp(each.values) + 1) / len(each.codes) for each in columns]
    are_whole = all(each.kind == "number" and not (each.values % 1).any() for each in columns)
    if not any(_ID_NAME.fullmatch(name or "") for name in (pairing.left, pairing.right)):
        count_up = all(
            len(each.codes) >= _LEAST_COUNTED and each.values.min() < 2 for each in columns
        )
        return are_whole and count_up and bool(max(spans) == 1)
    if len(columns) == 1:
        return True
    # Two runs of serial numbers overlap by chance. Other ids do so only if they mean the same.
    are_serial = are_whole and bool(max(spans) < 20)
    return are_serial or not columns[0].texts.isin(columns[1].texts).any()


def _warn_of_keys(keys: list[Pairing], id: str | None) -> None:
    message = f"Left out {listed(each.name for each in keys)}, which only names the rows."
    if id is None:
        message += f" Ids are row numbers from 0, unless you pass {option('id', keys[0].name)}."
    warnings.warn(message, stacklevel=5)


def _nothing_in_common(tables: list[Table], layout: Layout) -> InputError:
    if len(tables) == 1 or any(each.left and each.right for each in layout.fields):
        return InputError(
            f"No column of {' and '.join(each.source for each in tables)} has values to compare; "
            "add columns that describe the records."
        )
    for table in tables:
        if re.search(r"[^\w ]", table.frame.columns[0]):  # A separator may have been missed.
            table.check_several_columns()
    left, right = (table.frame.columns for table in tables)
    names = [next((p[side] for p in layout.fields if p[side]), "NAME") for side in (0, 1)]
    example = option("match", {names[0]: names[1]}, typed=quoted(f"{names[0]}={names[1]}"))
    return InputError(
        f"{tables[0].source} ({listed(left, 5)}) and {tables[1].source} ({listed(right, 5)}) "
        f"have no column in common to compare; pair some, as in {example}."
    )


def _too_large(size: str, limit: int) -> InputError:
    return InputError(
        f"The tables have {size}, and the limit is {limit:,}; split them by a column that "
        "matches always share, such as the country."
    )
