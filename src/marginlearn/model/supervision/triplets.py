"""Supervision by triplets of an anchor, a closer item and a farther one."""

from typing import Any

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.data import Table
from marginlearn.distances._vectors import distances_between
from marginlearn.evaluation._scores import Score, mean
from marginlearn.model.state.fitted import Task
from marginlearn.model.supervision.constraints import Constraints


class Triplets(Constraints):
    name, noun, gives = "triplet", "triplet", "triplets"
    member_keywords, n_members = ("triplet",), 3
    auto_metrics = "none", "triplet-metric", "adapter"
    main_score = "triplet_accuracy"

    @classmethod
    def read_grades(cls, table: Table, task: Task, values: Any) -> Floats:
        return np.ones(len(table.frame))

    def fit_on(self, metric: Any, vectors: Floats) -> Any:
        return metric.fit_triplets(vectors, self.rows)

    def labelled_pairs(self) -> tuple[Ints, Bools]:
        pairs = np.vstack([self.rows[:, [0, 1]], self.rows[:, [0, 2]]])
        return pairs, np.arange(len(pairs)) < len(self)

    def measure(self, embeddings: Floats) -> Floats:
        """Return how much farther each closer item is, so that below 0 is right."""
        return np.subtract(*np.split(distances_between(embeddings, self.labelled_pairs()[0]), 2))

    def ranking(self, distances: Floats) -> Score:
        return mean((1 - np.sign(distances)) / 2)

    def can_score(self, examples: Ints) -> bool:
        return True
