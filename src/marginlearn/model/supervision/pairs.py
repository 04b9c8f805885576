"""Supervision by pairs that are the same or different."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError
from marginlearn.data import Table, read_same
from marginlearn.evaluation._scores import ConfusionScores, Score, average_precision, mean, roc_auc
from marginlearn.model._spaces import apply
from marginlearn.model.state.fitted import Task
from marginlearn.model.state.gallery import Gallery
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.constraints import Constraints, graded_column
from marginlearn.model.supervision.protocol import RARITY, Evaluation
from marginlearn.neighbors._verifier import choose_threshold

_CRITERIA = {"accuracy": "accuracy", "balanced_accuracy": "balanced", "f1": "f1"}
_AT_THRESHOLD = "accuracy", "balanced_accuracy", "precision", "recall", "f1"


class Pairs(Constraints):
    name, noun, gives = "same", "pair", "pairs"
    member_keywords, n_members = ("pair",), 2
    aims = *_CRITERIA, "roc_auc"
    auto_metrics = "none", "itml", "adapter"
    main_score = "roc_auc"

    @classmethod
    def read_grades(cls, table: Table, task: Task, values: Any) -> Floats:
        if not np.ptp(grades := read_same(graded_column(table, task, values, "label"))):
            what = "the same" if grades[0] else "different"
            raise InputError(f"All pairs in {table.source} are {what}; add pairs of another kind.")
        return grades

    def fit_on(self, metric: Any, vectors: Floats) -> Any:
        return metric.fit_pairs(vectors, *self.labelled_pairs())

    def ranking(self, distances: Floats) -> Score:
        return roc_auc(-distances, self.grades == 1)

    def quality(self, values: Floats, queries: Ints) -> Score:
        part = self.take(queries)[0]
        threshold = choose_threshold(values, part.grades == 1, self.criterion, None)
        return part._scores(values, threshold)[self.task.score_by or self.main_score]

    @property
    def criterion(self) -> str:
        return _CRITERIA.get(self.task.score_by or "", "f1" if self._is_rare else "accuracy")

    def evaluate(
        self,
        pipeline: Pipeline,
        unlearned: Predictor | None,
        items: Gallery,
        seed: int,
        quick: bool,
    ) -> Evaluation:
        calibration = pipeline.calibration
        assert calibration is not None
        before, after = (self.measure(apply(m, items.vectors)) for m in (None, pipeline.metric))
        model = baseline = self._scores(after, threshold := calibration.threshold)
        if pipeline.metric is not None or threshold is None:
            baseline = self._scores(before, calibration.baseline_threshold)
        constant = {"accuracy": mean(self.grades == (self.grades.mean() > 0.5))}
        rivals = {"baseline": baseline, "commonest class": constant}
        if not self._is_rare:
            return Evaluation(pipeline, items, self, model, rivals, ["roc_auc", "accuracy"])
        rare = {"class": None, "share": float(self.grades.mean())}
        leading = ["f1", "precision", "recall", "roc_auc"]
        return Evaluation(pipeline, items, self, model, rivals, leading, rare)

    @property
    def _is_rare(self) -> bool:
        return bool((RARITY + 1) * self.grades.mean() < 1)

    def _scores(self, distances: Floats, threshold: float | None) -> dict[str, Score]:
        truth, answers = self.grades.astype(int), 1 * (distances <= (threshold or 0))
        confusion, unknown = ConfusionScores(truth, answers, 2, 1), mean(np.nan * distances)
        return {
            "roc_auc": self.ranking(distances),
            **{
                key: unknown if threshold is None else getattr(confusion, key)
                for key in _AT_THRESHOLD
            },
            "average_precision": average_precision(-distances, truth == 1),
        }
