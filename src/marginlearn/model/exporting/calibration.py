"""From what a head says to answers: classes with probabilities, intervals, or tags."""

import numpy as np

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.model.calibration.intervals import Intervals
from marginlearn.model.calibration.probabilities import CAPPED, HEAD, Calibrator
from marginlearn.model.calibration.tags import TagCalibrator
from marginlearn.model.exporting.functions import arcsinh, expit, interpolate
from marginlearn.model.exporting.graph import Value, hstack, where
from marginlearn.model.exporting.neighbors import vote_of_one
from marginlearn.model.exporting.prediction import Prediction
from marginlearn.model.state.pipeline import _FEW_ROWS, Pipeline


def classes(prediction: Prediction, embeddings: Value, pipeline: Pipeline) -> tuple[Value, Value]:
    """Return what ``pipeline.predict`` does, with a probability for every class."""
    predictor, gallery, sizes = pipeline.predictor, pipeline.gallery, pipeline.gallery.class_sizes
    assert predictor is not None
    listed, chances = _probabilities(prediction, predictor.calibrator, sizes)
    answers = prediction.answers
    if predictor.calibrator.rule != HEAD:
        weights = np.array(
            [predictor.class_weights.get(name, 1) for name in gallery.classes], float
        )
        weighed = where(prediction.scores > -np.inf, listed, 0) * prediction.classes.look_up(
            weights
        )
        answers = prediction.classes.take_along(weighed.argmax())
    is_small = (sizes < _FEW_ROWS) & np.isin(gallery.classes, predictor.added_classes)
    if not is_small.any():
        return answers, chances
    nearest = vote_of_one(embeddings, pipeline.spaces.embeddings, gallery.codes)
    theirs = _probabilities(nearest, predictor.nearest_calibrator, sizes)[1]
    wins = nearest.answers.look_up(is_small)
    return where(wins, nearest.answers, answers), where(wins, theirs, chances)


def spread(predictions: Value, intervals: Intervals) -> Value:
    """Return what ``intervals.spread`` does."""
    knots, spreads = intervals.knots, intervals.spreads
    found = interpolate(predictions, [np.array([knots, spreads])])
    # Beyond the knots it is linear, so any one point on each side gives the slope.
    step = float(abs(knots).max()) or 1.0
    beyond: Floats = intervals.spread(knots[[0, -1]] + [-step, step])
    falling, rising = (beyond - spreads[[0, -1]]) / step
    found += falling * (knots[0] - predictions).at_least(0)
    return found + rising * (predictions - knots[-1]).at_least(0)


def tags(scores: Value, calibrator: TagCalibrator, names: Labels) -> tuple[Value, Value, Value]:
    """Return which tags are given, the chance that all are right, and each one's probability."""
    slopes, offsets, thresholds = calibrator._parameters(names)
    chances = expit(scores * slopes + offsets)
    is_given = chances >= thresholds
    return is_given, where(is_given, chances, 1 - chances).reduce("Prod"), chances


def _probabilities(
    prediction: Prediction, calibrator: Calibrator, sizes: Ints
) -> tuple[Value, Value]:
    """Return the probabilities of the listed classes, and those of all."""
    confidence, even = _confidence(prediction, calibrator, sizes), 1 / (len(sizes) - 1)
    shares = (calibrator.sharpness * prediction.scores.columns(1, len(sizes))).softmax()
    smoothing: Value | float = calibrator.smoothing
    if calibrator.rule == CAPPED:
        confidence, first = confidence.at_least(1 / len(sizes) + 1e-6), shares.columns(0, 1)
        excess = first - (confidence - 1e-7) / (1 + 1e-12 - confidence)
        smoothing = (excess / (first - even).at_least(1e-12)).clip(smoothing, 1)
    unlisted = (1 - confidence) * smoothing * even
    listed = hstack([confidence, (1 - confidence) * (1 - smoothing) * shares + unlisted])
    every = unlisted.widened(len(sizes)).op("ScatterElements", prediction.classes, listed, axis=1)
    return listed, every


def _confidence(prediction: Prediction, calibrator: Calibrator, sizes: Ints) -> Value:
    own, evidence = prediction.evidence[0], prediction.evidence
    if calibrator.weights is None:
        return (
            own if calibrator.rule == HEAD else own + calibrator.smoothing * (1 / len(sizes) - own)
        )
    if calibrator.rule != HEAD:
        lead = prediction.scores.columns(0, 1) - prediction.scores.columns(1, 2)
        listed = prediction.classes.look_up(sizes.astype(float))
        first, second = listed.columns(0, 1), listed.columns(1, 2)
        excess = (4 * (first - second) / (first + second)).op("Round") / 4
        evidence = [*evidence, arcsinh(lead.clip(-1e9, 1e9)), excess]
    return expit(hstack(evidence) @ calibrator.weights[:, None] + calibrator.offset)
