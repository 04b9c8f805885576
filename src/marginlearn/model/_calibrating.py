"""Calibrate a pipeline on rows that are new to its metric.

A metric draws its training rows closer than new ones will lie. So `fit` observes each fold's
queries under that fold's metric. Rows that `add` brings are new to the final metric itself.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import SmallClassWarning, TooLittleDataError
from marginlearn.model._spaces import apply, total_variance
from marginlearn.model.auditing.copies import distinct_rows
from marginlearn.model.calibration.intervals import Intervals
from marginlearn.model.calibration.probabilities import row_weights
from marginlearn.model.calibration.thresholds import (
    MOST_OBSERVED,
    Calibration,
    Sample,
    excess_by_rank,
    has_artificial_copies,
    upper_tail,
    with_excess,
)
from marginlearn.model.methods.heads import NUMBERS, TAGS
from marginlearn.model.selection.cross_validation import FoldResult, Folds, Trial
from marginlearn.model.state.fitted import Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline
from marginlearn.model.supervision.folds import Fold, enough_of
from marginlearn.model.supervision.protocol import Supervision
from marginlearn.neighbors import Index
from marginlearn.neighbors._edited import EditedIndex

# Between categories or counts, many distances are equal. The next neighbours decide among those.
_TIE_NEIGHBORS, _TIE_WEIGHT = 10, 1e-4
_SCALED_ROWS = 1000


@dataclass(frozen=True)
class OutOfFold:
    """The chosen candidate's cross-validation."""

    for_distances: Trial
    for_head: Trial | None  # another only in an open set, where it is on known classes
    rows: Ints  # of the validated items, in the gallery
    left_out: Any = None  # the final head's leave-one-out predictions for the gallery


def calibrate(
    pipeline: Pipeline, supervision: Supervision, folds: OutOfFold | None, seed: int
) -> Pipeline:
    """Calibrate a pipeline that has just learned ``supervision``."""
    distances, predictions = [], []
    if folds is not None:
        trial = folds.for_distances
        distances = _observe_distances(pipeline, trial.data, trial.results, folds.rows, seed)
    if folds is not None and pipeline.predictor is not None and (head := folds.for_head):
        calibrator, weights = head.head.calibrator, head.head.class_weights
        predictor = replace(pipeline.predictor, calibrator=calibrator, class_weights=weights)
        predictor = replace(predictor, tag_calibrator=head.head.tag_calibrator)
        pipeline = pipeline.having(predictor=predictor)
        predictions = _observe_predictions(pipeline, head.data, head.results, folds.rows)
        if predictor.predicts == NUMBERS and folds.left_out is not None:
            every = Sample(np.arange(len(supervision)), {"prediction": folds.left_out})
            predictions = [every.subsample(MOST_OBSERVED, np.random.default_rng(seed))]
    return _finish(pipeline, supervision, distances, predictions, seed, 2)


def calibrate_anew(pipeline: Pipeline, supervision: Supervision, seed: int) -> Pipeline:
    """Calibrate a model of format 1, whose folds have to be fitted first."""
    vectors, folds, results = pipeline.gallery.vectors, [], []
    for fold in enough_of(supervision.split(seed, False), np.inf):
        with quiet_of_small_classes(), suppress(TooLittleDataError):
            metric = pipeline.metric and supervision.fit_metric(
                clone(pipeline.metric), vectors, fold.train
            )
            prediction = _predict_fold(replace(pipeline, metric=metric), fold)
            results.append(FoldResult(metric, np.empty(0), prediction))
            folds.append(fold)
    observed = pipeline, Folds(vectors, supervision, folds), results, np.arange(len(supervision))
    distances = _observe_distances(*observed, seed)
    predictions = _observe_predictions(*observed, by_rank=False)  # as the first release did
    return _finish(pipeline, supervision, distances, predictions, seed, 1)


