"""The stored columns of the items, by which a search is filtered and which its results show."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Ints, as_list
from marginlearn._base.errors import InputError, listed, option, option_name, quoted
from marginlearn.data import Table, category_text
from marginlearn.model.state.fitted import FittedModel

Conditions = Mapping[str, Any] | str | Iterable[str]


def known_of(fitted: FittedModel, rows: Ints) -> tuple[str, Any]:
    """Return the name and the values of the column that says what is known of stored items."""
    gallery = fitted.stored.gallery
    if gallery.numbers is not None:
        return "target", gallery.numbers[rows]
    if gallery.tags is not None:
        return "tags", gallery.tags.take(rows).as_text()
    if not len(fitted.classes):
        return "label", np.full(len(rows), None)
    labels, is_blank = fitted.classes[gallery.codes[rows]], gallery.codes[rows] < 0
    if fitted.unlabelled is None:
        return "label", labels
    # A type that can be missing, so that class 3 does not become 3.0.
    return "label", pd.Series(pd.array(labels)).mask(is_blank).array


def find_column(fitted: FittedModel, name: str, keyword: str) -> str:
    """Return a stored column's own name, in whatever case it is given."""
    stored = [*_stored_names(fitted)]
    if (found := Table(pd.DataFrame(columns=stored), "").find(name)) is None:
        raise InputError(
            f"The model stores no column {quoted(name)} for {option_name(keyword)}, only "
            f"{listed(stored)}; choose one of those, or fit it with {option('keep', name)}."
        )
    return found


def cells_of(fitted: FittedModel, name: str, rows: Ints) -> Any:
    """Return some items' values in a column that `find_column` has named."""
    gallery, source = fitted.stored.gallery, _stored_names(fitted)[name]
    if source == "known":
        return known_of(fitted, rows)[1]
    if source == "id":
        return gallery.ids[rows]
    return (gallery.previews["text"] if source == "preview" else gallery.columns[name])[rows]


def matching(fitted: FittedModel, where: Conditions) -> Bools:
    """Find the items that have, in each named column, one of the values given for it."""
    wanted: dict[str, list[Any]] = {}
    for name, values in where.items() if isinstance(where, Mapping) else _parsed(where):
        wanted.setdefault(find_column(fitted, str(name), "where"), []).extend(
            [""] if values is None else as_list(values)
        )
    rows, tags = np.arange(len(fitted.stored.gallery)), fitted.stored.gallery.tags
    is_kept, hints = np.ones(len(rows), bool), []
    for name, values in wanted.items():
        is_tags = tags is not None and _stored_names(fitted)[name] == "known"
        cells = pd.Series(tags.names if tags and is_tags else cells_of(fitted, name, rows))
        is_match = _are_among(cells, values)
        if not is_match.any():
            hints.append(f"column {quoted(name)} holds {listed(cells.dropna().unique())}")
        is_kept &= tags.marks @ is_match.to_numpy() if tags and is_tags else is_match.to_numpy()
    if not is_kept.any():
        asked = " and ".join(f"{listed(values)} in {quoted(n)}" for n, values in wanted.items())
        warnings.warn(
            f"No item has {asked}, so nothing is found; {[*hints, 'drop a condition'][0]}.",
            stacklevel=4,
        )
    return is_kept


def _are_among(cells: pd.Series, values: list[Any]) -> pd.Series:
    """Match by spelling. A number that no cell is spelled as matches by value, as 25 does 25.00."""
    texts, wanted = category_text(cells), category_text(pd.Series(values, dtype=object))
    is_match = texts.isin(wanted)
    numbers = pd.to_numeric(wanted[~wanted.isin(texts[is_match].unique())], errors="coerce")
    if (numbers := numbers[numbers.abs() < 2**53].astype(float)).empty:
        return is_match
    return is_match | pd.to_numeric(texts, errors="coerce").isin(numbers)


def _parsed(conditions: Any) -> list[tuple[str, str]]:
    texts = [*map(str, as_list(conditions))]
    if faulty := [each for each in texts if "=" not in each]:
        raise InputError(
            f"{option_name('where')} takes COL=VALUE, such as language=en, not {quoted(faulty[0])}."
        )
    return [(name, value) for name, _, value in (each.partition("=") for each in texts)]


def _stored_names(fitted: FittedModel) -> dict[str, str]:
    """Name the columns that can be asked for, each with where its values are."""
    schema, gallery = fitted.schema, fitted.stored.gallery
    names = dict.fromkeys(filter(None, ["id", schema.id]), "id")
    if fitted.pipeline.predictor is not None:
        known = known_of(fitted, np.empty(0, np.intp))[0]
        names |= dict.fromkeys(filter(None, [known, schema.label]), "known")
    if len(schema.texts) == 1 and "text" in gallery.previews:  # all that an older model has
        names[schema.texts[0]] = "preview"
    return names | dict.fromkeys(gallery.columns, "column")
