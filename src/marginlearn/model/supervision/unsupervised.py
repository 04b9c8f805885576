"""No supervision: items that are stored, to be searched, clustered and audited."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.data import Schema, Table, check_unique_ids, from_file
from marginlearn.model.calibration.thresholds import Sample
from marginlearn.model.state.fitted import Task
from marginlearn.model.supervision.classes import lack_of_labels
from marginlearn.model.supervision.folds import Fold
from marginlearn.model.supervision.protocol import Dataset, Supervision
from marginlearn.model.supervision.reading import Columns, Items, Training, refuse_items


@dataclass(frozen=True)
class Unsupervised(Supervision):
    name, noun, gives, learned_from = "none", "row", "nothing", "no labels"
    auto_metrics = ("none",)
    has_threshold = is_supervised = False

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
        raise InputError(lack_of_labels(table))

    def take(self, examples: Ints) -> tuple[Self, Ints]:
        return replace(self, n_rows=len(examples)), examples

    def split(self, seed: int, open_set: bool) -> list[Fold]:
        return []

    def distances(
        self, embed: Callable[[Ints], Floats], examples: Ints, random: np.random.Generator
    ) -> Sample:
        return Sample(examples[:0], {})


def read_collection(table: Table, columns: Columns) -> tuple[Schema, Items]:
    """Read items that have no labels. Free text, images and a column named id need no flag."""
    id = from_file(table, columns.id)
    if id is None and not table.holds_vectors and table.frame.shape[1] > 1:
        named = {table.require(name) for name in [*columns.ignore, *columns.kinds]}
        id = found if (found := table.find("id")) not in named else None
    schema = Schema.infer(
        table,
        id=id,
        ignore=columns.ignore,
        kinds=columns.kinds,
        keep=columns.keep,
        finds_items=True,
    )
    if schema.texts:  # Beside texts they take little room, and are what results are filtered by.
        plain = [
            n for n, kind in schema.features.items() if kind not in ("text", "image", "vector")
        ]
        schema = replace(schema, kept=list(dict.fromkeys([*schema.kept, *plain])))
    check_unique_ids(table, ids := schema.read_ids(table, id), "make the ids unique")
    return schema, Items.read(schema, table, ids)