def recalibrate(
    old: Pipeline, new: Pipeline, supervision: Supervision, kept: Ints, seed: int
) -> Pipeline:
    """Calibrate after an edit. The gallery starts with the old rows ``kept``; others were added."""
    assert old.calibration is not None
    random, added = np.random.default_rng(seed), np.arange(len(kept), len(new.gallery))

    def share_of(sample: Sample | None) -> float:
        observed = len(old.gallery) if sample is None else len(sample.rows)
        return min(observed / len(old.gallery), MOST_OBSERVED / len(new.gallery))

    def merged(sample: Sample | None, fresh: Sample | None) -> Sample | None:
        """Observe old and added rows at one rate, so that neither outweighs the other."""
        share, parts = share_of(sample), []
        if sample is not None:
            parts.append(_among(sample, kept).subsample(share * len(kept), random))
        if fresh is not None:
            parts.append(fresh.subsample(share * len(added), random))
        return Sample.joined(parts)

    folds: list[Fold] = []
    for fold in supervision.split(seed, False):
        query, n_queries = fold.query[fold.query >= len(kept)], sum(len(f.query) for f in folds)
        if len(query) and n_queries < share_of(old.calibration.predictions) * len(added):
            folds.append(replace(fold, query=query))
    results = [FoldResult(new.metric, np.empty(0), _predict_fold(new, fold)) for fold in folds]
    data, rows = Folds(new.gallery.vectors, supervision, folds), np.arange(len(new.gallery))
    predictions = Sample.joined(_observe_predictions(new, data, results, rows))
    distances = (
        supervision.distances(data.embedding(new.metric), added, random) if len(added) else None
    )
    calibration = replace(old.calibration, distances=merged(old.calibration.distances, distances))
    predictions = merged(old.calibration.predictions, predictions)
    new = _with_class_weights(old, new, supervision.task)
    return _with_confidence(new.having(calibration=calibration), predictions, supervision)


def keep_calibration(old: Pipeline, new: Pipeline, task: Task, kept: Ints) -> Pipeline:
    """Carry a calibration over an edit that is too small to move it."""
    own = old.calibration
    assert own is not None
    distances, predictions = (s and _among(s, kept) for s in (own.distances, own.predictions))
    new = new.having(calibration=replace(own, distances=distances, predictions=predictions))
    return _with_class_weights(old, new, task)


def rejection_distances(pipeline: Pipeline, vectors: Floats) -> Floats:
    """Measure to the nearest stored item, in the way that the threshold of ``reject`` was."""
    return _untied(pipeline.index, apply(pipeline.metric, vectors), 0, _version(pipeline))


