"""Choose a recipe, and its number of passes, by accuracy on validation rows.

What is tried follows from the data's shape, the budget and the seed, never from the clock.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import pandas as pd

from marginlearn._base.arrays import Floats, Labels
from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._progress import progress
from marginlearn.data._schema import Examples
from marginlearn.evaluation._splits import Split, stratified_folds
from marginlearn.model._methods import HEADS, METRICS, Recipe
from marginlearn.model._pipeline import FitEncoder, apply, build_metric

# A fifth of the rows is held out, but no more than about this many: more would cost time and
# hardly steady a score.
_HELD_OUT_ROWS = 4000
# Further folds are used until this many rows have been validated on.
_VALIDATION_ROWS = 2000
_MAX_PASSES = 6
_IDLE_PASSES = 2


@dataclass(frozen=True)
class Trial:
    recipe: Recipe
    accuracy: float
    passes: int | None = None


@dataclass(frozen=True)
class _Fold:
    vectors: Floats
    labels: Labels
    validation_vectors: Floats
    validation_labels: Labels


def splits(examples: Examples, seed: int) -> list[Split]:
    n_folds = max(5, len(examples) // _HELD_OUT_ROWS)
    return stratified_folds(
        pd.factorize(examples.labels, sort=True)[0], examples.groups, n_folds, seed
    )


def choose(
    recipes: list[Recipe], fit_encoder: FitEncoder, examples: Examples, budget: float, seed: int
) -> tuple[Recipe, list[Trial]]:
    """Return the best recipe and all that were tried. Ties go to the earlier, simpler one."""
    if len(recipes) == 1 and not _passes_are_open(recipes[0]):
        return recipes[0], []
    folds = _validation_folds(fit_encoder, examples, seed)
    if not folds:
        return recipes[0], []
    trials = []
    with progress("Choosing") as advance:
        for recipe in recipes:
            # Each fold is fitted, and then the winner up to twice more.
            cost = METRICS[recipe.metric].cost(*folds[0].vectors.shape) * (len(folds) + 2)
            if recipe is not recipes[0] and cost > 2 * budget:
                warnings.warn(
                    f"auto left out {recipe.name}, which would take about {cost:,.0f} s; "
                    "raise --time-budget to try it.",
                    stacklevel=2,
                )
                continue
            most_passes = int(min(_MAX_PASSES, max(1, budget / max(cost, 1e-9))))
            if len(recipes) == 1 and most_passes == 1:
                break
            with suppress(TooLittleDataError):
                for trial in _try(recipe, folds, most_passes):
                    trials.append(trial)
                    advance(f"{recipe.name}: {trial.accuracy:.1%} on validation rows")
    return max(trials, key=lambda trial: trial.accuracy).recipe if trials else recipes[0], trials


def _passes_are_open(recipe: Recipe) -> bool:
    return METRICS[recipe.metric].fit_passes is not None and "n_passes" not in recipe.settings


def _validation_folds(fit_encoder: FitEncoder, examples: Examples, seed: int) -> list[_Fold]:
    folds: list[_Fold] = []
    for split in splits(examples, seed):
        if sum(len(fold.validation_labels) for fold in folds) < _VALIDATION_ROWS:
            train, test = examples.take(split.train), examples.take(split.test)
            encode = fit_encoder(train.items).transform
            folds.append(_Fold(encode(train.items), train.labels, encode(test.items), test.labels))
    return folds


def _try(recipe: Recipe, folds: list[_Fold], most_passes: int) -> Iterator[Trial]:
    """Yield one trial, or one for each pass until passes stop helping."""
    fit_passes = METRICS[recipe.metric].fit_passes if _passes_are_open(recipe) else None
    longest = _with_passes(recipe, most_passes) if fit_passes else recipe
    fitted = [(build_metric(longest, fold.vectors.shape[1]), fold) for fold in folds]

    def accuracy() -> float:
        hits = 0
        for metric, fold in fitted:
            head = HEADS[recipe.head].build(recipe.settings)
            head.fit(apply(metric, fold.vectors), fold.labels)
            predicted = head.predict(apply(metric, fold.validation_vectors))
            hits += int((predicted == fold.validation_labels).sum())
        return hits / sum(len(fold.validation_labels) for fold in folds)

    if fit_passes is None:
        for metric, fold in fitted:
            if metric is not None:
                metric.fit(fold.vectors, fold.labels)
        yield Trial(recipe, accuracy())
        return
    best, best_pass = -1.0, 0
    runs = [fit_passes(metric, fold.vectors, fold.labels) for metric, fold in fitted]
    for n_passes, *_ in zip(*runs, strict=True):
        trial = Trial(_with_passes(recipe, n_passes), accuracy(), n_passes)
        yield trial
        if trial.accuracy > best:
            best, best_pass = trial.accuracy, n_passes
        if best == 1 or n_passes - best_pass == _IDLE_PASSES:
            return


def _with_passes(recipe: Recipe, n_passes: int) -> Recipe:
    return replace(recipe, settings={**recipe.settings, "n_passes": n_passes})
