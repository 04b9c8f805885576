"""No supervision: items that are stored, to be searched, clustered and audited."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import InputError, option
from marginlearn.data import QUERY, Schema, Table
from marginlearn.model.state.fitted import Task
from marginlearn.model.supervision.classes import lack_of_labels
from marginlearn.model.supervision.folds import Fold
from marginlearn.model.supervision.protocol import Dataset, Supervision
from marginlearn.model.supervision.reading import (
    Columns,
    Items,
    Training,
    read_collection,
    refuse_items,
)
from marginlearn.model.supervision.relevance import Relevance


@dataclass(frozen=True)
class Unsupervised(Supervision):
    name, noun, gives, learned_from = "none", "row", "nothing", "no labels"
    auto_metrics = ("none",)
    has_threshold, is_supervised, ranks_items = False, False, True

    # With no folds, nothing is fitted or validated. A test is read as another kind.
    quality_name = fit_metric = validate = quality = evaluate = cast(Any, None)

    _task: Task
    n_rows: int

    @property
    def task(self) -> Task:
        return self._task

    @property
    def units(self) -> Ints:
        return np.arange(len(self))

    def __len__(self) -> int:
        return self.n_rows

    @classmethod
    def usage(cls) -> str:
        return "no supervision"

    @classmethod
    def read(
        cls, task: Task, table: Table, items: Table | None, columns: Columns
    ) -> tuple[Schema, Dataset]:
        refuse_items(items)
        schema, read = read_collection(table, columns)
        return schema, Dataset(read, cls(task, len(read.ids)))

    @classmethod
    def read_test(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        """Read queries and their answers. Rows like the stored ones give no score."""
        if _holds_items(table, training.schema):
            if isinstance(training.items, Items):  # A fit with a test has forgotten its labels.
                raise InputError(lack_of_labels(table))
            raise InputError(
                "A model with no supervision is scored by its searches; give a table with the "
                f"columns query and id, or fit one with {option('label')} or {option('target')}."
            )
        return Relevance.read_test(Task(Relevance.name), table, items, values, training)

    @classmethod
    def read_reported(
        cls, task: Task, table: Table, items: Table | None, values: Any, training: Training
    ) -> Dataset:
        if not _holds_items(table, schema := training.schema):
            return cls.read_test(task, table, items, values, training)
        refuse_items(items)
        read = Items.read(schema, table, schema.read_ids(table, None))
        return Dataset(read, cls(task, len(read.ids)))

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        return replace(self, n_rows=len(examples)), examples

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        return []


def _holds_items(table: Table, schema: Schema) -> bool:
    """Tell rows like the stored ones from queries and their answers."""
    has_features = table.holds_vectors or all(map(table.find, schema.features))
    return (has_features or table.is_listing) and not table.find(QUERY)
