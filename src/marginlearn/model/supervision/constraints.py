"""What pairs and triplets share: each example names a few items."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn._base.errors import InputError, option
from marginlearn.data import Schema, Table, as_table
from marginlearn.distances._vectors import distances_between
from marginlearn.evaluation._scores import NAMES, Score
from marginlearn.evaluation._splits import item_folds
from marginlearn.model._spaces import apply, dense
from marginlearn.model.calibration.thresholds import Sample
from marginlearn.model.state.fitted import Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.folds import Fold, count_folds, time_folds
from marginlearn.model.supervision.members import read_members, read_training_members
from marginlearn.model.supervision.protocol import Dataset, Evaluation, Supervision
from marginlearn.model.supervision.reading import Columns, Training


@dataclass(frozen=True)
class Constraints(Supervision):
    """A subclass says how its grades are read, learned from and scored."""

    main_score: ClassVar[str]  # the key of `ranking`

    _task: Task
    rows: Ints  # of each example's items
    grades: Floats  # more is more alike
    groups: Ints | None = None
    times: Floats | None = None

    @classmethod
    def read_grades(cls, table: Table, task: Task, values: Any) -> Floats:
        """Read the task's column, or check the values that are given in its place."""
        raise NotImplementedError

    def fit_on(self, metric: Any, vectors: Floats) -> Any:
        """Fit a metric on all these examples."""
        raise NotImplementedError

    def ranking(self, distances: Floats) -> Score:
        """Score the order of what `measure` gives."""
        raise NotImplementedError

    def labelled_pairs(self) -> tuple[Ints, Bools]:
        """Return the pairs, which count as the same in the upper half of their scale."""
        return self.rows, self.grades > (self.grades.min() + self.grades.max()) / 2

    def measure(self, embeddings: Floats) -> Floats:
        """Return a distance for each example."""
        return distances_between(embeddings, self.rows)

    def can_score(self, examples: Ints) -> bool:
        return bool(np.ptp(self.grades[examples]))

    @property
    def task(self) -> Task:
        return self._task

    @property
    def units(self) -> Ints:
        return self.rows[:, 0] if self.groups is None else self.groups

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def quality_name(cls, task: Task) -> str:
        return NAMES[task.score_by or cls.main_score]

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        grades = cls.read_grades(table, task, columns.supervision)
        schema, read, rows = read_training_members(table, task.members, items, columns)
        return schema, Dataset(read, cls(task, rows, grades, *columns.groups_and_times(table)))

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        grades = cls.read_grades(table, task, values)
        read, rows = read_members(table, task.members, items, training)
        return Dataset(read, cls(task, rows, grades))

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        items, places = np.unique(rows := self.rows[examples], return_inverse=True)
        arrays = self.grades, self.groups, self.times
        taken: list[Any] = [None if each is None else each[examples] for each in arrays]
        return type(self)(self.task, places.reshape(rows.shape), *taken), items

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        """Split so that queries name unseen items, or else come later in time."""
        if self.times is None:
            splits = item_folds(self.rows, self.groups, count_folds(len(self)), seed)
            folds = [Fold(train, train, test) for train, test in splits]
        else:
            folds = time_folds(self.times, self.groups)
        return [each for each in folds if self.can_score(each.train) and self.can_score(each.query)]

    def fit_metric(self, metric: Any, vectors: Floats, examples: Ints | None = None) -> Any:
        part, items = self.take(np.arange(len(self)) if examples is None else examples)
        return part.fit_on(metric, dense(vectors[items]))

    def validate(self, metric: Any, embed: Callable[[Ints], Floats], fold: Fold) -> Floats:
        part, items = self.take(fold.query)
        return part.measure(embed(items))

    def quality(self, values: Floats, queries: Ints) -> Score:
        return self.take(queries)[0].ranking(values)

    def distances(
        self, embed: Callable[[Ints], Floats], examples: Ints, random: np.random.Generator
    ) -> Sample:
        pairs, is_same = self.labelled_pairs()
        # A triplet's second pair follows all the first ones.
        kept = np.flatnonzero(np.isin(np.arange(len(pairs)) % len(self), examples))
        items, places = np.unique(pairs[kept], return_inverse=True)
        distances = distances_between(embed(items), places.reshape(-1, 2))
        values = {
            "same": np.where(is_same[kept], distances, np.nan),
            "different": np.where(is_same[kept], np.nan, distances),
            "cut": np.full(len(kept), np.nan),
        }
        return Sample(self.rows[kept % len(self), 0], values)

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        model, baseline = (
            {self.main_score: self.ranking(self.measure(apply(metric, items.vectors)))}
            for metric in (pipeline.metric, None)
        )
        return Evaluation(pipeline, items, self, model, {"baseline": baseline}, [self.main_score])


def graded_column(table: Table, task: Task, values: Any, role: str) -> Table:
    """Return the given values, or else the task's column, as a table of their own."""
    if values is None and (values := task.column) is None:
        raise InputError(f"Say which column of {table.source} grades it: pass {option(task.kind)}.")
    return as_table(table, values, role)
