"""Score a pipeline beside the unlearned candidates, and say how sure each difference is."""

from dataclasses import replace
from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn.data import Schema
from marginlearn.evaluation._scores import LOSSES, bootstrap, value_of
from marginlearn.model.state.fitted import Result
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.protocol import Dataset, Evaluation
from marginlearn.model.supervision.reading import Items

_RESAMPLES, _RESAMPLED_EXAMPLES = 1000, 1_000_000
# With fewer independent examples, a bootstrap's interval is too narrow to trust.
_FEWEST_UNITS = 30


def evaluate(
    schema: Schema,
    pipeline: Pipeline,
    unlearned: Predictor | None,
    test: Dataset,
    seed: int,
    is_held_out: bool = False,
) -> Evaluation:
    """Encode and score examples. New categories are pointed out, if the user gave them."""
    is_stored = test.supervision.ranks_items
    if not (is_held_out or is_stored) and isinstance(test.items, Items):
        pipeline.encoder.table.warn_of_new_categories(test.items.frame)
    items = pipeline.gallery if is_stored else test.encoded(schema, pipeline.encoder)
    found = test.supervision.evaluate(replace(pipeline), unlearned, items, seed, is_held_out)
    return replace(found, pipeline=replace(found.pipeline))  # Copies drop what is cached.


def scores_of(evaluation: Evaluation) -> dict[str, Any]:
    """Return what `Model.evaluate` does."""
    n, rivals = len(evaluation.supervision), _best_unlearned(evaluation)
    sides = {
        "model": evaluation.model,
        "baseline": evaluation.unlearned["baseline"],
        "best_unlearned": {key: evaluation.unlearned[name][key] for key, name in rivals.items()},
    }
    values = {side: {k: value_of(s, n) for k, s in each.items()} for side, each in sides.items()}
    return {"n": n, **values, **(evaluation.details or {})}


def summarise(evaluation: Evaluation, scored_on: str, seed: int) -> Result:
    """Add to the scores an interval for each gain, from a paired bootstrap."""
    supervision, model, rivals = (
        evaluation.supervision,
        evaluation.model,
        _best_unlearned(evaluation),
    )
    aim = supervision.task.aim_among(model)
    leading = list(dict.fromkeys([aim, *evaluation.leading] if aim else evaluation.leading))[:4]
    wanted = [(key, "baseline") for key in model] + [(key, rivals[key]) for key in leading]
    pairs = {(key, name): (model[key], evaluation.unlearned[name][key]) for key, name in wanted}
    intervals: dict[tuple[str, str], list[float] | None] = dict.fromkeys(pairs)
    if len(np.unique(supervision.units)) >= _FEWEST_UNITS:
        scores = list({id(score): score for pair in pairs.values() for score in pair}.values())
        count = int(np.clip(_RESAMPLED_EXAMPLES // len(supervision), 200, _RESAMPLES))
        found = dict(
            zip(map(id, scores), bootstrap(scores, supervision.units, count, seed), strict=True)
        )
        intervals = {k: _interval(found[id(a)] - found[id(b)]) for k, (a, b) in pairs.items()}
    return Result(
        scored_on,
        supervision.noun,
        scores_of(evaluation),
        {key: intervals[key, "baseline"] for key in model},
        {key: {"over": rivals[key], "interval": intervals[key, rivals[key]]} for key in leading},
        evaluation.rare,
    )


def _best_unlearned(evaluation: Evaluation) -> dict[str, str]:
    """Name the unlearned candidate that does best in each score."""

    def merit(name: str, key: str) -> float:
        value = value_of(evaluation.unlearned[name][key], len(evaluation.supervision))
        return float(np.nan_to_num(-value if key in LOSSES else value, nan=-np.inf))

    return {
        key: max(
            (n for n, s in evaluation.unlearned.items() if key in s), key=lambda n: merit(n, key)
        )
        for key in evaluation.model
    }


def _interval(gains: Floats) -> list[float] | None:
    """Return a 95% interval, or None if the resamples never differ and so show no spread."""
    gains = gains[~np.isnan(gains)]
    return np.quantile(gains, [0.025, 0.975]).tolist() if len(gains) and np.ptp(gains) else None
