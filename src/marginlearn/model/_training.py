"""Fit a model so that its reported score comes from rows used neither to fit nor to choose."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from marginlearn._base.arrays import Labels
from marginlearn._base.errors import InputError, SmallClassWarning, TooLittleDataError, counted
from marginlearn.compute._progress import Advance
from marginlearn.data._encoder import TableEncoder
from marginlearn.data._schema import Examples, Schema
from marginlearn.model._methods import Recipe
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._selection import choose, splits


@dataclass(frozen=True)
class Fitted:
    """All that ``fit`` leaves behind. It is the root of the model file."""

    schema: Schema
    pipeline: Pipeline
    classes: Labels  # the gallery's classes, in the type that the user gave
    method: str
    validation: list[dict[str, Any]]
    scores: dict[str, Any] | None
    scored_on: str | None  # "test" or "held-out"


def train(
    schema: Schema,
    classes: Labels,
    examples: Examples,
    test: Examples | None,
    recipes: list[Recipe],
    budget: float,
    seed: int,
    advance: Advance,
) -> Fitted:
    """Without ``test``, score on a held-out part and then fit again on everything."""
    fit_encoder = partial(TableEncoder.fit, standardize=schema.array_width is None)
    dimensions = recipes[0].settings["n_components"]
    if dimensions and dimensions > (width := fit_encoder(examples.items).width):
        raise InputError(
            f"--dimensions {dimensions} is more than the data has; ask for {width} at most."
        )

    held_out = splits(examples, seed)[:1] if test is None else []
    if (
        held_out
        and examples.groups is not None
        and len(held_out[0].test) < min(len(examples) / 20, 500)
    ):
        warnings.warn(
            f"The groups let only {counted(len(held_out[0].test), 'row')} be held out, so the "
            "score says little; pass --test, or use smaller groups.",
            stacklevel=3,
        )
    part = examples.take(held_out[0].train) if held_out else examples
    scores = None
    with warnings.catch_warnings():
        # The last fit warns of small classes once, with their true sizes.
        warnings.simplefilter("ignore", SmallClassWarning)
        advance("choosing on validation rows")
        recipe, trials = choose(recipes, fit_encoder, part, budget, seed)
        if held_out:
            advance(f"scoring {recipe.name} on held-out rows")
            with suppress(TooLittleDataError):
                pipeline = Pipeline.fit(recipe, fit_encoder, part)
                scores = pipeline.compare(examples.take(held_out[0].test))

    advance(f"fitting {recipe.name} on all rows")
    pipeline = Pipeline.fit(recipe, fit_encoder, examples)
    if test is not None:
        advance("scoring on the test rows")
        pipeline.encoder.warn_of_new_categories(test.items)
        scores = pipeline.compare(test)
    validation = [
        {
            "method": trial.recipe.name,
            "n_passes": trial.recipe.settings.get("n_passes"),
            "accuracy": trial.accuracy,
        }
        for trial in trials
    ]
    scored_on = None if scores is None else "held-out" if held_out else "test"
    return Fitted(schema, pipeline, classes, recipe.name, validation, scores, scored_on)
