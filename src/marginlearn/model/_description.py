"""What `Model.info` returns."""

import copy
from typing import Any

from marginlearn.model._methods import NOT_SETTABLE, flat_settings
from marginlearn.model._spaces import apply
from marginlearn.model._training import Fitted
from marginlearn.model._wording import choice_in_words, gains_in_words


def describe(fitted: Fitted) -> dict[str, Any]:
    pipeline = fitted.pipeline
    settings = flat_settings(pipeline.metric)
    for name, value in flat_settings(pipeline.head).items():
        is_taken = name not in NOT_SETTABLE and settings.get(name, value) != value
        settings[f"head_{name}" if is_taken else name] = value
    description = {
        "method": fitted.method,
        "settings": {name: settings[name] for name in sorted(settings.keys() - NOT_SETTABLE)},
        "head_reads": pipeline.head_reads,
        "learned_from": fitted.judged.form if fitted.judged else "label",
        "open_set": fitted.open_set,
        "n_train": fitted.n_train,
        "n_items": len(pipeline.gallery),
        "n_added": fitted.n_added,
        "n_removed": fitted.n_removed,
        "label": fitted.schema.label,
        "id": fitted.schema.id,
        "classes": fitted.classes.tolist(),
        "features": fitted.schema.features,
        "encoders": {name: block.name for name, block in pipeline.encoder.blocks.items()},
        "dimensions": apply(pipeline.metric, pipeline.gallery.vectors[:1]).shape[1],
        "validation": fitted.validation,
        "test": fitted.scores,
        "scored_on": fitted.scored_on,
        "intervals": fitted.intervals,
        "choice": choice_in_words(fitted),
        "verdict": gains_in_words(fitted.scores or {}, fitted.intervals),
    }
    return copy.deepcopy(description)
