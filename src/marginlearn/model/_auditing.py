"""Rank items by how much each calls for a look."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse, vstack

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import InputError, counted, option, option_name
from marginlearn._base.settings import check_choice
from marginlearn.compute._threads import row_blocks
from marginlearn.data import ReadOptions, as_document, from_file, positions_of, read_table
from marginlearn.model._queries import in_blocks, read_rows
from marginlearn.model._spaces import apply
from marginlearn.model.auditing.active_learning import rank_for_labelling
from marginlearn.model.auditing.copies import copies_in, distinct_rows, stacked
from marginlearn.model.auditing.duplicates import find_duplicates
from marginlearn.model.auditing.labels import find_label_errors
from marginlearn.model.auditing.outliers import find_outliers
from marginlearn.model.methods.heads import CLASSES, NUMBERS, TAGS
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.state.gallery import Gallery, join
from marginlearn.model.supervision import KINDS
from marginlearn.model.supervision.protocol import Dataset
from marginlearn.model.supervision.reading import Items

_PREDICTED_ROWS = 2**14


@dataclass(frozen=True)
class _Request:
    fitted: FittedModel
    data: Any
    label: Any
    reading: ReadOptions

    def items(self) -> Gallery:
        """Encode the rows of the data, with no labels."""
        fitted, names = self.fitted, [*self.fitted.schema.texts]

        def encode(items: pd.DataFrame, ids: Labels) -> tuple[Any, Labels, Labels]:
            return fitted.pipeline.encoder.transform(items), ids, items[names].to_numpy(object)

        blocks = in_blocks(fitted, read_rows(fitted, self.data, self.reading), encode)
        parts, ids, texts = zip(*blocks, strict=True)
        columns = dict(zip(names, np.concatenate(texts).T, strict=True))
        vectors = vstack(parts, "csr") if issparse(parts[0]) else np.concatenate(parts)
        return Gallery.of(vectors, np.concatenate(ids), None, {}, columns=columns)

    def labelled_items(self) -> tuple[Gallery, Labels]:
        """Encode the rows that have a label, and return their classes in the user's type too."""
        fitted, schema = self.fitted, self.fitted.schema
        table = read_table(self.data, self.reading, schema.features)
        if self.label is None and not table.is_listing and schema.label_in(table) is None:
            raise InputError(
                f"The model was given its {fitted.pipeline.predicts} as values, so {table.source} "
                f"needs them too: pass {option('label')}."
            )
        # As for `add`, a class that the model lacks is no mistake in the reading.
        read = KINDS[fitted.task.kind].read_added(fitted, table, from_file(table, self.label), None)
        assert isinstance(read, Dataset)
        assert isinstance(read.items, Items)
        if not len(read.supervision):
            raise InputError(
                f"The label is empty in every row of {table.source}, so there is none to check; "
                f"fill some in, or pass {_for('next')} to see which."
            )
        if read.unlabelled is not None:
            blank = counted(len(read.unlabelled.ids), "row")
            warnings.warn(f"Left out {blank} of {table.source} with no label.", stacklevel=2)
        fitted.pipeline.encoder.table.warn_of_new_categories(read.items.frame)
        return read.encoded(schema, fitted.pipeline.encoder), read.supervision.given_classes


def audit(
    fitted: FittedModel, data: Any, purpose: Any, label: Any, reading: ReadOptions
) -> pd.DataFrame:
    """Rank the rows of ``data``, or without it the stored items."""
    if purpose is None:
        *others, last = _AUDITS
        raise InputError(f"Say what to look for: pass {_for()} with {', '.join(others)} or {last}.")
    check_choice(_for().removesuffix("="), purpose, _AUDITS)
    if label is not None and (data is None or purpose != "labels"):
        raise InputError(
            f"{option_name('label')} names the labels to check in data that is given with "
            f"{_for('labels')}; leave it out."
        )
    return _AUDITS[purpose](_Request(fitted, data, label, reading))


def _labels(request: _Request) -> pd.DataFrame:
    fitted, pipeline = request.fitted, request.fitted.pipeline
    if pipeline.predictor is None:
        raise InputError(
            f"This model learned from {KINDS[fitted.task.kind].learned_from}, so it cannot check "
            f"labels; fit one with {option('label')}, {option('tags')} or {option('target')}."
        )
    rows, names, given = pipeline.gallery, pipeline.gallery.classes, fitted.classes
    if request.data is None:
        found = find_label_errors(pipeline.encoder, rows, fitted.seed)
    else:
        rows, own = request.labelled_items()
        found = find_label_errors(pipeline.encoder, pipeline.gallery, fitted.seed, rows)
        is_new = ~pd.Index(rows.classes).isin(names)
        names, given = np.append(names, rows.classes[is_new]), join(given, own[is_new])
    suggestions = found.suggestions
    if len(names):
        suggestions = _blank_unless(found.differs, given[pd.Index(names).get_indexer(suggestions)])
    return _ranked(rows.ids, found.scores, suggestions)


