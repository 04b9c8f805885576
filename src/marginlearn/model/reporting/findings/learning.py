"""What a model learned to weigh, and how its training went."""

from functools import partial

import numpy as np

from marginlearn.model._spaces import apply
from marginlearn.model.reporting.findings.scored import Scored
from marginlearn.model.state.pipeline import Pipeline
from marginlearn.report import _findings as shown

_WEIGHTS = 20


def feature_weights(scored: Scored, of_predictions: bool) -> shown.Weights | None:
    """Weigh each feature by swapping it between rows, which serves for any metric or head."""
    pipeline, stored = scored.pipeline, scored.pipeline.gallery
    spans, width = pipeline.encoder.spans(), scored.catalog.schema.array_width
    if len(spans) < 2 or width not in (None, *range(_WEIGHTS + 1)):
        return None
    count = int(np.clip(50_000 // len(spans), 20, 1000))
    rows = apply(None, stored.vectors[scored.random.permutation(len(stored))[:count]])
    mapped = pipeline.head_prediction if of_predictions else partial(apply, pipeline.metric)
    embedded, moves = mapped(rows), []
    for span in spans.values():
        swapped = rows.copy()
        swapped[:, span] = np.roll(rows[:, span], 1, axis=0)
        moves.append([np.square(swapped - rows).sum(), np.square(mapped(swapped) - embedded).sum()])
    shares = np.divide(moves, np.maximum(np.sum(moves, axis=0), 1e-300)).tolist()
    weights = [shown.Weight(name, *share) for name, share in zip(spans, shares, strict=True)]
    return shown.Weights(sorted(weights, key=lambda each: -each.after)[:_WEIGHTS], of_predictions)


def training_curve(pipeline: Pipeline) -> shown.Curve | None:
    metric = getattr(pipeline.metric, "learner_", pipeline.metric)
    if (history := getattr(metric, "history_", None)) is not None:
        curve = shown.Curve(history["step"], history["loss"])
    else:
        losses = getattr(metric, "_losses", np.empty(0))
        curve = shown.Curve(np.arange(len(losses), dtype=float), losses)
    return curve if np.isfinite(curve.losses).sum() > 1 else None
