"""The tables, ready for linking: their distinct records, laid out, and the candidate pairs."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from marginlearn._base.arrays import Ints, Labels
from marginlearn._base.errors import quoted
from marginlearn.compute._threads import start_workers
from marginlearn.data import LooseColumn
from marginlearn.linking._corpus import Corpus
from marginlearn.linking._fields import Field, Pairing
from marginlearn.linking._graph import Graph
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._records import Layout, Records

_LEAST_RECORDS = 5000  # from which to tell how rare a term is


@dataclass(frozen=True)
class Dataset:
    """Rows are numbered through both tables. Equal rows of one table are one record."""

    layout: Layout
    tables: list[Records]
    record_of: Ints  # each row
    corpus: Corpus
    terms: csr_array
    candidates: Graph

    @classmethod
    def of(
        cls, layout: Layout, tables: list[Records], background: list[Records], jobs: Jobs
    ) -> Self:
        """Find the candidates. ``background`` tables only help to tell common terms from rare."""
        stacked = [*tables, *background]
        columns = [(_columns(each, tables, background), each) for each in layout.fields]
        with start_workers(None) as workers:
            fields = workers.map(lambda each: Field.of(*each), columns)
        table_of = np.repeat(np.arange(len(stacked)), [len(each) for each in stacked])
        record_of = table_of % len(tables)
        for field in fields:
            record_of = pd.factorize(record_of * len(field.texts) + field.codes)[0]
        firsts = np.unique(record_of, return_index=True)[1]
        ends = np.searchsorted(table_of[firsts], np.arange(len(tables) + 1))
        sides = [slice(int(ends[n]), int(ends[n + 1])) for n in range(len(tables))]
        corpus, terms = Corpus.of([each.take(firsts) for each in fields], np.bincount(record_of))
        kinds = [p._replace(kind=f.kind) for p, f in zip(layout.fields, fields, strict=True)]
        return cls(
            replace(layout, fields=kinds),
            tables,
            record_of[table_of < len(tables)],
            corpus,
            terms,
            Graph.search(sides, terms, corpus.grams, jobs),
        )

    @property
    def is_one_table(self) -> bool:
        return len(self.tables) == 1

    @property
    def offsets(self) -> Ints:
        """The number of the left table's first row and of the right's, as a column."""
        return np.array([[0], [0 if self.is_one_table else len(self.tables[0])]])

    @cached_property
    def first_rows(self) -> Ints:
        return np.unique(self.record_of, return_index=True)[1]

    def ids(self, rows: Ints) -> dict[str, Labels]:
        """Name pairs of rows, as the columns of a result."""
        left, right = rows - self.offsets
        return {"left": self.tables[0].ids[left], "right": self.tables[-1].ids[right]}

    def cells(self, rows: Ints) -> list[tuple[str, np.ndarray, np.ndarray]]:
        """Return each field's name, and its left and right cells in pairs of rows."""
        (left, right), (a, b) = (self.tables[0], self.tables[-1]), rows - self.offsets
        return [
            (name, left.cells(each.left, a), right.cells(each.right, b))
            for name, each in zip(self.layout.field_names, self.layout.fields, strict=True)
        ]


def _columns(
    pairing: Pairing, tables: list[Records], background: list[Records]
) -> list[LooseColumn | int]:
    """Return each table's column of a field, or its number of records if it has none."""
    columns: list[LooseColumn | int] = []
    for group in (tables, background):
        named = list(zip(group, (pairing.left or "", pairing.right or ""), strict=False))
        found = [table.columns.get(name, len(table)) for table, name in named]
        for side, (table, name) in enumerate(named):
            own, other = found[side], found[-1 - side]
            if isinstance(own, LooseColumn) and isinstance(other, LooseColumn) and own is not other:
                found[side] = own.dated_like(other, f"Column {quoted(name)} of {table.source}")
        columns += found
    return columns


def background_for(tables: list[Records], earlier: list[Records]) -> list[Records]:
    """Sample the tables that a linker was fitted on, if the new ones are small beside them."""
    n_earlier = sum(map(len, earlier))
    n_lacking = min(_LEAST_RECORDS, n_earlier // 2) - sum(map(len, tables))
    if n_lacking <= 0:
        return []
    random, share = np.random.default_rng(0), min(1, 2 * n_lacking / n_earlier)
    return [each.take(np.flatnonzero(random.random(len(each)) < share)) for each in earlier]
