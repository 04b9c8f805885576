"""`Model`: the whole job, from a user's table to predictions."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Self, Unpack

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.checks import check_integer, check_n_jobs, check_number
from marginlearn._base.errors import InputError, counted
from marginlearn._base.files import FilePath
from marginlearn.compute._progress import progress
from marginlearn.compute._threads import start_workers
from marginlearn.data._labels import (
    as_given,
    as_text,
    check_classes,
    check_unique_ids,
    filled_column,
    match_classes,
)
from marginlearn.data._readers import ReadOptions, read_table
from marginlearn.data._schema import Examples, Schema
from marginlearn.data._table import Table
from marginlearn.model._file import read_model, write_model
from marginlearn.model._methods import NOT_SETTABLE, candidate_recipes, flat_settings
from marginlearn.model._pipeline import apply
from marginlearn.model._training import Fitted, train


class Model:
    """Learn a distance from a labelled table, and classify with it.

    Wherever a method takes ``data``, it may be a path, a DataFrame or an array. A table's numeric
    columns are standardised. An array is taken as ready-made vectors, and keeps its scale. The
    keywords ``format``, ``sep``, ``decimal``, ``thousands``, ``encoding``, ``header_row`` and
    ``sheet`` say how to read a file, as the flags of the same names do.

    Parameters
    ----------
    method : str, default="auto"
        A metric ("none", "covariance", "lmnn", "mmc", "nca", "itml", "lfda", "pair-metric",
        "triplet-metric", "kernel-lmnn", or the neural "contrastive", "ddml", "triplet", "magnet",
        "supcon", "cosent"), a head ("knn", "energy", "multi-metric", "clusters", "svm",
        "linear-svm"), both as in "lmnn+svm", or "auto" for the best of several on validation rows.
    time_budget : float, default=60
        About how many seconds choosing may take. It is judged from the data's shape and not by
        the clock, so that the result repeats.
    random_state : int, optional
        Seeds the splits and the learners. ``None`` acts as 0.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from marginlearn import Model
    >>> wine = load_wine(as_frame=True).frame
    >>> model = Model(method="lmnn").fit(wine, label="target")
    >>> model.predict(wine.head(2))
       id  prediction  confidence
    0   0           0         1.0
    1   1           0         1.0
    """

    def __init__(
        self, method: str = "auto", *, time_budget: float = 60, random_state: int | None = None
    ) -> None:
        self.method = method
        self.time_budget = time_budget
        self.random_state = random_state
        self._state: Fitted | None = None

    def fit(
        self,
        data: Any,
        label: Any = None,
        *,
        test: Any = None,
        id: Any = None,
        group: Any = None,
        ignore: str | Iterable[str] | None = None,
        kind: Mapping[str, str] | None = None,
        dimensions: int | None = None,
        set: Mapping[str, Any] | None = None,
        seed: int | None = None,
        jobs: int | None = None,
        device: str = "auto",
        verbose: bool = False,
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Choose a method, fit it, and score it on rows that it has not seen; see ``info``.

        Parameters
        ----------
        label, id, group : str or array
            A column's name, or one value for each row. Rows of one group are never split between
            training and scoring.
        test : data, or a tuple of data and labels
            Rows to score on. Without them a part of ``data`` is held out, and the model is then
            fitted again on everything.
        ignore : str or list of str
            Columns that are not features.
        kind : dict
            What a column holds, where that is not to be inferred: "number", "category", "date",
            "day-first-date" or "month-first-date".
        dimensions : int
            The size of the learned space.
        set : dict
            Arguments for the metric and the head, such as ``{"n_neighbors": 5}``.
        seed : int
            Replaces ``random_state`` for this fit.
        jobs : int
            Threads. The result does not depend on it.
        device : str
            Where a neural method trains, such as "cpu" or "cuda". "auto" takes a GPU if it can.
        verbose : bool
            Show progress.
        """
        seed = (self.random_state or 0) if seed is None else seed
        check_integer("--seed", seed, 0)
        check_number("--seed", seed, 0, 2**32 - 1)
        check_number("--time-budget", self.time_budget, 0)
        check_n_jobs(jobs)
        if dimensions is not None:
            check_integer("--dimensions", dimensions, 1)
        recipes = candidate_recipes(self.method, set or {}, dimensions, seed, device)

        with start_workers(jobs), progress("Fitting", show=verbose) as advance:
            advance("reading")
            table = read_table(data, reading)
            label = table.own_label if label is None else label
            ignored = [ignore] if isinstance(ignore, str) else [] if ignore is None else ignore
            schema = Schema.infer(
                table, label=label, id=id, group=group, ignore=ignored, kinds=kind
            )
            examples, classes = _training_examples(schema, table, label, id, group)
            if test is not None:
                test_data, test_label = test if isinstance(test, tuple) else (test, None)
                known = np.unique(examples.labels)
                test = _test_examples(schema, read_table(test_data, reading), test_label, known)
            self._state = train(
                schema, classes, examples, test, recipes, self.time_budget, seed, advance
            )
        return self

    def predict(self, data: Any, **reading: Unpack[ReadOptions]) -> pd.DataFrame:
        """Return the columns ``id``, ``prediction`` and ``confidence``, in the order of the rows.

        The confidence is the class's share of the neighbours' vote or, for an SVM or the energy
        rule, grows with the winner's lead. It is not a calibrated probability.
        """
        table = read_table(data, reading)
        items, ids = self._items(table), self._fitted.schema.read_ids(table)
        with start_workers(None):
            codes, confidence = self._fitted.pipeline.predict(items)
        predictions = self._fitted.classes[codes]
        return pd.DataFrame(
            {"id": ids, "prediction": predictions, "confidence": confidence.round(6)}
        )

    def embed(self, data: Any, **reading: Unpack[ReadOptions]) -> Floats:
        """Return the rows in the learned space, where Euclidean distance means "similar"."""
        return self._fitted.pipeline.embed(self._items(read_table(data, reading)))

    def evaluate(
        self, data: Any, label: Any = None, **reading: Unpack[ReadOptions]
    ) -> dict[str, Any]:
        """Score the model beside the unlearned baseline, on labelled rows that it has not seen.

        Returns ``{"n": …, "model": {…}, "baseline": {…}}``, with ``accuracy``, ``precision_at_1``
        and ``map_at_r`` as fractions. ``label`` is by default the column that ``fit`` was given.
        """
        schema, pipeline = self._fitted.schema, self._fitted.pipeline
        test = _test_examples(schema, read_table(data, reading), label, pipeline.gallery.classes)
        pipeline.encoder.warn_of_new_categories(test.items)
        with start_workers(None):
            return pipeline.compare(test)

    def info(self) -> dict[str, Any]:
        """Describe the model: what it reads, what was chosen, and how it scored.

        ``test`` is what ``evaluate`` would return for the rows that ``scored_on`` names, "test"
        or "held-out". Both are None if the rows were too few to hold any out.
        """
        fitted, pipeline = self._fitted, self._fitted.pipeline
        settings = flat_settings(pipeline.metric)
        for name, value in flat_settings(pipeline.head).items():
            is_taken = name not in NOT_SETTABLE and settings.get(name, value) != value
            settings[f"head_{name}" if is_taken else name] = value
        return copy.deepcopy(
            {
                "method": fitted.method,
                "settings": {
                    name: settings[name] for name in sorted(settings.keys() - NOT_SETTABLE)
                },
                "n_train": len(pipeline.gallery.codes),
                "label": fitted.schema.label,
                "id": fitted.schema.id,
                "classes": fitted.classes.tolist(),
                "features": fitted.schema.features,
                "dimensions": apply(pipeline.metric, pipeline.gallery.vectors[:1]).shape[1],
                "validation": fitted.validation,
                "test": fitted.scores,
                "scored_on": fitted.scored_on,
            }
        )

    def save(self, path: FilePath) -> None:
        """Write the model to one file. If that fails, a file already there is left as it was."""
        write_model(path, self._settings(), self._fitted)

    @classmethod
    def load(cls, path: FilePath, *, network: Any = None) -> Self:
        """Open a file that ``save`` wrote. It holds no pickle, so this runs no code from it.

        Of a module given as ``set={"network": module}``, only the weights are stored. Give one of
        the same build as ``network``, and a copy of it gets them.
        """
        settings, fitted = read_model(path, network)
        model = cls(**{name: settings[name] for name in cls()._settings() if name in settings})
        model._state = fitted
        return model

    def __repr__(self) -> str:
        return (
            f"Model({', '.join(f'{name}={value!r}' for name, value in self._settings().items())})"
        )

    def _settings(self) -> dict[str, Any]:
        return {
            "method": self.method,
            "time_budget": self.time_budget,
            "random_state": self.random_state,
        }

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise NotFittedError("This Model is not fitted yet; call fit, or use Model.load.")
        return self._state

    def _items(self, table: Table) -> pd.DataFrame:
        items = self._fitted.schema.read_items(table)
        self._fitted.pipeline.encoder.warn_of_new_categories(items)
        if len(blank := np.flatnonzero((items.isna() | items.eq("")).all(axis=1))):
            warnings.warn(
                f"{table.source} has {counted(len(blank), 'row')} with every feature missing, such "
                f"as {table.place(blank[0])}; the answer there means nothing.",
                stacklevel=3,
            )
        return items


def _training_examples(
    schema: Schema, table: Table, label: Any, id: Any, group: Any
) -> tuple[Examples, Labels]:
    """Also return the classes as the user gave them, in the order of their text."""
    items, ids = schema.read_items(table), schema.read_ids(table, id)
    check_unique_ids(table, ids)
    column = filled_column(table, label, "label")
    labels = as_text(column)
    classes, first_rows = np.unique(labels, return_index=True)
    check_classes(classes, len(labels))
    groups = (
        None if group is None else pd.factorize(as_text(filled_column(table, group, "group")))[0]
    )
    return Examples(items, ids, labels, groups), as_given(column)[first_rows]


def _test_examples(schema: Schema, table: Table, label: Any, classes: Labels) -> Examples:
    label = schema.label if label is None else label
    if label is None:
        raise InputError(
            "The model was given its labels as values, so scoring needs them too: "
            "call evaluate(X, y), or fit with test=(X, y)."
        )
    items = schema.read_items(table)
    labels = match_classes(as_text(filled_column(table, label, "label")), classes, table.source)
    return Examples(items, np.arange(len(items)), labels)
