"""What a fitted model answers, as the tables that the commands write."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn._base.errors import InputError, option, option_name
from marginlearn.compute._threads import start_workers
from marginlearn.data import ReadOptions, Table, as_given, as_text
from marginlearn.distances._vectors import distances_between
from marginlearn.model._calibrating import rejection_distances
from marginlearn.model._editing import calibrated
from marginlearn.model._queries import on_vectors
from marginlearn.model._spaces import apply
from marginlearn.model.calibration.intervals import USUAL_COVERAGE, Intervals
from marginlearn.model.calibration.probabilities import Probabilities
from marginlearn.model.calibration.thresholds import Calibration
from marginlearn.model.methods.heads import CLASSES, NUMBERS, TAGS
from marginlearn.model.reporting.explanations import Explainer
from marginlearn.model.state.fitted import FittedModel
from marginlearn.model.supervision import KINDS
from marginlearn.model.supervision.members import pair_columns, read_members
from marginlearn.model.supervision.reading import Items, Training


def require_head(
    fitted: FittedModel, predicts: str | None = None, asked: str = "", remedy: str = "leave it out"
) -> None:
    """Refuse a model without a head, or whose head lacks what the option ``asked`` is about."""
    if fitted.pipeline.predictor is None:
        kind = KINDS[fitted.task.kind]
        raise InputError(
            f"This model learned from {kind.learned_from}, so it has no {predicts or CLASSES}; "
            f"use search, {'verify' if kind.has_threshold else 'audit'} or cluster, or fit one "
            f"with {option('label')} or {option('target')}."
        )
    if predicts not in (None, own := fitted.pipeline.predicts):
        raise InputError(f"This model predicts {own}, and {asked} is for {predicts}; {remedy}.")


def predict(
    fitted: FittedModel,
    data: Any,
    reading: ReadOptions,
    reject: float | None,
    probabilities: bool,
    coverage: float | None,
    explain: bool,
) -> Iterator[pd.DataFrame]:
    require_head(fitted)
    for name, is_given, predicts in [
        ("reject", reject is not None, _kind_of_labels(fitted)),
        ("probabilities", probabilities, _kind_of_labels(fitted)),
        ("coverage", coverage is not None, NUMBERS),
    ]:
        if is_given:
            require_head(fitted, predicts, option_name(name))
    predictor = fitted.pipeline.predictor
    assert predictor is not None
    explainer = Explainer(fitted.pipeline) if explain else None
    if (intervals := predictor.intervals) is not None:
        reach = intervals.reach(USUAL_COVERAGE if coverage is None else coverage)
        answer = partial(_numbers, fitted, intervals, reach, explainer)
        return on_vectors(fitted, data, reading, answer, 2)
    threshold = None
    if reject is not None:
        with start_workers(None):
            threshold = _calibration(fitted).reject_threshold(reject)
    answer = partial(_predictions, fitted, threshold, probabilities, explainer)
    n_tags = len(tags.names) if (tags := fitted.pipeline.gallery.tags) else 0
    return on_vectors(
        fitted, data, reading, answer, 2 + (probabilities * len(fitted.classes) + n_tags) // 8
    )


def predict_proba(fitted: FittedModel, data: Any, reading: ReadOptions) -> pd.DataFrame:
    require_head(fitted, _kind_of_labels(fitted), "predict_proba", "use predict")
    parts = on_vectors(fitted, data, reading, lambda X, ids: _labelled(fitted, X).probabilities())
    return concatenated(parts)


def concatenated(parts: Iterator[pd.DataFrame]) -> pd.DataFrame:
    frames = [*parts]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def embed(fitted: FittedModel, data: Any, reading: ReadOptions) -> Iterator[Floats]:
    return on_vectors(fitted, data, reading, lambda X, ids: apply(fitted.pipeline.metric, X))


def verify(
    fitted: FittedModel, table: Table, pair: Any, items: Table | None, false_accept: float | None
) -> pd.DataFrame:
    if not (kind := KINDS[fitted.task.kind]).has_threshold:
        raise InputError(
            f"A model fitted with {kind.usage()} cannot tell same from different; "
            "use search or embed for distances."
        )
    pipeline, columns = fitted.pipeline, pair_columns(table, pair, Training.of(fitted))
    threshold = _calibration(fitted).same_threshold(false_accept)
    read, rows = read_members(table, columns, items, Training.of(fitted))
    vectors = pipeline.encoder.transform(read.frame) if isinstance(read, Items) else read.vectors
    distances = distances_between(apply(pipeline.metric, vectors), rows)
    a, b = (as_given(pd.Series(read.ids[each])) for each in rows.T)
    return pd.DataFrame({"a": a, "b": b, "distance": distances, "same": distances <= threshold})


def _numbers(
    fitted: FittedModel,
    intervals: Intervals,
    reach: float,
    explainer: Explainer | None,
    vectors: Floats,
    ids: Labels,
) -> pd.DataFrame:
    found = fitted.pipeline.head_prediction(vectors)
    margins = reach * intervals.spread(found)
    columns = {"prediction": found, "low": found - margins, "high": found + margins}
    frame = pd.DataFrame({"id": ids, **columns})
    return frame.assign(**explainer.of_numbers(vectors)) if explainer else frame


def _predictions(
    fitted: FittedModel,
    threshold: float | None,
    is_wide: bool,
    explainer: Explainer | None,
    vectors: Floats,
    ids: Labels,
) -> pd.DataFrame:
    pipeline, found = fitted.pipeline, _labelled(fitted, vectors)
    classes, confidence = found.answers, found.confidence.round(6)
    frame = pd.DataFrame({"id": ids, "prediction": classes, "confidence": confidence}, copy=False)
    if threshold is not None:
        rejected = rejection_distances(pipeline, vectors) > threshold
        # A type that can be missing, so that class 3 does not become 3.0.
        answers = frame["prediction"] if classes.dtype == object else pd.Series(pd.array(classes))
        frame = frame.assign(
            prediction=answers.mask(rejected), confidence=confidence * ~rejected, rejected=rejected
        )
    if explainer:
        frame = frame.assign(**explainer.of_labels(vectors, found.codes))
    if not is_wide:
        return frame
    columns = found.probabilities().round(6)
    names = [
        f"class {name}" if name in frame else name for name in as_text(columns.columns.to_series())
    ]
    return pd.concat([frame, columns.set_axis(names, axis=1)], axis=1)


class _Labelled(NamedTuple):
    answers: Labels
    confidence: Floats
    codes: Ints  # of the class, or of the likeliest tag
    probabilities: Callable[[], pd.DataFrame]


def _labelled(fitted: FittedModel, vectors: Floats) -> _Labelled:
    if fitted.pipeline.predicts == CLASSES:
        codes, found = fitted.pipeline.predict(vectors)
        by_class = partial(_by_class, fitted, found)
        return _Labelled(fitted.classes[codes], found.of(codes), codes, by_class)
    tags, chances = fitted.pipeline.predict_tags(vectors)
    all_right = tags.chance_of_all_right(chances)
    by_tag = partial(pd.DataFrame, chances, columns=tags.names)
    return _Labelled(tags.as_text(), all_right, chances.argmax(axis=1), by_tag)


def _kind_of_labels(fitted: FittedModel) -> str:
    return TAGS if fitted.pipeline.predicts == TAGS else CLASSES


def _by_class(fitted: FittedModel, probabilities: Probabilities) -> pd.DataFrame:
    """Give each class a column. Numbers go in their own order, as in scikit-learn."""
    values, order = probabilities.dense(len(fitted.classes)), fitted.classes.argsort()
    return pd.DataFrame(values[:, order], columns=fitted.classes[order])


def _calibration(fitted: FittedModel) -> Calibration:
    calibration = calibrated(fitted).calibration
    assert calibration is not None
    return calibration
