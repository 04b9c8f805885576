"""Score predicted classes, and find the threshold that a score asks for."""

from typing import Any

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, Labels
from marginlearn.evaluation._retrieval import scores_by_query
from marginlearn.evaluation._scores import (
    ConfusionScores,
    Score,
    average_precision,
    mean,
    roc_auc,
    value_of,
)
from marginlearn.model._spaces import apply
from marginlearn.model.calibration.probabilities import Calibrator, Probabilities
from marginlearn.model.methods.heads import DEFAULT_HEAD, HEADS
from marginlearn.model.methods.heads.prediction import Prediction
from marginlearn.model.methods.method import flat_settings
from marginlearn.model.state.fitted import Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.protocol import RARITY, CalibratedHead, Evaluation, Supervision
from marginlearn.neighbors._verifier import choose_threshold
from marginlearn.neighbors._votes import vote_winners

# MAP@R ranks a query's whole class. A quick score takes queries until so many rows are ranked.
_RANKED_ROWS, _FEWEST_RANKED = 10_000_000, 50


def calibrate_head(
    task: Task, prediction: Prediction, truth: Ints, classes: Labels, sizes: Ints
) -> CalibratedHead:
    """Fit probabilities, and the class weights that turn them into the answers that score best."""
    overrules = task.balanced or task.score_by not in (None, "accuracy")
    calibrator = Calibrator.fit(prediction, truth, sizes, task.balanced, overrules)
    found = calibrator.probabilities(prediction, sizes)
    weights: Floats = np.ones(len(sizes))
    if task.score_by == "balanced_accuracy" and not task.balanced:
        weights = np.median(sizes) / sizes
    elif task.score_by == "f1":
        weights = _weights_for_f1(found, truth, sizes)
    scores = _scores(truth, found.likeliest(weights), found, sizes)
    named = {name: float(each) for name, each in zip(classes, weights, strict=True) if each != 1}
    return CalibratedHead(scores, 1 - value_of(scores["accuracy"], len(truth)), calibrator, named)


