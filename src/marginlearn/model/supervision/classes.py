"""Supervision by a class for each item."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Bools, Floats, Ints, Labels
from marginlearn._base.errors import InputError, counted, listed, option
from marginlearn.data import (
    Schema,
    Table,
    all_of,
    are_blank,
    as_given,
    as_text,
    check_classes,
    check_known,
    check_unique_ids,
    from_file,
    given_column,
    read_items,
    respelled,
    warn_if_tags,
)
from marginlearn.evaluation._retrieval import scores_by_query
from marginlearn.evaluation._sampling import some_of_each_class, stratified_sample
from marginlearn.evaluation._scores import Score, mean
from marginlearn.evaluation._splits import stratified_folds
from marginlearn.mahalanobis import Covariance
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.model._spaces import dense
from marginlearn.model.calibration.thresholds import Sample, class_distances
from marginlearn.model.methods.costs import ENOUGH_ROWS
from marginlearn.model.methods.heads import CLASSES
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.class_scores import calibrate_head, evaluate_classes
from marginlearn.model.supervision.folds import HELD_OUT_ROWS, Fold, count_folds, time_folds
from marginlearn.model.supervision.protocol import CalibratedHead, Dataset, Evaluation, Supervision
from marginlearn.model.supervision.reading import Columns, Items, Training, read_kept, refuse_items

FEWEST_OPEN_CLASSES = _CLASS_FOLDS = 4
# Ranking takes time in proportion to a class's size, so larger ones are sampled for validation.
_RANKED_CLASSMATES = 1000


@dataclass(frozen=True)
class Classes(Supervision):
    name, noun, gives = "label", "row", "labels"
    aims = "accuracy", "balanced_accuracy", "f1", "roc_auc", "log_loss"
    auto_metrics = "none", "covariance", "lmnn", "adapter", "rfm"
    predicts, reference_head, sparse_heads = CLASSES, "logistic", ("linear-svm", "svm")

    _task: Task
    texts: Labels
    given: Labels  # the labels in the user's own type
    groups: Ints | None = None
    times: Floats | None = None

    @property
    def task(self) -> Task:
        return self._task

    @property
    def units(self) -> Ints:
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def is_independent(self) -> bool:
        return self.groups is None and self.times is None and not self.task.open_set

    @property
    def labels(self) -> Labels:
        return self.texts

    @cached_property
    def codes(self) -> Ints:
        return pd.factorize(self.texts, sort=True)[0]

    @property
    def given_classes(self) -> Labels:
        return self.given[np.unique(self.codes, return_index=True)[1]]

    def __len__(self) -> int:
        return len(self.texts)

    @classmethod
    def auto_heads(cls, are_embeddings: bool, open_set: bool) -> list[tuple[str, str]]:
        votes = [("knn", "embeddings"), ("knn", "vectors")]
        if open_set:
            return [*votes, ("clusters", "embeddings")]
        plain = [("logistic", "vectors"), ("svm", "vectors")]
        if are_embeddings:
            return [*votes, ("blend", "both"), *plain]
        kernels = [("metric-kernel", "embeddings"), ("metric-kernel", "vectors")]
        return [*votes, *kernels, *plain, ("linear-svm", "vectors"), ("svm", "embeddings")]

    @classmethod
    def quality_name(cls, task: Task) -> str:
        return "retrieval (the mean of precision@1 and MAP@R)"

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        refuse_items(items)
        label = table.own_label if columns.supervision is None else columns.supervision
        label, id = (from_file(table, each) for each in (label, columns.id))
        if label is None:
            raise InputError(lack_of_labels(table))
        schema = columns.schema_of_rows(table, label, id)
        read, classes, is_labelled = cls._read(task, schema, table, label, id)
        check_unique_ids(table, read.ids)
        if not is_labelled.any():
            raise InputError(
                f"The label is empty in every row of {table.source}; fill some in, or leave out "
                f"{option('label')} for a model that only searches, clusters and audits."
            )
        warn_if_tags(given_column(table, label, "label"))
        names, sizes = np.unique(classes.texts, return_counts=True)
        # Subfolders are classes, however few images each has.
        check_classes(names, None if table.is_listing else sizes)
        _check_task(task, len(names))
        groups, times = columns.groups_and_times(table)
        classes = replace(
            classes,
            groups=None if groups is None else pd.factorize(groups[is_labelled])[0],
            times=None if times is None else times[is_labelled],
        )
        return schema, _dataset(read, classes, is_labelled)

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        read, classes, is_labelled = cls._read(
            task, training.schema, table, from_file(table, values), None
        )
        if not is_labelled.any():
            raise InputError(
                f"The label is empty in every row of {table.source}, so there is nothing to score; "
                "fill it in, or use predict."
            )
        if not is_labelled.all():
            warnings.warn(
                f"Left {counted(int((~is_labelled).sum()), 'row')} out of the scores, since the "
                f"label is empty in {table.places(~is_labelled)}.",
                stacklevel=2,
            )
        texts = respelled(classes.texts, training.classes)
        # In an open set, a table whose classes are all new is no mistake.
        if not task.open_set or pd.Index(training.classes).isin(texts).any():
            check_known(texts, training.classes, table.source)
        return _dataset(read, replace(classes, texts=texts), is_labelled)

    @classmethod
    def read_added(cls, fitted: FittedModel, table: Table, label: Any, id: Any) -> Dataset:
        task, schema = fitted.task, fitted.schema
        if not table.is_listing or table.own_label is not None:
            read, classes, is_labelled = cls._read(task, schema, table, label, id)
            # Texts are kept as typed, as in a fit. But a number or a boolean has no one spelling.
            is_loose = classes.given.dtype != object or fitted.classes.dtype != object
            texts = respelled(classes.texts, fitted.pipeline.gallery.classes, is_loose)
            return _dataset(read, replace(classes, texts=texts), is_labelled)
        if label is None:
            raise InputError(
                f"{table.source} has no subfolders; name its class with {option('label')}."
            )
        values = np.broadcast_to(label, len(table.frame))
        read, classes, is_labelled = cls._read(task, schema, table, values, None)
        # Files without subfolders get the ids that they would have in the class's own.
        ids = read.ids.copy()
        ids[is_labelled] = classes.texts + "/" + ids[is_labelled]
        return _dataset(replace(read, ids=ids), classes, is_labelled)

    @classmethod
    def _read(
        cls, task: Task, schema: Schema, table: Table, label: Any, id: Any
    ) -> tuple[Items, Self, Bools]:
        """Return all the rows, the classes of those that have one, and which those are.

        Without ``label``, the classes are the table's own, or in the fit's column.
        """
        if label is None and table.is_listing and table.own_label is None:
            raise InputError(f"{table.source} has no subfolders; put each class's files in one.")
        if label is None and (label := schema.label_in(table)) is None:
            raise InputError(
                f"The model was given its labels as values, so {table.source} needs them too: "
                f"pass {option('label')}, or in Python to fit, test=(X, y)."
            )
        column, ids, items = all_of(
            [
                lambda: given_column(table, label, "label"),
                lambda: schema.read_ids(table, id),
                lambda: read_items(schema, table),
            ]
        )
        column = column[is_labelled := ~are_blank(column)]
        classes = cls(task, as_text(column), as_given(column))
        return Items(items, ids, read_kept(schema, table)), classes, is_labelled

    @classmethod
    def of_gallery(cls, task: Task, gallery: Gallery) -> Self:
        return cls(task, texts := gallery.classes[gallery.codes], texts)

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        arrays = self.texts, self.given, self.groups, self.times
        taken: list[Any] = [None if each is None else each[examples] for each in arrays]
        return type(self)(self.task, *taken), examples

    def sample(self, most: int) -> Ints | None:
        return stratified_sample(self.codes, most) if len(self) > most else None

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        if self.times is not None:
            return [each for each in time_folds(self.times, self.groups) if self._can_score(each)]
        if open_set and (folds := self._class_folds(seed)):
            return folds
        splits = stratified_folds(self.codes, self.groups, count_folds(len(self)), seed)
        return [Fold(train, train, test) for train, test in splits]

    def fit_metric(self, metric: Any, vectors: Floats, examples: Ints | None = None) -> Any:
        # Only the last fit gives warnings, which should name classes as the user does.
        y, rows = (self.texts, np.arange(len(self))) if examples is None else (self.codes, examples)
        if isinstance(metric, Covariance | LinearAdapter) and len(rows) > ENOUGH_ROWS:
            rows = rows[stratified_sample(self.codes[rows], ENOUGH_ROWS)]
        if self.task.open_set and "open_set" in metric.get_params():
            n_classes = np.count_nonzero(np.bincount(self.codes[rows]) > 1)
            metric.set_params(open_set=bool(n_classes >= FEWEST_OPEN_CLASSES))
        return metric.fit(dense(vectors if len(rows) == len(self) else vectors[rows]), y[rows])

    def validate(self, metric: Any, embed: Callable[[Ints], Floats], fold: Fold) -> Floats:
        codes = self.codes[fold.gallery]
        most = len(codes) * _RANKED_CLASSMATES // np.bincount(codes).max()
        rows = fold.gallery[some_of_each_class(codes, most)]
        gallery = embed(rows), self.codes[rows]
        return scores_by_query(embed(fold.query), self.codes[fold.query], gallery)[:, ::2].mean(1)

    def quality(self, values: Floats, queries: Ints) -> Score:
        return mean(values)

    def calibrate_head(self, prediction: Prediction, queries: Ints) -> CalibratedHead:
        names = self.texts[np.unique(self.codes, return_index=True)[1]]
        sizes = np.bincount(self.codes)
        return calibrate_head(self.task, prediction, self.codes[queries], names, sizes)

    def distances(
        self, embed: Callable[[Ints], Floats], examples: Ints, random: np.random.Generator
    ) -> Sample:
        return class_distances(embed, self.codes, examples, random)

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        """Score a model. If it knows none of these classes, half the rows become its gallery."""
        if pd.Index(items.classes).isin(pipeline.gallery.classes).any():
            return evaluate_classes(self, pipeline, unlearned, items, quick)
        gallery, query = self._halves(np.arange(len(self)), seed)
        if len(items.classes) < 2 or not len(query):
            raise InputError(
                "New classes are scored among themselves; give two or more, with several rows "
                "each, or bring them in with add."
            )
        pipeline = pipeline.with_gallery(items.take(gallery))
        return evaluate_classes(self.take(query)[0], pipeline, unlearned, items.take(query), quick)

    def _can_score(self, fold: Fold) -> bool:
        known = np.unique(self.codes[fold.train])
        return len(known) > 1 and bool(np.isin(self.codes[fold.query], known).any())

    def _halves(self, rows: Ints, seed: int) -> tuple[Ints, Ints]:
        """Split rows of new classes into a gallery, which has every class, and queries."""
        groups = None if self.groups is None else self.groups[rows]
        n_parts = max(2, len(rows) // HELD_OUT_ROWS)
        splits = stratified_folds(pd.factorize(self.codes[rows])[0], groups, n_parts, seed)
        return (rows[splits[0].train], rows[splits[0].test]) if splits else (rows, rows[:0])

    def _class_folds(self, seed: int) -> list[Fold]:
        """Hold out whole classes, two or more. A group with such a class is not trained on."""
        n_classes, folds = self.codes.max() + 1, []
        n_folds = min(_CLASS_FOLDS, n_classes // 2)
        fold_of_row = np.random.default_rng(seed).permutation(n_classes)[self.codes] % n_folds
        for number in range(n_folds):
            is_held = fold_of_row == number
            is_tied = is_held if self.groups is None else np.isin(self.groups, self.groups[is_held])
            train = np.flatnonzero(~is_tied)
            gallery, query = self._halves(np.flatnonzero(is_held), seed)
            if len(query) and len(np.unique(self.codes[train])) > 1:
                folds.append(Fold(train, gallery, query, is_open=True))
        return folds


def _dataset(items: Items, classes: Classes, is_labelled: Bools) -> Dataset:
    if is_labelled.all():
        return Dataset(items, classes)
    labelled, others = (items.take(np.flatnonzero(each)) for each in (is_labelled, ~is_labelled))
    return Dataset(labelled, classes, others)


def _check_task(task: Task, n_classes: int) -> None:
    if task.score_by == "roc_auc" and n_classes > 2:
        raise InputError(
            f"{option('score_by', 'roc-auc', typed='roc-auc')} is for two classes, and there are "
            f"{n_classes:,}; choose log-loss, balanced-accuracy or f1."
        )
    if task.open_set and n_classes < FEWEST_OPEN_CLASSES:
        warnings.warn(
            f"{option('open_set', True)} needs {FEWEST_OPEN_CLASSES} classes to leave some out, "
            f"and there are {n_classes}; rows of the known ones are validated on instead.",
            stacklevel=4,
        )


def lack_of_labels(table: Table) -> str:
    """Say how this table's classes would be named."""
    table.check_several_columns()
    if table.is_listing:
        return f"{table.source} has no subfolders; put the files of each class in one of their own."
    if table.is_array:
        return (
            f"Give the classes of {table.source}: pass {option('label')} with a file of them, "
            "or fit(X, y)."
        )
    return (
        f"Say which column holds the classes: pass {option('label')} with one of "
        f"{listed(table.frame.columns)}; or else {option('target')} for a number, "
        f"{option('pair')} or {option('triplet')}."
    )
