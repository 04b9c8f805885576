"""Calibrate on rows that are new to the metric.

A metric draws its training rows closer than new ones will lie. So at `fit`, a stand-in for it is
learned without the rows that are observed. Rows that `add` brings are new to the metric itself.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, TooLittleDataError
from marginlearn.distances._vectors import distances_between
from marginlearn.model._calibration import MOST_OBSERVED, Calibration, Confidence, Sample
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._spaces import apply, total_variance
from marginlearn.model._task import Fold, Task, enough_of, some_of_each_class
from marginlearn.neighbors._linkage import best_cut
from marginlearn.neighbors._verifier import choose_threshold

_SAME, _DIFFERENT = 8, 48  # partners of each row
_CLUSTERED_ROWS = 1500


def calibrate(
    pipeline: Pipeline, task: Task, open_set: bool, most_folds: float, seed: int
) -> Pipeline:
    """``task`` speaks of the gallery's rows, and is what the metric learned from."""
    random, answers, spacings = np.random.default_rng(seed), [], []
    folds = task.folds(seed)
    if task.judgements is not None and pipeline.metric is None:  # Nothing has learned any pair.
        folds = [Fold(everything := np.arange(task.size), everything, everything)]
    for fold, metric, unit in _stand_ins(pipeline, task, folds, most_folds):
        if task.judgements is not None:
            spacings.append(_judged_spacings(pipeline, task, fold, metric, unit))
            continue
        answers.append(_answers(pipeline, task, fold, metric, unit))
        if not open_set:
            spacings.append(_spacings(pipeline, fold.asked, metric, unit, random))
    if open_set and task.judgements is None:
        for fold, metric, unit in _stand_ins(pipeline, task, task.folds(seed, True), most_folds):
            rows = np.append(fold.asked, fold.stored) if fold.is_open else fold.asked
            spacings.append(_spacings(pipeline, rows, metric, unit, random))
    criterion = "accuracy" if task.form == "same" else "balanced"
    baseline = _baseline_threshold(pipeline, task, criterion, random)
    calibration = Calibration(Sample.joined(spacings), criterion, baseline)
    return _finished(pipeline, calibration, Sample.joined(answers))


def recalibrate(old: Pipeline, new: Pipeline, kept: Ints, seed: int) -> Pipeline:
    """The new gallery starts with the rows ``kept`` of the old one. Any others were added."""
    if new.head is None or old.calibration is None:
        return new
    task, random = Task(new.gallery.labels), np.random.default_rng(seed)
    added = np.arange(len(kept), len(new.gallery))

    def share_of(sample: Sample | None) -> float:
        observed = len(old.gallery) if sample is None else len(sample.rows)
        return min(observed / len(old.gallery), MOST_OBSERVED / len(new.gallery))

    def merged(sample: Sample | None, fresh: Sample | None) -> Sample | None:
        """Old and added rows are observed at one rate, so that neither outweighs the other."""
        share, parts = share_of(sample), []
        if sample is not None:
            left = sample.take(np.isin(sample.rows, kept))
            left = replace(left, rows=np.searchsorted(kept, left.rows))
            parts.append(left.thinned(share * len(kept), random))
        if fresh is not None:
            parts.append(fresh.thinned(share * len(added), random))
        return Sample.joined(parts)

    answers: list[Sample] = []
    wanted = share_of(old.calibration.answers) * len(added)
    for fold in task.folds(seed):
        asked = fold.asked[fold.asked >= len(kept)]
        if len(asked) and sum(len(each.rows) for each in answers) < wanted:
            answers.append(_answers(new, task, replace(fold, asked=asked), new.metric, 1))
    spacings = _spacings(new, added, new.metric, 1, random) if len(added) else None
    calibration = replace(old.calibration, spacings=merged(old.calibration.spacings, spacings))
    return _finished(new, calibration, merged(old.calibration.answers, Sample.joined(answers)))