def evaluate_classes(
    supervision: Supervision,
    pipeline: Pipeline,
    unlearned: Predictor | None,
    queries: Gallery,
    quick: bool,
) -> Evaluation:
    """Score the model, the baseline, the commonest class and the best unlearned head."""
    gallery, sizes, predictor = pipeline.gallery, pipeline.gallery.class_sizes, pipeline.predictor
    assert predictor is not None
    # Classes that the model never saw are numbered after its own.
    names = pd.Index(gallery.classes).append(pd.Index(queries.classes)).unique()
    truth = names.get_indexer(queries.labels)

    known = np.where(truth < len(sizes), truth, -1)
    most = max(_FEWEST_RANKED, _RANKED_ROWS // sizes.max()) if quick else len(known)
    ranked_rows = np.sort(np.random.default_rng(0).permutation(len(known))[:most])

    def ranking(space: Pipeline) -> dict[str, Score]:
        embedded, found = apply(space.metric, queries.vectors), np.full((len(known), 3), np.nan)
        stored = space.spaces.embeddings, gallery.codes
        found[ranked_rows] = scores_by_query(embedded[ranked_rows], known[ranked_rows], stored)
        if len(ranked_rows) < len(known):
            nearest = gallery.codes[space.index.search(embedded, 1)[1][:, 0]]
            found[:, 0] = np.where(known < 0, np.nan, nearest == known)
        return {"precision_at_1": mean(found[:, 0]), "map_at_r": mean(found[:, 2])}

    plain = Pipeline(pipeline.encoder, None, gallery)
    k = HEADS[DEFAULT_HEAD].method.build(flat_settings(predictor.estimator)).n_neighbors
    voters = gallery.codes[plain.index.search(apply(None, queries.vectors), k)[1]]
    ranked = ranking(plain)
    rivals = {
        "baseline": _vote_scores(truth, voters, sizes) | ranked,
        "commonest class": _vote_scores(truth, voters[:, :0], sizes),
    }
    if unlearned is not None:
        found = plain.with_head(unlearned).predict(queries.vectors)
        rivals[unlearned.head] = _scores(truth, *found, sizes)
    del plain  # One space is held at a time.
    answers, probabilities = pipeline.predict(queries.vectors)
    model = _scores(truth, answers, probabilities, sizes)
    if not pipeline.predicts_by_metric:
        rivals[predictor.head] = model
    model = model | (ranked if pipeline.metric is None else ranking(pipeline))

    rarest, rare = _rarest(sizes), None
    leading = ["accuracy", "precision_at_1", "map_at_r"]
    if RARITY * sizes[rarest] < (sizes.sum() - sizes[rarest]) / (len(sizes) - 1):
        rare = {"class": gallery.classes[rarest], "share": float(sizes[rarest] / sizes.sum())}
        second = ["roc_auc", "average_precision"] if len(sizes) == 2 else ["macro_f1"]
        leading = ["balanced_accuracy", *second, "accuracy"]
    details = {"per_class": _per_class(truth, answers, names)}
    return Evaluation(
        pipeline, queries, supervision, model, rivals, leading, rare, details, answers
    )


def _scores(truth: Ints, answers: Ints, chances: Any, sizes: Ints) -> dict[str, Score]:
    """Score answers, and the probabilities that ``chances.of(classes)`` gives."""
    positive, is_known = _rarest(sizes), truth < len(sizes)
    confusion = ConfusionScores(truth, answers, max(len(sizes), truth.max() + 1), positive)
    scores = {
        "accuracy": confusion.accuracy,
        "balanced_accuracy": confusion.balanced_accuracy,
        "macro_f1": confusion.macro_f1,
        "log_loss": mean(np.where(is_known, -np.log(chances.of(truth).clip(1e-15)), np.nan)),
    }
    if len(sizes) > 2:
        return scores
    ranked = chances.of(np.full(len(truth), positive)), truth == positive
    return scores | {
        "f1": confusion.f1,
        "roc_auc": roc_auc(*ranked),
        "average_precision": average_precision(*ranked),
    }


class _Votes:
    """A vote's probabilities, to which the classes' shares add one more vote."""

    def __init__(self, voters: Ints, sizes: Ints) -> None:
        self._voters, self._shares = voters, sizes / sizes.sum()

    def of(self, codes: Ints) -> Floats:
        votes = (self._voters == codes[:, None]).sum(axis=1)
        return (votes + self._shares.take(codes, mode="clip")) / (self._voters.shape[1] + 1)


def _vote_scores(truth: Ints, voters: Ints, sizes: Ints) -> dict[str, Score]:
    answers = vote_winners(voters)[0] if voters.size else np.full(len(truth), sizes.argmax())
    return _scores(truth, answers, _Votes(voters, sizes), sizes)


def _per_class(truth: Ints, answers: Ints, names: pd.Index) -> dict[str, dict[str, float]]:
    columns = ConfusionScores(truth, answers, len(names), 0).by_class(np.ones((1, len(truth))))
    rows = zip(names, *(each[0].tolist() for each in columns), strict=True)
    return {name: {"precision": p, "recall": r, "n": int(n)} for name, p, r, n in rows if n}


def _rarest(sizes: Ints) -> int:
    """Return the positive class: the smallest, and of equal ones the last."""
    return int(len(sizes) - 1 - sizes[::-1].argmin())


def _weights_for_f1(found: Probabilities, truth: Ints, sizes: Ints) -> Floats:
    """Find the best threshold for two classes, or for more the best power of their sizes."""
    positive, ones = _rarest(sizes), np.ones((1, len(truth)))
    if len(sizes) == 2 and 0 < np.sum(truth == positive) < len(truth):
        chances, is_positive = found.of(np.full(len(truth), positive)), truth == positive
        answers = 1 - chances <= choose_threshold(1 - chances, is_positive, "f1", None)
        # For calibrated probabilities the best threshold is half the best F1, which is far steadier
        # than the place where a sample happens to reach it.
        threshold = np.sum(answers & is_positive) / (answers.sum() + is_positive.sum())
        return np.where(np.arange(2) == positive, 1 / max(threshold, 1e-9) - 1, 1.0)
    return max(
        ((np.median(sizes) / sizes) ** power for power in (0, 0.25, 0.5, 0.75, 1)),
        key=lambda w: ConfusionScores(truth, found.likeliest(w), len(sizes), 0).macro_f1(ones)[0],
    )
