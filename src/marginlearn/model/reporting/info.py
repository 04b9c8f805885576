"""What `Model.info` returns."""

import copy
from typing import Any

from marginlearn._base.errors import counted
from marginlearn.compute._threads import small_job
from marginlearn.data import Pretrained
from marginlearn.evaluation._scores import NAMES
from marginlearn.model.methods.heads import NUMBERS, TAGS
from marginlearn.model.methods.method import NOT_SETTABLE, flat_settings
from marginlearn.model.reporting import sentences
from marginlearn.model.state.fitted import FittedModel, Result
from marginlearn.model.supervision import KINDS


def describe(fitted: FittedModel) -> dict[str, Any]:
    pipeline, predictor, result = fitted.pipeline, fitted.pipeline.predictor, fitted.result
    settings, encoder = flat_settings(pipeline.metric), pipeline.encoder
    for name, value in flat_settings(predictor and predictor.estimator).items():
        is_taken = name not in NOT_SETTABLE and settings.get(name, value) != value
        settings[f"head_{name}" if is_taken else name] = value
    settings |= {"class_weight": "balanced"} if fitted.task.balanced else {}
    if getattr(pipeline.metric, "word_weight_", 0):
        settings["word_weight"] = pipeline.metric.word_weight_
    tags = pipeline.gallery.tags.names.tolist() if pipeline.gallery.tags else []
    with small_job():
        dimensions = pipeline.embedded_width
    description = {
        "method": fitted.method,
        "metric": fitted.metric,
        "head": predictor and predictor.head,
        "head_reads": predictor.reads if predictor else "embeddings",
        "description": sentences.method_in_words(fitted),
        "settings": {name: settings[name] for name in sorted(settings.keys() - NOT_SETTABLE)},
        "learned_from": fitted.task.kind,
        "examples": counted(fitted.n_train, KINDS[fitted.task.kind].noun),
        "score_by": fitted.task.score_by and fitted.task.score_by.replace("_", "-"),
        "open_set": fitted.task.open_set,
        "n_train": fitted.n_train,
        "n_items": len(pipeline.gallery) + len(fitted.unlabelled or ()),
        "n_unlabelled": len(fitted.unlabelled or ()),
        "n_added": fitted.n_added,
        "n_removed": fitted.n_removed,
        "label": None if pipeline.predicts in (NUMBERS, TAGS) else fitted.schema.label,
        "target": fitted.schema.label if pipeline.predicts == NUMBERS else None,
        "predicts": pipeline.predicts,
        "id": fitted.schema.id,
        "classes": fitted.classes.tolist(),
        "tags": tags,
        "thresholds": dict(
            zip(tags, pipeline.tag_calibrator.thresholds(tags).tolist(), strict=True)
        )
        if tags
        else {},
        "features": fitted.schema.features,
        "columns": [*pipeline.gallery.columns],
        "n_features": encoder.width if encoder.is_sparse else len(fitted.schema.features),
        "encoders": {name: block.name for name, block in pipeline.encoder.blocks.items()},
        "prompts": {
            name: {"prompt": block.prompt, "query_prompt": block.query_prompt}
            for name, block in pipeline.encoder.blocks.items()
            if isinstance(block, Pretrained) and (block.prompt or block.query_prompt)
        },
        "dimensions": dimensions,
        "validation": fitted.validation,
        "choice": sentences.choice(fitted),
        "test": result and result.scores,
        "scored_on": result and result.scored_on,
    }
    return copy.deepcopy(description | describe_result(fitted, result))


def describe_result(fitted: FittedModel, result: Result | None) -> dict[str, Any]:
    """Give the intervals, and the leading scores as a table of text and in sentences."""
    if result is None:
        return {"intervals": None, "gains": None, "table": [], "verdict": []}
    predictor = fitted.pipeline.predictor
    skips = predictor is not None and predictor.reads == "vectors"
    sides = {
        "model": f"model ({predictor.head if predictor and skips else fitted.method})",
        "best_unlearned": "best unlearned",
        "baseline": "baseline (Euclidean)",
    }
    keys = list(result.gains or result.scores["model"])
    table = [[sentences.scored(result), *(NAMES[key] for key in keys)]] + [
        [name, *(sentences.formatted(key, result.scores[side][key]) for key in keys)]
        for side, name in sides.items()
        if side in result.scores
    ]
    return {
        "intervals": result.intervals or None,
        "gains": result.gains,
        "table": table,
        "verdict": sentences.verdict(fitted, result),
    }
