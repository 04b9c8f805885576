"""Turn the data and keywords that `Model` is given into examples."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.errors import InputError, option, option_name
from marginlearn._base.settings import check_choice
from marginlearn.data import ReadOptions, Schema, Table, dense_if_narrow, read_table
from marginlearn.model._answers import require_head
from marginlearn.model.state.fitted import FittedModel, Task
from marginlearn.model.supervision import KINDS, task_for, task_for_table
from marginlearn.model.supervision.protocol import Dataset
from marginlearn.model.supervision.reading import Columns, Training, refuse_items


def read_items_table(schema: Schema, data: Any, reading: ReadOptions) -> Table | None:
    """Read a table with a model's features, if one is given."""
    return None if data is None else read_table(data, reading, schema.features)


def score_key(score_by: Any, task: Task) -> str | None:
    """Check a score's name, in which a hyphen or an underscore may stand, and return its key."""
    if score_by is None:
        return None
    kind, name = KINDS[task.kind], str(score_by).strip().lower().replace("_", "-")
    if not kind.aims:
        raise InputError(
            f"With {option(kind.name)} there is only one score; leave out {option('score_by')}."
        )
    check_choice(option_name("score_by"), name, [each.replace("_", "-") for each in kind.aims])
    return name.replace("-", "_")


def read_for_fit(
    task: Task,
    data: Any,
    items: Any,
    test: Any,
    columns: Columns,
    reading: ReadOptions,
    must_learn: bool,
) -> tuple[Schema, Dataset, Dataset | None]:
    """Read and check the training and test examples, before any is encoded.

    Unless some option says that the model ``must_learn``, a table may have no labels.
    """
    if KINDS[task.kind].is_table:
        refuse_items(items)
        data, items = columns.supervision, data
    names_columns = any(name.isdecimal() for name in columns.names)
    own = [*task.members, task.column] if items is not None else [*task.members, *columns.names]
    expected = [str(name) for name in own if name is not None]
    table, named = dense_if_narrow(read_table(data, reading, expected), names_columns), None
    if items is not None:
        named = read_table(items, reading, [name for name in columns.names if name not in expected])
        named = dense_if_narrow(named, names_columns)
    task = task if must_learn else task_for_table(task, table, columns.supervision)
    schema, dataset = (kind := KINDS[task.kind]).read(task, table, named, columns)
    test, values = test if isinstance(test, tuple) else (test, None)
    if test is None:
        return schema, dataset, None
    tags = dataset.supervision.tags
    labels = tags.names if tags else dataset.supervision.labels
    classes = np.empty(0, object) if labels is None else pd.unique(labels)
    training = Training(schema, task, dataset.items, classes, (named or table).source)
    return (
        schema,
        dataset,
        kind.read_test(task, _examples(schema, task, test, reading), None, values, training),
    )


def read_for_scoring(
    fitted: FittedModel,
    data: Any,
    items: Any,
    keywords: Mapping[str, Any],
    reading: ReadOptions,
    for_report: bool = False,
) -> Dataset:
    """Read examples of the kind that the keywords name, by default that of the fit."""
    task = task_for(keywords, items is not None, fitted.task)
    table, named = (
        _examples(fitted.schema, task, data, reading),
        read_items_table(fitted.schema, items, reading),
    )
    if (kind := KINDS[task.kind]).predicts:
        remedy = f"pass {KINDS[fitted.task.kind].usage()} instead"
        require_head(fitted, kind.predicts, kind.usage(), remedy)
    read = kind.read_reported if for_report else kind.read_test
    return read(task, table, named, keywords.get(task.kind), Training.of(fitted))


def _examples(schema: Schema, task: Task, data: Any, reading: ReadOptions) -> Table:
    return read_table(data, reading, [*map(str, task.members)] or [*schema.features])


def indexed_like(answers: pd.DataFrame, data: Any, keep_index: bool | None) -> pd.DataFrame:
    """Give the answers the index of the caller's frame, or warn if they lack one that matters."""
    if (
        not isinstance(data, pd.DataFrame | pd.Series)
        or len(data) != len(answers)
        or data.index.equals(answers.index)
    ):
        return answers
    if keep_index is None:
        warnings.warn(
            "The answers are numbered from 0 and the frame's rows are not, so pandas would match "
            "them wrongly; pass keep_index=True to keep its index, or keep_index=False.",
            stacklevel=3,
        )
    return answers.set_axis(data.index) if keep_index else answers
