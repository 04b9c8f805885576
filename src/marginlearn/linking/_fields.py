"""Pair the columns of two tables as fields, and tell from its values what each holds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn.data import LooseColumn
from marginlearn.linking._text import folded, without_spaces

_USUAL_SHARE = 0.7
_SAMPLE = 2000


class Pairing(NamedTuple):
    """A field's column in each table. One that only one table has counts in the whole record."""

    left: str | None
    right: str | None
    kind: str | None = None  # once it is known

    @property
    def name(self) -> str:
        return self.left or self.right or ""


@dataclass(frozen=True)
class Field:
    """One field of the records of both tables, as distinct values. The first is the blank."""

    kind: str  # text, code, number (a whole one), amount or date
    is_compared: bool
    codes: Ints  # each record's value
    texts: pd.Series
    values: Floats

    @classmethod
    def of(cls, columns: Sequence[LooseColumn | int], pairing: Pairing) -> Self:
        """Stack the tables' columns. A number stands for so many records that lack the field."""
        given = [each for each in columns if isinstance(each, LooseColumn)]
        texts = [folded(each.texts) for each in given]
        kind = pairing.kind or _kind_of(given, texts)
        if kind != "text":
            texts = [without_spaces(each, is_code=True) for each in texts]
        if kind in ("number", "amount"):  # whose signs and points count
            texts = [
                each.where(np.isnan(column.values), column.texts)
                for each, column in zip(texts, given, strict=True)
            ]
        pooled = pd.concat([pd.Series([""], dtype="str"), *texts], ignore_index=True)
        # Wal Mart is Walmart, and is spelt as it was first.
        renumbered = pd.factorize(without_spaces(pooled, is_code=False))[0]
        distinct = pooled.take(np.unique(renumbered, return_index=True)[1]).reset_index(drop=True)
        values = np.full(len(distinct), np.nan)
        codes, first = [], 1
        for column in columns:
            if not isinstance(column, LooseColumn):
                codes.append(np.zeros(column, np.int64))
                continue
            own = renumbered[first : (first := first + len(column.texts))]
            codes.append(own[column.codes])
            if (column.kind == "date") == (kind == "date"):
                is_known = np.isfinite(column.values)
                values[own[is_known]] = column.values[is_known]
        is_compared = None not in (pairing.left, pairing.right)
        return cls(kind, is_compared, np.concatenate(codes), distinct, values)

    def take(self, records: Ints) -> Self:
        return replace(self, codes=self.codes[records])


def _kind_of(columns: list[LooseColumn], texts: list[pd.Series]) -> str:
    samples = [each[each != ""].iloc[:: len(each) // _SAMPLE + 1] for each in texts]
    kinds = {column.kind for column, each in zip(columns, samples, strict=True) if len(each)}
    if kinds == {"date"}:
        return "date"
    if kinds == {"number"}:
        values = np.concatenate([each.values for each in columns])
        return "amount" if (values % 1 > 0).any() else "number"
    cells = pd.concat(samples)
    is_code = cells.str.fullmatch(r"\S*[0-9]\S*|(\S{1,4} )?(\S*[0-9]\S* ?){1,5}")
    return "code" if len(cells) and is_code.mean() >= _USUAL_SHARE else "text"
