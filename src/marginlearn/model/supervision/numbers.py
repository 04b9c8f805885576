"""Supervision by a number for each item: regression."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, SmallClassWarning, option
from marginlearn.data import (
    Schema,
    Table,
    all_of,
    check_unique_ids,
    from_file,
    read_items,
    read_targets,
)
from marginlearn.evaluation._sampling import stratified_sample
from marginlearn.evaluation._scores import Score, regression_scores, value_of
from marginlearn.mahalanobis import MLKR, Covariance
from marginlearn.mahalanobis._adapter import LinearAdapter
from marginlearn.model._spaces import dense
from marginlearn.model.methods.costs import ENOUGH_ROWS
from marginlearn.model.methods.heads import DEFAULT_HEAD, NUMBERS, REGRESSORS
from marginlearn.model.methods.method import flat_settings
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.folds import Fold, random_folds, time_folds
from marginlearn.model.supervision.protocol import CalibratedHead, Dataset, Evaluation, Supervision
from marginlearn.model.supervision.reading import Columns, Items, Training, read_kept, refuse_items

_ROWS_PER_BIN, _MOST_BINS = 20, 10


@dataclass(frozen=True)
class Numbers(Supervision):
    """Heads and `MLKR` learn the numbers. Other metrics learn their quantile bins as classes."""

    name, noun, gives = "target", "row", "labels"
    aims = "rmse", "mae"
    auto_metrics = "none", "covariance", "adapter", "rfm"
    predicts, reference_head, sparse_heads = NUMBERS, "ridge", ("ridge", "linear-svm", "svm")
    has_threshold = False

    _task: Task
    values: Floats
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
        return self.groups is None and self.times is None

    @property
    def numbers(self) -> Floats:
        return self.values

    @cached_property
    def codes(self) -> Ints:
        count = np.clip(len(self) // _ROWS_PER_BIN, 2, _MOST_BINS)
        bins = (scipy.stats.rankdata(self.values) - 0.5) * count // len(self)
        return np.unique(bins, return_inverse=True)[1]

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def auto_heads(cls, are_embeddings: bool, open_set: bool) -> list[tuple[str, str]]:
        plain = [(head, "vectors") for head in ("knn", "ridge", "svm", "linear-svm")]
        kernel = [] if are_embeddings else [("metric-kernel", "vectors")]
        return [("knn", "embeddings"), *kernel, *plain, ("svm", "embeddings")]

    @classmethod
    def quality_name(cls, task: Task) -> str:
        return "R² of the neighbours' mean"

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        refuse_items(items)
        if task.open_set:
            raise InputError(
                f"With {cls.usage()} there are no classes; leave out {option('open_set', True)}."
            )
        target, id = (from_file(table, each) for each in (columns.supervision, columns.id))
        schema = columns.schema_of_rows(table, target, id)
        read, known = cls._read(task, schema, table, target, id)
        check_unique_ids(table, read.ids)
        if not np.ptp(known.values):
            raise InputError(
                f"The target is {known.values[0]:g} in every row of {table.source}, so there is "
                f"nothing to learn; pass a column that varies to {option('target')}."
            )
        return schema, Dataset(read, cls(task, known.values, *columns.groups_and_times(table)))

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        return Dataset(*cls._read(task, training.schema, table, from_file(table, values), None))

    @classmethod
    def read_added(cls, fitted: FittedModel, table: Table, label: Any, id: Any) -> Dataset:
        return Dataset(*cls._read(fitted.task, fitted.schema, table, label, id))

    @classmethod
    def _read(
        cls, task: Task, schema: Schema, table: Table, target: Any, id: Any
    ) -> tuple[Items, Self]:
        """Read rows. Without ``target``, the numbers are the fit's column, or the table's own."""
        if target is None and (table.is_listing or (target := schema.label_in(table)) is None):
            raise InputError(
                f"The model needs the true numbers of {table.source}: "
                f"pass {option('target')}, or in Python to fit, test=(X, y)."
            )
        values, ids, items = all_of(
            [
                lambda: read_targets(schema, table, target),
                lambda: schema.read_ids(table, id),
                lambda: read_items(schema, table),
            ]
        )
        return Items(items, ids, read_kept(schema, table)), cls(task, values)

    @classmethod
    def of_gallery(cls, task: Task, gallery: Gallery) -> Self:
        return cls(task, gallery.targets)

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        arrays = self.values, self.groups, self.times
        taken: list[Any] = [None if each is None else each[examples] for each in arrays]
        return type(self)(self.task, *taken), examples

    def sample(self, most: int) -> Ints | None:
        return stratified_sample(self.codes, most) if len(self) > most else None

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        if self.times is None:
            # Not by bin: one that lies within a group would never be scored.
            folds = random_folds(len(self), self.groups, seed)
        else:
            folds = time_folds(self.times, self.groups)
        return [fold for fold in folds if np.ptp(self.codes[fold.train])]

    def fit_metric(self, metric: Any, vectors: Floats, examples: Ints | None = None) -> Any:
        rows = np.arange(len(self)) if examples is None else examples
        if isinstance(metric, Covariance | LinearAdapter) and len(rows) > ENOUGH_ROWS:
            rows = rows[stratified_sample(self.codes[rows], ENOUGH_ROWS)]
        if isinstance(metric, MLKR):
            return metric.fit(dense(vectors[rows]), self.values[rows])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", SmallClassWarning)  # The user knows of no bins.
            return metric.fit(dense(vectors[rows]), self.codes[rows])

    def validate(self, metric: Any, embed: Callable[[Ints], Floats], fold: Fold) -> Floats:
        knn = REGRESSORS[DEFAULT_HEAD].method.build({})
        return knn.fit(embed(fold.gallery), self.values[fold.gallery]).predict(embed(fold.query))

    def quality(self, values: Floats, queries: Ints) -> Score:
        return regression_scores(values, self.values[queries])["r2"]

    def calibrate_head(self, prediction: Floats, queries: Ints) -> CalibratedHead:
        scores = regression_scores(prediction, self.values[queries])
        explained = np.nan_to_num(value_of(scores["r2"], len(queries)))
        return CalibratedHead(scores, 1 - max(float(explained), 0))

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        """Score the model, the baseline, the mean and the best unlearned head."""
        predictor, plain = pipeline.predictor, Pipeline(pipeline.encoder, None, pipeline.gallery)
        assert predictor is not None
        k = flat_settings(predictor.estimator).get("n_neighbors")
        knn = REGRESSORS[DEFAULT_HEAD].method.build({"n_neighbors": k} if k else {})
        baseline = Predictor(DEFAULT_HEAD, knn, "vectors", predicts=NUMBERS)
        found = {
            "baseline": plain.with_head(baseline).head_prediction(items.vectors),
            "mean": np.full(len(self), pipeline.gallery.targets.mean()),
        }
        if unlearned is not None:
            found[unlearned.head] = plain.with_head(unlearned).head_prediction(items.vectors)
        predictions = pipeline.head_prediction(items.vectors)
        if not pipeline.predicts_by_metric:
            found[predictor.head] = predictions
        model = regression_scores(predictions, self.values)
        rivals = {name: regression_scores(each, self.values) for name, each in found.items()}
        return Evaluation(pipeline, items, self, model, rivals, [*model], predictions=predictions)
