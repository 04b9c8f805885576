"""Fit a model so that its reported score comes from rows used neither to fit nor to choose."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.errors import InputError, SmallClassWarning, TooLittleDataError, counted
from marginlearn.compute._progress import Advance
from marginlearn.data._encoder import Block, Encoder, previews
from marginlearn.data._examples import Examples
from marginlearn.data._judged import JudgedColumns
from marginlearn.data._schema import Schema
from marginlearn.model._cluster import Cluster
from marginlearn.model._costs import Shape
from marginlearn.model._gallery import Gallery
from marginlearn.model._inputs import encode
from marginlearn.model._methods import HEADS, METRICS
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._recipes import Candidates, Recipe
from marginlearn.model._rehearsal import calibrate
from marginlearn.model._scoring import Assessment, Exam, assess
from marginlearn.model._selection import Choice, choose
from marginlearn.model._task import Fold, Task

_FEWEST_OPEN_CLASSES = 4


@dataclass(frozen=True)
class Fitted:
    """All that ``fit`` leaves behind. It is the root of the model file."""

    schema: Schema
    pipeline: Pipeline
    classes: Labels  # the gallery's classes, in the type that the user gave
    method: str
    validation: list[dict[str, Any]]
    scores: dict[str, Any] | None = None
    scored_on: str | None = None  # "test" or "held-out"
    intervals: dict[str, list[float] | None] | None = None
    judged: JudgedColumns | None = None
    n_train: int = 0  # labels or judgements
    n_validated: int = 0
    open_set: bool = False
    seed: int = 0
    n_added: int = 0
    n_removed: int = 0


@dataclass(frozen=True)
class Job:
    schema: Schema
    judged: JudgedColumns | None
    blocks: dict[str, Block]
    candidates: Candidates
    open_set: bool
    budget: float
    seed: int
    cluster: Cluster | None

    def run(
        self, examples: Examples, test: Examples | None, for_report: bool, advance: Advance
    ) -> tuple[Fitted, Assessment | None]:
        """Without ``test``, score on a held-out part and then fit again on everything."""
        advance("encoding")
        encoder, assessment, scored = self._encoder(examples), None, {}
        self._check(examples, encoder)
        if test is None and (held := self._held_out(examples)):
            choice, assessment = self._choose_and_score(examples, held, for_report, advance)
            scored = _scores_of(assessment, "held-out")
            assessment = assessment if for_report else None  # It holds a gallery of its own.
            vectors = encoder.transform(examples.items)
        else:
            vectors = encoder.transform(examples.items)
            choice = self._choose(examples, encoder, vectors, advance)

        advance(f"fitting {choice.recipe.name} on all rows")
        pipeline = self._fit(choice.recipe, encoder, vectors, examples)
        with quiet_of_small_classes():
            advance("calibrating")
            pipeline = self._calibrate(choice.recipe, pipeline, examples)
        if test is not None:
            advance("scoring on the test rows")
            encoder.table.warn_of_new_categories(test.items)
            scored = _scores_of(assessment := self._assess(pipeline, test), "test")
        fitted = Fitted(
            schema=self.schema,
            pipeline=pipeline,
            classes=given_classes(examples),
            method=choice.recipe.name,
            validation=choice.trials,
            judged=self.judged,
            n_train=len(examples),
            n_validated=choice.n_asked,
            open_set=self.open_set,
            seed=self.seed,
            **scored,
        )
        return fitted, assessment

    @property
    def _is_array(self) -> bool:
        return self.schema.array_width is not None

    def _encoder(self, examples: Examples) -> Encoder:
        """Items that no training pair names give no statistics: they may be the test's."""
        named = examples.judgements and examples.judgements.on_own_items()[0]
        items = examples.items if named is None else examples.items.iloc[named]
        return Encoder.fit(items, self.blocks, standardize=not self._is_array)

    def _choose(
        self, examples: Examples, encoder: Encoder, vectors: Floats, advance: Advance
    ) -> Choice:
        advance("choosing on validation rows")
        candidates = self.candidates.suiting(encoder, self._is_array, self.open_set)
        settings = self.open_set, self.seed, self.budget, self.cluster
        with quiet_of_small_classes():
            return choose(candidates, vectors, Task.of(examples), *settings)

    def _choose_and_score(
        self, examples: Examples, held: Fold, for_report: bool, advance: Advance
    ) -> tuple[Choice, Assessment | None]:
        part = examples.take(held.taught)
        encoder = self._encoder(part)
        choice = self._choose(part, encoder, vectors := encoder.transform(part.items), advance)
        advance(f"scoring {choice.recipe.name} on held-out rows")
        with quiet_of_small_classes(), suppress(TooLittleDataError):
            pipeline = self._fit(choice.recipe, encoder, vectors, part)
            if for_report or self.judged:
                pipeline = self._calibrate(choice.recipe, pipeline, part)
            del part
            rows = np.append(held.stored, held.asked) if held.is_open else held.asked
            return choice, self._assess(pipeline, examples.take(rows))
        return choice, None

    def _check(self, examples: Examples, encoder: Encoder) -> None:
        dimensions = self.candidates.first.settings["n_components"]
        if dimensions and dimensions > encoder.width:
            raise InputError(
                f"--dimensions {dimensions} is more than the data has; "
                f"ask for {encoder.width} at most."
            )
        n_classes = len(given_classes(examples))
        if self.open_set and 0 < n_classes < _FEWEST_OPEN_CLASSES:
            warnings.warn(
                f"--open-set needs {_FEWEST_OPEN_CLASSES} classes to leave some out, and there are "
                f"{n_classes}; rows of the known ones are validated on instead.",
                stacklevel=4,
            )

    def _held_out(self, examples: Examples) -> Fold | None:
        held = next(iter(Task.of(examples).folds(self.seed, self.open_set)), None)
        if held and examples.groups is not None and len(held.asked) < min(len(examples) / 20, 500):
            warnings.warn(
                f"The groups let only {counted(len(held.asked), 'row')} be held out, so the "
                "score says little; pass --test, or use smaller groups.",
                stacklevel=4,
            )
        return held

    def _fit(
        self, recipe: Recipe, encoder: Encoder, vectors: Floats, examples: Examples
    ) -> Pipeline:
        metric = Task.of(examples).teach(recipe.build_metric(encoder.width), vectors)
        shown = previews(self.schema.features, examples.items)
        gallery = Gallery.of(vectors, examples.ids, examples.labels, shown)
        pipeline = Pipeline(encoder, metric, gallery, None, recipe.head_reads)
        if examples.labels is None:
            return pipeline
        lesson = pipeline.lesson
        return replace(
            pipeline, head=HEADS[recipe.head].prepare(recipe.build_head(lesson[0]), *lesson)
        )

    def _assess(self, pipeline: Pipeline, test: Examples) -> Assessment:
        exam = Exam(encode(self.schema, pipeline, test), test.judgements, test.groups)
        found = assess(replace(pipeline), exam, self.seed)
        return replace(found, pipeline=replace(found.pipeline))  # Copies drop what is cached.

    def _calibrate(self, recipe: Recipe, pipeline: Pipeline, examples: Examples) -> Pipeline:
        task = Task.of(examples)
        shape = Shape.of(pipeline.gallery.vectors, task)
        cost = METRICS[recipe.metric].cost(shape) + HEADS[recipe.head].cost(shape)
        return calibrate(pipeline, task, self.open_set, self.budget / 4 / (cost + 1e-9), self.seed)


def _scores_of(found: Assessment | None, scored_on: str) -> dict[str, Any]:
    """The fields of `Fitted` that tell how it scored."""
    if found is None:
        return {}
    return {"scores": found.scores, "scored_on": scored_on, "intervals": found.intervals()}


def given_classes(examples: Examples) -> Labels:
    """As the user gave them, in the order of their text."""
    if examples.labels is None or examples.given_labels is None:
        return np.empty(0, object)
    return examples.given_labels[np.unique(examples.labels, return_index=True)[1]]


@contextmanager
def quiet_of_small_classes() -> Iterator[None]:
    """The last fit warns of them once, with their true sizes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SmallClassWarning)
        yield
