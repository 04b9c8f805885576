"""Supervision by any number of labels for each item."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, TooLittleDataError, listed, option
from marginlearn.data import (
    Schema,
    Table,
    check_unique_ids,
    from_file,
    is_name,
    read_tags,
    respelled,
    tag_cells,
    warn_of_spellings,
)
from marginlearn.evaluation._scores import Score, mean, value_of
from marginlearn.evaluation._tagging import TagScores
from marginlearn.model._spaces import dense
from marginlearn.model.calibration.tags import TagCalibrator
from marginlearn.model.methods.heads import DEFAULT_HEAD, TAGGERS, TAGS
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.state.tag_sets import TagSets
from marginlearn.model.supervision.folds import Fold, random_folds, time_folds
from marginlearn.model.supervision.protocol import CalibratedHead, Dataset, Evaluation, Supervision
from marginlearn.model.supervision.reading import Columns, Items, Training, refuse_items
from marginlearn.neighbors import Index

_MOST_TAGS = 5000
_TRIPLETS, _DRAWS, _NEIGHBORS = 10_000, 4, 5


@dataclass(frozen=True)
class Tags(Supervision):
    """Heads learn the tags. A metric learns triplets, whose closer item shares more of them."""

    name, noun, gives = "tags", "row", "triplets"
    aims = "micro_f1", "macro_f1", "f1"
    auto_metrics = "none", "triplet-metric", "adapter"
    predicts, reference_head, sparse_heads = TAGS, "logistic", ("logistic",)
    has_threshold, reads_spelling = False, True

    _task: Task
    sets: TagSets
    groups: Ints | None = None
    times: Floats | None = None

    @property
    def task(self) -> Task:
        return self._task

    @property
    def units(self) -> Ints:
        return np.arange(len(self)) if self.groups is None else self.groups

    @property
    def tags(self) -> TagSets:
        return self.sets

    @property
    def targets(self) -> Any:
        return self.sets.marks

    def __len__(self) -> int:
        return self.sets.marks.shape[0]

    @classmethod
    def auto_heads(cls, are_embeddings: bool, open_set: bool) -> list[tuple[str, str]]:
        plain = [(head, "vectors") for head in ("knn", "kernel-ridge", "logistic")]
        learned = [] if are_embeddings else [("kernel-ridge", "embeddings")]
        return [("knn", "embeddings"), *plain, *learned]

    @classmethod
    def quality_name(cls, task: Task) -> str:
        return "the share of tags in common with the nearest rows"

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        refuse_items(items)
        if task.open_set:
            raise InputError(
                f"With {cls.usage()} there are no classes; leave out {option('open_set', True)}."
            )
        tags, id = (from_file(table, each) for each in (columns.supervision, columns.id))
        schema = columns.schema_of_rows(table, tags if is_name(tags) else tag_cells(tags), id)
        read, known = cls._read(task, schema, table, tags, id, np.empty(0, object))
        check_unique_ids(table, read.ids)
        _check_tags(known.sets, table.source)
        return schema, Dataset(read, cls(task, known.sets, *columns.groups_and_times(table)))

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        tags, names = from_file(table, values), training.classes
        read, known = cls._read(task, training.schema, table, tags, None, names)
        unknown = np.setdiff1d(known.sets.names, names)
        if len(unknown) == len(known.sets.names):
            raise InputError(
                f"{table.source} has none of the model's tags ({listed(names, 3)}); "
                "check the column of tags, or use predict."
            )
        if len(unknown):
            warnings.warn(
                f"{table.source} has tags that the model never saw, which count as missed: "
                f"{listed(unknown)}.",
                stacklevel=2,
            )
        return Dataset(read, known)

    @classmethod
    def read_added(cls, fitted: FittedModel, table: Table, label: Any, id: Any) -> Dataset:
        names = Training.of(fitted).classes
        return Dataset(*cls._read(fitted.task, fitted.schema, table, label, id, names))

    @classmethod
    def _read(
        cls, task: Task, schema: Schema, table: Table, tags: Any, id: Any, names: Labels
    ) -> tuple[Items, Self]:
        """Read rows, and spell their tags as the known ``names`` are."""
        if tags is None and (table.is_listing or (tags := schema.label_in(table)) is None):
            raise InputError(
                f"The model needs the tags of {table.source}: "
                f"pass {option('tags')}, or in Python to fit, test=(X, y)."
            )
        rows = read_tags(table, tags, names)
        spelled = respelled(np.concatenate(rows), names)
        sets = TagSets.of(np.split(spelled, np.cumsum([*map(len, rows)])[:-1]))
        return Items.read(schema, table, schema.read_ids(table, id)), cls(task, sets)

    @classmethod
    def of_gallery(cls, task: Task, gallery: Gallery) -> Self | None:
        return None if gallery.tags is None else cls(task, gallery.tags)

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        taken: list[Any] = [None if a is None else a[examples] for a in (self.groups, self.times)]
        return type(self)(self.task, self.sets.take(examples), *taken), examples

    def sample(self, most: int) -> Ints | None:
        drawn = np.random.default_rng(0).permutation(len(self))[:most]
        return np.sort(drawn) if len(self) > most else None

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        if self.times is not None:
            return time_folds(self.times, self.groups)
        return random_folds(len(self), self.groups, seed)

    def fit_metric(self, metric: Any, vectors: Floats, examples: Ints | None = None) -> Any:
        rows = np.arange(len(self)) if examples is None else examples
        used, triplets = np.unique(self.take(rows)[0]._triplets(), return_inverse=True)
        return metric.fit_triplets(dense(vectors[rows[used]]), triplets.reshape(-1, 3))

    def validate(self, metric: Any, embed: Callable[[Ints], Floats], fold: Fold) -> Floats:
        near = Index._over(embed(fold.gallery)).search(embed(fold.query), _NEIGHBORS)[1]
        return self._overlaps(fold.query, fold.gallery[near]).mean(axis=1)

    def quality(self, values: Floats, queries: Ints) -> Score:
        return mean(values)

    def calibrate_head(self, prediction: Floats, queries: Ints) -> CalibratedHead:
        truth, names = self.sets.marks[queries], self.sets.names
        is_macro = self.task.score_by in ("macro_f1", "f1")
        calibrator = TagCalibrator.fit(prediction, truth.toarray(), names, is_macro)
        given = calibrator.probabilities(prediction, names) >= calibrator.thresholds(names)
        scores = TagScores(truth, given).overall()
        error = 1 - float(np.nan_to_num(value_of(scores["micro_f1"], len(queries))))
        return CalibratedHead(scores, error, tag_calibrator=calibrator)

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        """Score the model, a vote of the nearest rows and the best unlearned head."""
        predictor, plain = pipeline.predictor, Pipeline(pipeline.encoder, None, pipeline.gallery)
        assert predictor is not None
        assert pipeline.gallery.tags is not None
        names = np.union1d(pipeline.gallery.tags.names, self.sets.names)
        truth = self.sets.among(names).marks

        def scored(given: TagSets) -> TagScores:
            return TagScores(truth, given.among(names).marks)

        vote = Predictor(DEFAULT_HEAD, TAGGERS[DEFAULT_HEAD].method.build({}), "vectors")
        heads = {"baseline": replace(vote, predicts=TAGS)}
        heads |= {unlearned.head: unlearned} if unlearned else {}
        rivals = {
            name: scored(plain.with_head(head).predict_tags(items.vectors)[0]).overall()
            for name, head in heads.items()
        }
        model = scored(predicted := pipeline.predict_tags(items.vectors)[0])
        if not pipeline.predicts_by_metric:
            rivals[predictor.head] = model.overall()
        details = {"per_class": model.by_tag(names)}
        scores = model.overall()
        return Evaluation(
            pipeline, items, self, scores, rivals, [*scores], None, details, predicted
        )

    def _triplets(self) -> Ints:
        """Draw rows that share a tag with each anchor, and one more of any kind."""
        random, marks = np.random.default_rng(0), self.sets.marks
        having, sizes = marks.T.tocsr(), np.diff(marks.indptr)
        if not len(tagged := np.flatnonzero(sizes)):
            raise TooLittleDataError("No row has a tag, so there is nothing to learn.")
        anchors = random.choice(tagged, min(_TRIPLETS, 10 * len(tagged)))[:, None]
        shape = len(anchors), _DRAWS
        tags = marks.indices[marks.indptr[anchors] + random.integers(sizes[anchors], size=shape)]
        drawn = having.indices[random.integers(having.indptr[tags], having.indptr[tags + 1])]
        drawn[:, 0] = random.integers(len(self), size=len(anchors))
        overlaps = np.where(drawn == anchors, -1, self._overlaps(anchors[:, 0], drawn))
        each, closer = np.arange(len(anchors)), overlaps.argmax(axis=1)
        farther = np.where(each % 2, 0, 1)
        is_ordered = (overlaps[each, closer] > overlaps[each, farther]) & (
            overlaps[each, farther] >= 0
        )
        if not is_ordered.any():
            raise TooLittleDataError("No row shares more tags with one row than with another.")
        return np.column_stack([anchors, drawn[each, closer], drawn[each, farther]])[is_ordered]

    def _overlaps(self, rows: Ints, others: Ints) -> Floats:
        """Return Jaccard's index of each row and its others. Two rows with no tags are alike."""
        first, second = (
            self.sets.marks[each] for each in (rows.repeat(others.shape[1]), others.ravel())
        )
        shared, either = (each.sum(axis=1) for each in (first.multiply(second), first + second))
        return np.divide(shared, either, np.ones(len(either)), where=either > 0).reshape(
            others.shape
        )


def _check_tags(sets: TagSets, source: str) -> None:
    sizes, n_rows = sets.sizes, sets.marks.shape[0]
    if not np.any(sizes < n_rows):
        raise InputError(
            f"Every row of {source} has the same tags, or none, so there is nothing to learn; "
            f"pass a column that varies to {option('tags')}."
        )
    if len(sizes) > _MOST_TAGS:
        raise InputError(
            f"{source} has {len(sizes):,} different tags, and the limit is {_MOST_TAGS:,}; "
            "delete the rarest, or check that the column holds tags."
        )
    warn_of_spellings(sets.names)
    if (sizes == 1).any():
        warnings.warn(
            f"Only one row has each of the tags {listed(sets.names[sizes == 1])}, so they will "
            "seldom be predicted; give each to more rows.",
            stacklevel=2,
        )