@contextmanager
def quiet_of_small_classes() -> Iterator[None]:
    """Silence the warnings that the last fit gives once, with the classes' true sizes."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", SmallClassWarning)
        yield


def _among(sample: Sample, kept: Ints) -> Sample:
    """Leave out the removed rows, and number the others anew."""
    left = sample.take(np.isin(sample.rows, kept))
    return replace(left, rows=np.searchsorted(kept, left.rows))


def _observe_distances(
    pipeline: Pipeline, data: Folds, results: list[FoldResult], rows: Ints, seed: int
) -> list[Sample]:
    random, samples = np.random.default_rng(seed), []
    if pipeline.metric is None:  # Then `_finish` observes all the examples.
        return []
    for number, (fold, result) in enumerate(zip(data.folds, results, strict=True)):
        embed = data.embedding(result.metric, _scale(pipeline, data, number, result.metric, rows))
        examples = np.append(fold.query, fold.gallery) if fold.is_open else fold.query
        sample = data.supervision.distances(embed, examples, random)
        samples.append(replace(sample, rows=rows[sample.rows]))
    return samples


def _observe_predictions(
    pipeline: Pipeline, data: Folds, results: list[FoldResult], rows: Ints, by_rank: bool = True
) -> list[Sample]:
    predictor, supervision, samples = pipeline.predictor, data.supervision, []
    assert predictor is not None
    if predictor.predicts == NUMBERS:
        folds = zip(data.folds, results, strict=True)
        return [Sample(rows[fold.query], {"prediction": each.prediction}) for fold, each in folds]
    metrics, nearest = [each.metric for each in results], []
    if predictor.predicts == TAGS:
        for fold, metric in zip(data.folds, metrics, strict=True):
            embed = data.embedding(metric)
            nearest.append(Index._over(embed(fold.gallery)).search(embed(fold.query), 1)[0][:, 0])
        if not nearest:
            return []
        excess = _excess(pipeline, data, metrics, rows, nearest, by_rank)
        return [Sample(rows[data.queries], {"excess": excess})]
    codes, sizes = supervision.codes, np.bincount(supervision.codes)
    for fold, (metric, _, by_head) in zip(data.folds, results, strict=True):
        assert by_head is not None
        gallery = Gallery(data.vectors[fold.gallery], fold.gallery, sizes, codes[fold.gallery], {})
        by_nearest, distances = Pipeline(pipeline.encoder, metric, gallery).nearest_prediction(
            data.vectors[fold.query]
        )
        nearest.append(distances)
        values = {
            "head_evidence": predictor.calibrator.evidence(by_head, sizes),
            "head_is_right": by_head.answers == codes[fold.query],
            "nearest_evidence": predictor.nearest_calibrator.evidence(by_nearest, sizes),
            "nearest_is_right": by_nearest.answers == codes[fold.query],
        }
        samples.append(Sample(rows[fold.query], values))
    if (sample := Sample.joined(samples)) is None:
        return []
    excess = _excess(pipeline, data, metrics, rows, nearest, by_rank)
    return [replace(sample, values=sample.values | {"excess": excess})]


def _excess(
    pipeline: Pipeline,
    data: Folds,
    metrics: list[Any],
    rows: Ints,
    nearest: list[Floats],
    by_rank: bool,
) -> Floats:
    """Estimate how much farther from the gallery a new row lies than each query now does.

    ``nearest`` has the queries' distances to their fold's gallery, under that fold's metric.
    Without ``by_rank``, each query keeps its own difference.
    """
    scales = [_scale(pipeline, data, number, metric, rows) for number, metric in enumerate(metrics)]
    queries = rows[data.queries]
    if len(np.unique(data.supervision.units)) < len(data.supervision):
        # A row's nearest is of its own group, which a new row lacks.
        unseen = [each * scale for each, scale in zip(nearest, scales, strict=True)]
        return np.concatenate(unseen) - _nearest_other(pipeline, queries)
    if all(metric is pipeline.metric for metric in metrics):
        return np.zeros(len(queries))
    embeddings, unseen, seen = pipeline.spaces.embeddings, [], []
    for fold, metric, distances, scale in zip(data.folds, metrics, nearest, scales, strict=True):
        # Among the same rows, so that the excess owes nothing to the fold's smaller gallery.
        final = embeddings[rows[fold.gallery]]
        seen.append(Index._over(final).search(embeddings[rows[fold.query]], 1)[0][:, 0])
        # Two fits with equal variance can differ in their nearest distances, and the reverse.
        if by_rank and all(
            tails := (_tail(final), _tail(apply(metric, data.vectors[fold.gallery])))
        ):
            scale = np.sqrt(scale * tails[0] / tails[1])
        unseen.append(distances * scale)
    if not by_rank:
        return np.concatenate(unseen) - np.concatenate(seen)
    # The final metric has learned from more rows than a fold's, and so overfits a little less.
    share = np.mean([len(fold.train) for fold in data.folds]) / len(pipeline.gallery)
    own = _nearest_other(pipeline, queries)
    return np.sqrt(share) * excess_by_rank(np.concatenate(unseen), np.concatenate(seen), own)


def _tail(points: Floats) -> float:
    """Return how far the more isolated points lie from their nearest."""
    some = points[:: 1 + len(points) // _SCALED_ROWS]
    return upper_tail(Index._over(points).search(some, min(2, len(points)))[0][:, -1])


def _finish(
    pipeline: Pipeline,
    supervision: Supervision,
    distances: list[Sample],
    predictions: list[Sample],
    seed: int,
    version: int,
) -> Pipeline:
    # The encoder has learned nothing of the examples, so all of them can serve for the baseline.
    vectors, random = pipeline.gallery.vectors, np.random.default_rng(seed)
    everything = np.arange(len(supervision))
    plain = supervision.distances(lambda rows: apply(None, vectors[rows]), everything, random)
    baseline = Calibration(plain, supervision.criterion).threshold
    observed = plain if pipeline.metric is None else Sample.joined(distances)
    calibration = Calibration(observed, supervision.criterion, baseline, version=version)
    pipeline = pipeline.having(calibration=calibration)
    return _with_confidence(pipeline, Sample.joined(predictions), supervision)


def _with_confidence(
    pipeline: Pipeline, sample: Sample | None, supervision: Supervision
) -> Pipeline:
    """Fit the calibrators and the distances for ``reject``, or the intervals, to the sample."""
    predictor, calibration = pipeline.predictor, pipeline.calibration
    if predictor is None or calibration is None:
        return pipeline
    if predictor.predicts == NUMBERS:
        found = sample or Sample(np.empty(0, np.intp), {"prediction": np.empty(0)})
        intervals = Intervals.fit(found.values["prediction"], supervision.targets[found.rows])
        return replace(
            pipeline,
            predictor=replace(predictor, intervals=intervals),
            calibration=replace(calibration, predictions=sample),
        )
    if predictor.predicts == TAGS:  # An edit leaves their calibration as it is.
        own = None if sample is None else _new_row_distances(pipeline, sample, supervision)
        return replace(pipeline, calibration=replace(calibration, predictions=sample, nearest=own))
    head, nearest = (
        replace(each, weights=None) for each in (predictor.calibrator, predictor.nearest_calibrator)
    )
    distances = None
    if sample is not None:
        values = sample.values
        weights = row_weights(supervision.codes[sample.rows], supervision.task.balanced)
        head = head.refit(values["head_evidence"], values["head_is_right"], weights)
        nearest = nearest.refit(values["nearest_evidence"], values["nearest_is_right"], weights)
        distances = _new_row_distances(pipeline, sample, supervision)
    return replace(
        pipeline,
        predictor=replace(predictor, calibrator=head, nearest_calibrator=nearest),
        calibration=replace(calibration, predictions=sample, nearest=distances),
    )


def _new_row_distances(pipeline: Pipeline, sample: Sample, supervision: Supervision) -> Floats:
    """Estimate the sorted distances from new rows of known classes to the gallery."""
    embeddings, index, rows = pipeline.spaces.embeddings, pipeline.index, sample.rows
    has_groups = len(np.unique(supervision.units)) < len(supervision)
    if _version(pipeline) > 1 and not has_groups:
        # The budget may have allowed a single fold, but any row can be measured without a fit.
        others = np.random.default_rng(0).permutation(np.setdiff1d(range(len(embeddings)), rows))
        rows = np.append(rows, others[: max(0, MOST_OBSERVED - len(rows))])
        firsts, places = distinct_rows(pipeline.gallery.vectors)
        if has_artificial_copies(np.bincount(places)):  # New rows will have none.
            index = Index._over(embeddings[firsts])
    measured = _untied(index, embeddings[rows], 1, _version(pipeline))
    return with_excess(measured, measured[: len(sample.rows)], sample.values["excess"])


def _with_class_weights(old: Pipeline, new: Pipeline, task: Task) -> Pipeline:
    """Keep a moved threshold where it was, though the classes' shares have changed."""
    predictor, is_aimed = new.predictor, task.score_by == "balanced_accuracy"
    if predictor is None or task.balanced or not (predictor.class_weights or is_aimed):
        return new
    sizes = zip(old.gallery.classes, old.gallery.class_sizes, strict=True)
    totals = {name: predictor.class_weights.get(name, 1) * size for name, size in sizes}
    usual = np.median([*totals.values()])
    sizes = zip(new.gallery.classes, new.gallery.class_sizes, strict=True)
    weights = {name: float(totals.get(name, usual) / size) for name, size in sizes}
    return new.having(predictor=replace(predictor, class_weights=weights))


