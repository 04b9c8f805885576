"""Learn a metric, fit its machine, and score each row as if it were new.

Leave-one-out flatters a metric on the rows that it was learned from. So a metric is learned from
half of the rows, and its machine, which is fitted to all, is judged on the other half.
"""

from dataclasses import dataclass

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._threads import Workers
from marginlearn.kernels._diagonal import learn_diagonal
from marginlearn.kernels._features import Features
from marginlearn.kernels._full import few_outputs, learn_map, tuned_metric
from marginlearn.kernels._machine import Machine, Metric

_FEWEST_TO_HALVE = 20
_METRIC_ROWS, _TUNING_ROWS = 3000, 30_000  # for a full metric
_ROWS_FOR_DIAGONAL = 600  # From so many on, its few parameters hardly flatter it.


def split_in_halves(rows: Ints) -> list[tuple[Ints, Ints]]:
    """Pair the rows that a metric learns from with those that it is judged on."""
    if len(rows) < _FEWEST_TO_HALVE:
        return [(rows, rows)]
    first, second = np.array_split(rows, 2)
    return [(first, second), (second, first)]


@dataclass(frozen=True)
class TrainingRows:
    features: Features
    Z: Floats
    Y: Floats
    weights: Floats
    most_exact_rows: int
    workers: Workers

    def fit_diagonal(
        self, halves: list[tuple[Ints, Ints]], n_steps: int, seed: int
    ) -> tuple[Machine, Floats]:
        """Return the machine under a metric of all the rows, and their scores."""

        def fit(own: Ints | slice, others: Ints | slice) -> tuple[Machine, Floats]:
            metric = learn_diagonal(self.features, *self._take(own), n_steps, seed, self.workers)
            return self._fit(metric, others)

        machine, scores = fit(slice(None), slice(None))
        if len(self.Z) < _ROWS_FOR_DIAGONAL and len(halves) > 1:
            scores = np.sum(self.workers.map(lambda each: fit(*each)[1], halves), axis=0)
        return machine, scores

    def fit_full(self, own: Ints, others: Ints, n_iterations: int) -> tuple[Machine, Floats]:
        """Return the machine under a metric of its own rows, and the others' scores."""
        L = learn_map(self.features, *self._take(own[:_METRIC_ROWS]), n_iterations, self.workers)
        return self._fit(tuned_metric(L, *self._take(others[:_TUNING_ROWS]), self.workers), others)

    def _take(self, rows: Ints | slice) -> tuple[Floats, Floats, Floats]:
        return self.Z[rows], few_outputs(self.Y[rows]), self.weights[rows]

    def _fit(self, metric: Metric, scored: Ints | slice) -> tuple[Machine, Floats]:
        """Fit to all rows. The scores of those that are not ``scored`` are zero."""
        is_scored = np.zeros(len(self.Z), bool)
        is_scored[scored] = True
        machine, scores = Machine.fit(
            metric, self.Z, self.Y, self.weights, is_scored, self.most_exact_rows, self.workers
        )
        return machine, scores * is_scored[:, None]
