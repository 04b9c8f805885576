"""Score a pipeline beside the unlearned baseline, and say how sure the difference is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints, members_of
from marginlearn._base.errors import InputError
from marginlearn.data._examples import Judgements
from marginlearn.evaluation._retrieval import scores_by_query
from marginlearn.model._gallery import Gallery
from marginlearn.model._methods import DEFAULT_HEAD, HEADS, flat_settings
from marginlearn.model._pipeline import Pipeline
from marginlearn.model._spaces import apply
from marginlearn.model._task import Task, agreement, judged_distances

# A score on some of the test rows, which may repeat.
Score: TypeAlias = Callable[[Ints], float]

_RANKING_SCORES = {"same": "roc_auc", "score": "spearman", "triplet": "triplet_accuracy"}
_RESAMPLES, _RESAMPLED_ROWS = 1000, 5_000_000
# With fewer independent rows, a bootstrap's interval is too narrow to trust.
_FEWEST_UNITS = 10


@dataclass(frozen=True)
class Exam:
    """Encoded items, with their classes or else ``judgements`` of them."""

    items: Gallery
    judgements: Judgements | None = None
    groups: Ints | None = None

    def __len__(self) -> int:
        return len(self.items if self.judgements is None else self.judgements.rows)


@dataclass(frozen=True)
class Assessment:
    scores: dict[str, Any]  # as `evaluate` returns them
    intervals: Callable[[], dict[str, list[float] | None]]  # 95%, of each gain over the baseline
    # What was scored, for the report.
    pipeline: Pipeline
    exam: Exam
    predictions: Ints | None


def assess(pipeline: Pipeline, exam: Exam, seed: int) -> Assessment:
    """If none of the exam's classes is known, half its rows take the gallery's place."""
    predictions = None
    if exam.judgements is not None:
        sides = _judged_scores(pipeline, exam.judgements, exam.items.vectors)
    else:
        if not pd.Index(exam.items.classes).isin(pipeline.gallery.classes).any():
            pipeline, exam = _among_themselves(pipeline, exam, seed)
        predictions, sides = _class_scores(pipeline, exam.items)
    model, baseline = sides
    rows = np.arange(len(exam))
    scores = {
        "n": len(exam),
        "model": {name: score(rows) for name, score in model.items()},
        "baseline": {name: score(rows) for name, score in baseline.items()},
    }

    def intervals() -> dict[str, list[float] | None]:
        members = members_of(pd.factorize(Task(None, exam.judgements, exam.groups).units(rows))[0])
        return _intervals(model, baseline, members, seed)

    return Assessment(scores, intervals, pipeline, exam, predictions)


def _among_themselves(pipeline: Pipeline, exam: Exam, seed: int) -> tuple[Pipeline, Exam]:
    stored, asked = Task(exam.items.labels, None, exam.groups).halves(np.arange(len(exam)), seed)
    if len(exam.items.classes) < 2 or not len(asked):
        raise InputError(
            "New classes are scored among themselves; give two or more, with several rows each, "
            "or bring them in with add."
        )
    groups = None if exam.groups is None else exam.groups[asked]
    return pipeline.with_gallery(exam.items.take(stored)), Exam(
        exam.items.take(asked), None, groups
    )


def _class_scores(pipeline: Pipeline, queries: Gallery) -> tuple[Ints, list[dict[str, Score]]]:
    """The baseline is a vote in the encoder's own space. One space is held at a time."""
    truth = pd.Index(pipeline.gallery.classes).get_indexer(queries.labels)

    def ranking(space: Pipeline) -> dict[str, Score]:
        asked, stored = apply(space.metric, queries.vectors), space.spaces.embeddings
        scores = scores_by_query(asked, truth, (stored, space.gallery.codes))
        return {"precision_at_1": _mean_of(scores[:, 0]), "map_at_r": _mean_of(scores[:, 2])}

    voters = HEADS[DEFAULT_HEAD].build({**flat_settings(pipeline.head), "metric": "euclidean"})
    baseline = Pipeline(pipeline.encoder, None, pipeline.gallery, voters)
    unlearned, votes = ranking(baseline), baseline.predict(queries.vectors)[0]
    del baseline
    learned = unlearned if pipeline.metric is None else ranking(pipeline)
    predictions = pipeline.predict(queries.vectors)[0]
    return predictions, [
        {"accuracy": _mean_of(predictions == truth), **learned},
        {"accuracy": _mean_of(votes == truth), **unlearned},
    ]


def _judged_scores(
    pipeline: Pipeline, judged: Judgements, vectors: Floats
) -> list[dict[str, Score]]:
    calibration = pipeline.calibration

    def side(metric: Any, threshold: float | None) -> dict[str, Score]:
        distances = judged_distances(judged, apply(metric, vectors))
        scores: dict[str, Score] = {
            _RANKING_SCORES[judged.form]: lambda rows: float(
                agreement(judged.take(rows), distances[rows]).mean()
            )
        }
        if judged.form == "same":
            is_right = (distances <= (threshold or 0)) == (judged.grades == 1)
            scores["accuracy"] = _mean_of(np.where(threshold is None, np.nan, is_right))
        return scores

    baseline = calibration.baseline_threshold if calibration else None
    threshold = calibration.same_threshold() if calibration and calibration.can_verify else None
    is_baseline = pipeline.metric is None and threshold is not None
    return [side(pipeline.metric, threshold), side(None, threshold if is_baseline else baseline)]


def _mean_of(values: Any) -> Score:
    """NaN marks a row that is left out."""
    is_scored, filled = ~np.isnan(values), np.nan_to_num(values.astype(float))
    return lambda rows: float(filled[rows].sum() / (is_scored[rows].sum() or np.nan))


def _intervals(
    model: dict[str, Score], baseline: dict[str, Score], members: list[Ints], seed: int
) -> dict[str, list[float] | None]:
    """A paired bootstrap. Rows of one group, or pairs of one query, are drawn together."""
    if len(members) < _FEWEST_UNITS:
        return dict.fromkeys(model)
    random, rows = np.random.default_rng(seed), np.concatenate(members)
    sizes, gains = np.array([*map(len, members)]), []
    for _ in range(int(np.clip(_RESAMPLED_ROWS // len(rows), 100, _RESAMPLES))):
        counts = np.bincount(random.integers(len(sizes), size=len(sizes)), minlength=len(sizes))
        drawn = np.repeat(rows, np.repeat(counts, sizes))
        gains.append([score(drawn) - baseline[name](drawn) for name, score in model.items()])
    found = (each[~np.isnan(each)] for each in np.transpose(gains))
    return {
        name: np.quantile(each, [0.025, 0.975]).tolist() if len(each) else None
        for name, each in zip(model, found, strict=True)
    }