def _predict_fold(pipeline: Pipeline, fold: Fold) -> Any:
    if (gallery := pipeline.gallery).tags is not None:
        return None  # Only their distances are observed again.
    return pipeline.with_gallery(gallery.take(fold.gallery)).head_prediction(
        gallery.vectors[fold.query]
    )


def _scale(pipeline: Pipeline, data: Folds, number: int, metric: Any, rows: Ints) -> float:
    """Return the factor that brings a fold's distances to the final metric's scale."""
    if metric is pipeline.metric:
        return 1.0
    sample = data.training_sample(number)
    final = total_variance(apply(pipeline.metric, pipeline.gallery.vectors[rows[sample]]))
    return float(np.sqrt(final / data.variance(number, metric)))


def _nearest_other(pipeline: Pipeline, rows: Ints) -> Floats:
    return pipeline.index.search(pipeline.spaces.embeddings[rows], 2)[0][:, -1]


def _untied(index: Index | EditedIndex, points: Floats, skipped: int, version: int) -> Floats:
    """Measure to the nearest item after the ``skipped``, and break ties by the next."""
    if version == 1:
        return index.search(points, skipped + 1)[0][:, -1]
    count = max(1, min(_TIE_NEIGHBORS, len(index) - 1))
    distances = index.search(points, skipped + count)[0][:, -count:]
    return distances[:, 0] * (1 - _TIE_WEIGHT) + distances.mean(axis=1) * _TIE_WEIGHT


def _version(pipeline: Pipeline) -> int:
    return 1 if pipeline.calibration is None else pipeline.calibration.version
