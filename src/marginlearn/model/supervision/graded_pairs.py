"""Supervision by pairs with a grade that grows with their likeness."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Floats
from marginlearn._base.errors import InputError
from marginlearn.data import Table, read_grades
from marginlearn.evaluation._scores import Score, spearman
from marginlearn.model.state.fitted import Task
from marginlearn.model.supervision.constraints import Constraints, graded_column


class GradedPairs(Constraints):
    name, noun, gives = "score", "pair", "grades"
    member_keywords, n_members = ("pair",), 2
    auto_metrics = "none", "itml", "adapter"
    main_score = "spearman"

    @classmethod
    def read_grades(cls, table: Table, task: Task, values: Any) -> Floats:
        if not np.ptp(grades := read_grades(graded_column(table, task, values, "score"))):
            raise InputError(
                f"All pairs in {table.source} have one score; add pairs of another kind."
            )
        return grades

    def fit_on(self, metric: Any, vectors: Floats) -> Any:
        # The linear learners, which all have a Mahalanobis matrix, know only same and different.
        is_linear = hasattr(metric, "get_mahalanobis_matrix")
        grades = self.labelled_pairs()[1] if is_linear else self.grades
        return metric.fit_pairs(vectors, self.rows, grades)

    def ranking(self, distances: Floats) -> Score:
        return spearman(-distances, self.grades)
