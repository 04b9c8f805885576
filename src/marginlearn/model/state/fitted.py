"""All that `fit` leaves behind."""

from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from marginlearn._base.arrays import Labels
from marginlearn.data import Schema
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor


@dataclass(frozen=True)
class Task:
    """What a model was asked to learn, and from which columns."""

    kind: str  # of supervision
    members: list[str] = field(default_factory=list)  # the columns that name an example's items
    column: str | None = None  # that says what is known of them, unless values were given
    by_id: bool = False
    score_by: str | None = None  # the key of a score
    balanced: bool = False
    open_set: bool = False

    @property
    def has_inline_items(self) -> bool:
        return bool(self.members) and not self.by_id

    def aim_among(self, keys: Container[str]) -> str | None:
        """Return the score that is aimed at, if any. Among many classes, F1 is their mean."""
        aim = self.score_by or ("balanced_accuracy" if self.balanced else "")
        return next((key for key in (aim, f"macro_{aim}") if key in keys), None)


@dataclass(frozen=True)
class Result:
    """How a model did on examples that it had not seen."""

    scored_on: str  # "test" or "held-out"
    noun: str  # for one example
    scores: dict[str, Any]  # as `evaluate` returns them
    intervals: dict[str, list[float] | None]  # 95%, of each score's gain over the baseline
    # For the scores that matter most: the best unlearned candidate, and the gain's interval.
    gains: dict[str, dict[str, Any]]
    rare: dict[str, Any] | None = None  # the name and share of a class, or of matches, if rare


@dataclass(frozen=True)
class FittedModel:
    schema: Schema
    task: Task
    pipeline: Pipeline
    classes: Labels  # the gallery's classes, in the type that the user gave
    method: str  # what predicts, or without a head the metric
    metric: str
    unlearned: Predictor | None  # the best other head on the vectors; `evaluate` fits it
    validation: list[dict[str, Any]]
    result: Result | None
    n_train: int
    n_validated: int
    seed: int
    n_added: int = 0
    n_removed: int = 0
    unlabelled: Gallery | None = None  # rows whose label was blank, which no head sees

    @cached_property
    def stored(self) -> Pipeline:
        """The pipeline that searches. Its gallery has the unlabelled rows too, after the others."""
        pipeline = self.pipeline
        if self.unlabelled is None:
            return pipeline
        return Pipeline(pipeline.encoder, pipeline.metric, pipeline.gallery.joined(self.unlabelled))