def _stand_ins(
    pipeline: Pipeline, task: Task, folds: list[Fold], most: float
) -> Iterator[tuple[Fold, Any, float]]:
    """With each comes the factor that brings its distances to the final metric's scale."""
    vectors = pipeline.gallery.vectors
    for fold in enough_of(folds, most):
        if pipeline.metric is None:
            yield fold, None, 1.0
            continue
        with suppress(TooLittleDataError):
            metric = task.teach(clone(pipeline.metric), vectors, fold.taught)
            rows = fold.taught if task.judgements is None else task.judgements.rows[fold.taught]
            sample = vectors[rows.ravel()[:: 1 + rows.size // 4000]]
            final, own = (total_variance(apply(m, sample)) for m in (pipeline.metric, metric))
            yield fold, metric, float(np.sqrt(final / own))


def _answers(pipeline: Pipeline, task: Task, fold: Fold, metric: Any, unit: float) -> Sample:
    stand_in = replace(pipeline, metric=metric).with_gallery(pipeline.gallery.take(fold.stored))
    asked = pipeline.gallery.vectors[fold.asked]
    values: dict[str, list[Any]] = {}
    for block in pipeline.blocks(len(fold.asked)):
        spaces = stand_in.spaces_of(asked[block])
        nearest, distances = stand_in.nearest_answers(spaces.embeddings)
        values.setdefault("unseen", []).append(distances * unit)
        for rule, answers in [("head", stand_in.head_answers(spaces)), ("nearest", nearest)]:
            values.setdefault(f"{rule}_evidence", []).append(answers.evidence)
            is_right = answers.codes == task.codes[fold.asked[block]]
            values.setdefault(f"{rule}_is_right", []).append(is_right)
    joined = {name: np.concatenate(parts) for name, parts in values.items()}
    seen = unseen = joined.pop("unseen")
    if task.groups is not None:
        del stand_in
        seen = _nearest_other(pipeline, fold.asked)
    elif metric is not pipeline.metric:
        # Among the same rows, so that the excess owes nothing to the fold's smaller gallery.
        stand_in = replace(stand_in, metric=pipeline.metric)
        seen = stand_in.nearest_distances(asked)
    return Sample(fold.asked, joined | {"excess": unseen - seen})


def _nearest_other(pipeline: Pipeline, rows: Ints) -> Floats:
    return pipeline.index.search(pipeline.spaces.embeddings[rows], 2)[0][:, -1]


def _finished(pipeline: Pipeline, calibration: Calibration, answers: Sample | None) -> Pipeline:
    found: dict[str, Any] = dict.fromkeys(["of_head", "of_nearest", "nearest"])
    if answers is not None:
        for rule in ("head", "nearest"):
            evidence, is_right = (answers.values[f"{rule}_{k}"] for k in ("evidence", "is_right"))
            found[f"of_{rule}"] = Confidence.fit(evidence, is_right)
        nearest = _nearest_other(pipeline, answers.rows) + answers.values["excess"]
        found["nearest"] = np.sort(nearest.clip(0))
    return replace(pipeline, calibration=replace(calibration, answers=answers, **found))


def _spacings(
    pipeline: Pipeline, rows: Ints, metric: Any, unit: float, random: np.random.Generator
) -> Sample:
    sample, gallery = _partner_distances(pipeline, rows, metric, unit, random), pipeline.gallery
    clustered = rows[some_of_each_class(gallery.codes[rows], _CLUSTERED_ROWS)][:MOST_OBSERVED]
    cut, classes = np.nan, gallery.codes[clustered]
    if 1 < len(np.unique(classes)) <= 0.7 * len(classes):
        cut = best_cut(apply(metric, gallery.vectors[clustered]), classes) * unit
    return Sample(sample.rows, sample.values | {"cut": np.full(len(sample.rows), cut)})


def _partner_distances(
    pipeline: Pipeline, rows: Ints, metric: Any, unit: float, random: np.random.Generator
) -> Sample:
    """Partners are among ``rows`` too where that can be, since `verify` gets two new items."""
    gallery, everyone = pipeline.gallery, np.arange(len(pipeline.gallery))
    asked = random.permutation(rows)[: MOST_OBSERVED // 2]
    values: dict[str, Any] = {}
    for name, count in [("same", _SAME), ("different", _DIFFERENT)]:
        partners = draw_partners(asked, rows, gallery.codes, name == "same", count, random)
        if (partners < 0).mean() > 0.5:
            partners = draw_partners(asked, everyone, gallery.codes, name == "same", count, random)
        used, pairs = np.unique([np.repeat(asked, count), partners.ravel()], return_inverse=True)
        embedded = apply(metric, gallery.vectors[used])
        distances = distances_between(embedded, pairs.reshape(2, -1).T).reshape(-1, count) * unit
        values[name] = np.where(partners < 0, np.nan, distances).astype(np.float32)
    return Sample(asked, values)


def draw_partners(
    rows: Ints, pool: Ints, codes: Ints, same: bool, count: int, random: np.random.Generator
) -> Ints:
    """For each of ``rows``, others in ``pool`` of its class or not; -1 if there is none."""
    pool = pool[np.argsort(codes[pool], kind="stable")]
    start, stop = (
        np.searchsorted(codes[pool], codes[rows], side)[:, None] for side in ("left", "right")
    )
    choices = stop - start - 1 if same else len(pool) - (stop - start)
    drawn = random.integers(np.maximum(choices, 1), size=(len(rows), count))
    if same:  # The class's last row stands in for the row itself.
        places = np.where(pool[start + drawn] == rows[:, None], stop - 1, start + drawn)
    else:
        places = np.where(drawn < start, drawn, drawn + stop - start)
    return np.where(choices > 0, pool[places.clip(max=len(pool) - 1)], -1)


def _judged_spacings(
    pipeline: Pipeline, task: Task, fold: Fold, metric: Any, unit: float
) -> Sample:
    assert task.judgements is not None
    pairs, similar = task.judgements.as_pairs()
    # A triplet's second pair follows all the first ones.
    asked = np.flatnonzero(np.isin(np.arange(len(pairs)) % len(task.judgements.rows), fold.asked))
    used, places = np.unique(pairs[asked], return_inverse=True)
    embedded = apply(metric, pipeline.gallery.vectors[used])
    distances = distances_between(embedded, places.reshape(-1, 2)) * unit
    values = {
        "same": np.where(similar[asked], distances, np.nan),
        "different": np.where(similar[asked], np.nan, distances),
        "cut": np.full(len(asked), np.nan),
    }
    return Sample(asked, values)


def _baseline_threshold(
    pipeline: Pipeline, task: Task, criterion: str, random: np.random.Generator
) -> float | None:
    """The encoder has learned nothing of the rows, so all of them can serve."""
    with suppress(InputError):
        if task.judgements is None:
            sample = _partner_distances(pipeline, np.arange(len(pipeline.gallery)), None, 1, random)
            return Calibration(sample, criterion, None).same_threshold()
        pairs, similar = task.judgements.as_pairs()
        distances = distances_between(pipeline.gallery.vectors, pairs)
        return choose_threshold(distances, similar, criterion, None)
    return None
