"""The jobs that choosing consists of: each tries one recipe on validation rows."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.model._heads import Sides
from marginlearn.model._methods import DEFAULT_HEAD, HEADS
from marginlearn.model._recipes import Recipe
from marginlearn.model._spaces import Spaces
from marginlearn.model._task import Fold, Task


@dataclass(frozen=True)
class Learned:
    """A metric that has learned one fold, with a value for each example asked."""

    metric: Any
    quality: Floats
    hits: Bools  # of a vote; none for pairs and triplets


@dataclass(frozen=True)
class Validation:
    """What every job reads. A fold is given by its number."""

    vectors: Floats
    task: Task
    folds: list[Fold]

    def learn(self, recipe: Recipe, fold: int) -> Learned:
        metric = recipe.build_metric(self.vectors.shape[1])
        taught = self.folds[fold].taught
        return self._scored(recipe, self.task.teach(metric, self.vectors, taught), fold)

    def add_pass(self, recipe: Recipe, fold: int, metric: Any) -> Learned:
        taught, lmnn = self.folds[fold].taught, copy.deepcopy(metric)
        lmnn._add_pass(self.vectors[taught], self.task.codes[taught])
        return self._scored(recipe, lmnn, fold)

    def search_head(self, recipe: Recipe, metrics: list[Any]) -> dict[str, Any]:
        """Its best settings on the first folds, one for each of the metrics."""
        head = HEADS[recipe.head]
        assert head.search is not None
        sides = [self._sides(recipe, metric, fold) for fold, metric in enumerate(metrics)]
        return head.search(head.build(recipe.settings), recipe.settings, sides)

    def hits(self, recipe: Recipe, fold: int, metric: Any) -> Bools:
        """Whether the head is right, for each row asked."""
        method, sides = HEADS[recipe.head], self._sides(recipe, metric, fold)
        lesson = sides.vectors, sides.codes
        head = method.attach(method.prepare(recipe.build_head(sides.vectors), *lesson), *lesson)
        answers = head.classes_[method.answer(head, sides.validation_vectors).codes]
        return answers == sides.validation_codes

    def _scored(self, recipe: Recipe, metric: Any, fold: int) -> Learned:
        quality = self.task.quality(metric, self.vectors, self.folds[fold])
        if self.task.judgements is not None:
            return Learned(metric, quality, np.empty(0, bool))
        vote = replace(recipe, head=DEFAULT_HEAD, head_reads="embeddings")
        return Learned(metric, quality, self.hits(vote, fold, metric))

    def _sides(self, recipe: Recipe, metric: Any, fold: int) -> Sides:
        def side(rows: Ints) -> tuple[Any, Ints]:
            spaces = Spaces.of(metric, self.vectors[rows])
            return spaces.read_by(recipe.head_reads), self.task.codes[rows]

        return Sides(*side(self.folds[fold].stored), *side(self.folds[fold].asked))
