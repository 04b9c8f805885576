"""Choose a recipe, its number of passes and its head's settings, by accuracy on validation rows.

What is tried follows from the data's shape, the budget and the seed, never from the clock.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._progress import progress
from marginlearn.data._schema import Examples
from marginlearn.evaluation._splits import Split, stratified_folds
from marginlearn.model._costs import Shape
from marginlearn.model._heads import Fold
from marginlearn.model._methods import DEFAULT_HEAD, HEADS, METRICS, Recipe
from marginlearn.model._pipeline import FitEncoder, apply, build_metric, fit_head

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


@dataclass(frozen=True)
class _Space:
    """The folds as one metric embeds them, with the passes that suited a vote of neighbours."""

    folds: list[Fold]
    settings: dict[str, Any]
    accuracy: float


def splits(examples: Examples, seed: int) -> list[Split]:
    n_folds = max(5, len(examples) // _HELD_OUT_ROWS)
    return stratified_folds(
        pd.factorize(examples.labels, sort=True)[0], examples.groups, n_folds, seed
    )


def choose(
    recipes: list[Recipe], fit_encoder: FitEncoder, examples: Examples, budget: float, seed: int
) -> tuple[Recipe, list[Trial]]:
    """Return the best recipe and all that were tried. Ties go to the earlier, simpler one."""
    first = recipes[0]
    if len(recipes) == 1 and not _passes_are_open(first) and HEADS[first.head].search is None:
        return first, []
    folds = _validation_folds(fit_encoder, examples, seed)
    if not folds:
        return first, []
    shape = Shape.of(folds[0].vectors, folds[0].codes)
    spaces: dict[str, list[_Space]] = {}
    trials, left_out = [], {}
    with progress("Choosing") as advance:
        for recipe in recipes:
            # Each fold is fitted, and then the winner up to twice more.
            metric_cost = METRICS[recipe.metric].cost(shape) * (len(folds) + 2)
            head = HEADS[recipe.head]
            cost = (
                metric_cost
                + head.cost(shape) * (len(folds) + 2)
                + head.search_cost(shape) * len(folds)
            )
            if recipe is not first and cost > budget:
                left_out[recipe.name] = cost
                continue
            most_passes = int(np.clip(budget / 2 / max(metric_cost, 1e-9), 1, _MAX_PASSES))
            if len(recipes) == 1 and most_passes == 1 and head.search is None:
                break
            advance(recipe.name)
            with suppress(TooLittleDataError):
                if recipe.metric not in spaces:
                    spaces[recipe.metric] = list(_learn_spaces(recipe, folds, most_passes))
                trials += _try_head(recipe, spaces[recipe.metric])
    if left_out:
        warnings.warn(
            f"auto left out {', '.join(left_out)}; raise --time-budget to "
            f"{np.ceil(max(left_out.values())):.0f} to try everything.",
            stacklevel=2,
        )
    return max(trials, key=lambda trial: trial.accuracy).recipe if trials else first, trials


def _passes_are_open(recipe: Recipe) -> bool:
    return METRICS[recipe.metric].fit_passes is not None and "n_passes" not in recipe.settings


def _validation_folds(fit_encoder: FitEncoder, examples: Examples, seed: int) -> list[Fold]:
    folds: list[Fold] = []
    codes = pd.factorize(examples.labels, sort=True)[0]
    for train, test in splits(examples, seed):
        if sum(len(fold.validation_codes) for fold in folds) < _VALIDATION_ROWS:
            known, held = examples.items.iloc[train], examples.items.iloc[test]
            encode = fit_encoder(known).transform
            folds.append(Fold(encode(known), codes[train], encode(held), codes[test]))
    return folds


def _learn_spaces(recipe: Recipe, folds: list[Fold], most_passes: int) -> Iterator[_Space]:
    """Yield one space, or one for each pass until passes stop helping."""
    fit_passes = METRICS[recipe.metric].fit_passes if _passes_are_open(recipe) else None
    longest = recipe.having({"n_passes": most_passes}) if fit_passes else recipe
    fitted = [(build_metric(longest, fold.vectors.shape[1]), fold) for fold in folds]

    def space(settings: dict[str, Any]) -> _Space:
        embedded = [
            replace(
                fold,
                vectors=apply(metric, fold.vectors),
                validation_vectors=apply(metric, fold.validation_vectors),
            )
            for metric, fold in fitted
        ]
        return _Space(embedded, settings, _accuracy(replace(recipe, head=DEFAULT_HEAD), embedded))

    if fit_passes is None:
        for metric, fold in fitted:
            if metric is not None:
                metric.fit(fold.vectors, fold.codes)
        yield space({})
        return
    best, best_pass = -1.0, 0
    runs = [fit_passes(metric, fold.vectors, fold.codes) for metric, fold in fitted]
    for n_passes, *_ in zip(*runs, strict=True):
        yield (latest := space({"n_passes": n_passes}))
        if latest.accuracy > best:
            best, best_pass = latest.accuracy, n_passes
        if best == 1 or n_passes - best_pass == _IDLE_PASSES:
            return


def _try_head(recipe: Recipe, spaces: list[_Space]) -> list[Trial]:
    if recipe.head == DEFAULT_HEAD:
        return [Trial(recipe.having(space.settings), space.accuracy) for space in spaces]
    space, head = max(spaces, key=lambda space: space.accuracy), HEADS[recipe.head]
    found = (
        head.search(head.build(recipe.settings), recipe.settings, space.folds)
        if head.search
        else {}
    )
    recipe = recipe.having(space.settings | found)
    return [Trial(recipe, _accuracy(recipe, space.folds))]


def _accuracy(recipe: Recipe, folds: list[Fold]) -> float:
    hits = [
        fit_head(recipe, fold.vectors, fold.codes).predict(fold.validation_vectors)
        == fold.validation_codes
        for fold in folds
    ]
    return float(np.concatenate(hits).mean())