def _duplicates(request: _Request) -> pd.DataFrame:
    stored = request.fitted.stored.gallery
    texts = _texts(request.fitted, stored)
    if request.data is None:
        found = find_duplicates(stored.vectors, texts)
        is_copy = found.kept != np.arange(len(stored))
        return _ranked(stored.ids, found.scores, _blank_unless(is_copy, stored.ids[found.kept]))
    rows = request.items()
    others = _other_stored_rows(request.fitted, rows)
    # The stored items come first, so they are the ones to keep.
    texts = None if texts is None else np.append(texts[others], _texts(request.fitted, rows))
    found = find_duplicates(stacked(stored.vectors[others], rows.vectors), texts)
    ids = stored.ids[others]
    own = len(others) + np.arange(len(rows))
    kept = found.kept[own]
    suggestions = _blank_unless(kept != own, join(ids, rows.ids)[kept])
    is_ambiguous = (positions_of(rows.ids, ids) >= 0).any()
    further = {"stored": kept < len(others)} if is_ambiguous else {}
    return _ranked(rows.ids, found.scores[own], suggestions, **further)


def _texts(fitted: FittedModel, rows: Gallery) -> Any:
    """Join each item's texts, or return None if it has other features too."""
    names = [*fitted.schema.texts]
    # An older model has stored none.
    if not names or len(names) < len(fitted.schema.features) or names[0] not in rows.columns:
        return None
    cells = zip(*(rows.columns[name] for name in names), strict=True)
    return np.array([*map(as_document, cells)], object)


def _other_stored_rows(fitted: FittedModel, rows: Gallery) -> Ints:
    """Leave out the stored items that are these rows themselves, by their id and content."""
    stored = fitted.stored.gallery
    places = positions_of(stored.ids, rows.ids)
    shared, is_same = np.flatnonzero(places >= 0), np.zeros(len(stored), bool)
    if len(shared):
        vectors = rows.vectors[places[shared]]
        copies, kinds = copies_in(vectors, stored.vectors[shared]), distinct_rows(vectors)[1]
        is_same[shared] = (copies >= 0) & (kinds[copies] == kinds)
    # Two tables' row numbers agree by chance, unless it is the same table.
    is_numbered = fitted.schema.id is None and rows.ids.dtype.kind == "i"
    return np.flatnonzero(~is_same | (is_numbered and is_same.mean() <= 0.5))


def _outliers(request: _Request) -> pd.DataFrame:
    stored = request.fitted.stored.gallery
    rows = stored if request.data is None else request.items()
    found = find_outliers(stored.vectors, None if request.data is None else rows.vectors)
    return _ranked(rows.ids, found.scores, stored.ids[found.nearest])


def _next(request: _Request) -> pd.DataFrame:
    fitted, pipeline = request.fitted, request.fitted.pipeline
    rows = fitted.stored.gallery if pipeline.predicts is None else fitted.unlabelled
    if (rows := rows if request.data is None else request.items()) is None:
        raise InputError("Every stored item counts as labelled; give data to choose from.")
    points, labelled = apply(pipeline.metric, rows.vectors), None
    uncertainty: Floats = np.ones(len(rows))
    suggestions: Any = np.full(len(rows), None)
    if pipeline.predicts is not None:
        labelled = pipeline.spaces.embeddings
        blocks = row_blocks(len(rows), _PREDICTED_ROWS)
        parts = [_GUESSES[pipeline.predicts](fitted, rows.vectors[block]) for block in blocks]
        suggestions, uncertainty = map(np.concatenate, zip(*parts, strict=True))
    picks = rank_for_labelling(points, uncertainty, labelled, fitted.seed)
    return _ranked(*(each[picks.order] for each in (rows.ids, picks.scores, suggestions)))


def _guess_classes(fitted: FittedModel, vectors: Floats) -> tuple[Labels, Floats]:
    codes, probabilities = fitted.pipeline.predict(vectors)
    second, first = np.sort(probabilities.listed)[:, -2:].T
    return fitted.classes[codes], 1 - (first - second)


def _guess_tags(fitted: FittedModel, vectors: Floats) -> tuple[Labels, Floats]:
    tags, chances = fitted.pipeline.predict_tags(vectors)
    return tags.as_text(), 1 - np.maximum(chances, 1 - chances).prod(axis=1)


def _guess_numbers(fitted: FittedModel, vectors: Floats) -> tuple[Labels, Floats]:
    numbers, predictor = fitted.pipeline.head_prediction(vectors), fitted.pipeline.predictor
    assert predictor is not None
    assert predictor.intervals is not None
    return numbers, predictor.intervals.spread(numbers) / predictor.intervals.spreads.max()


def _ranked(ids: Labels, scores: Floats, suggestions: Any, **further: Any) -> pd.DataFrame:
    frame = pd.DataFrame({"id": ids, "score": scores, "suggestion": suggestions, **further})
    frame = frame.sort_values("score", ascending=False, kind="stable", ignore_index=True)
    return frame.round({"score": 6})


def _blank_unless(is_shown: Bools, values: Labels) -> pd.Series:
    """Blank some values, in a type that can be missing, so that 3 does not become 3.0."""
    return pd.Series(values if values.dtype == object else pd.array(values)).where(is_shown)


def _for(purpose: str | None = None) -> str:
    """Name the option. Python reserves ``for``, so its keyword is ``for_``."""
    return option("for", purpose).replace("for=", "for_=")


# Each returns a model's answers, and how uncertain they are, from 0 to 1.
_GUESSES = {CLASSES: _guess_classes, TAGS: _guess_tags, NUMBERS: _guess_numbers}
_AUDITS: dict[str, Callable[[_Request], pd.DataFrame]] = {
    "labels": _labels,
    "duplicates": _duplicates,
    "outliers": _outliers,
    "next": _next,
}
