"""Cross-validation as plain lists of jobs, one for each candidate and fold.

A list runs through joblib, or on the Dask cluster that ``scheduler`` names. Its results do not
depend on where the jobs run, or in which order.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import TooLittleDataError
from marginlearn.compute._cluster import Cluster
from marginlearn.compute._progress import Advance
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.evaluation._scores import Score
from marginlearn.model._spaces import apply, dense, head_input, total_variance
from marginlearn.model.methods.heads.prediction import joined, taken
from marginlearn.model.methods.heads.protocol import Split
from marginlearn.model.selection.candidates import Candidate
from marginlearn.model.supervision.folds import Fold
from marginlearn.model.supervision.protocol import CalibratedHead, Supervision


class FoldResult(NamedTuple):
    metric: Any
    values: Floats  # of the queries, from which the metric's quality follows
    prediction: Any  # the head's, if there is one: a `Prediction`, or an array of numbers


@dataclass(frozen=True)
class Folds:
    """What every job reads. Its methods are the jobs, and take a fold by its number."""

    vectors: Floats
    supervision: Supervision
    folds: list[Fold]

    @property
    def queries(self) -> Ints:
        return np.concatenate([fold.query for fold in self.folds])

    def training_sample(self, number: int) -> Ints:
        """Return some of a fold's training items, on which a metric's scale is measured."""
        train = self.folds[number].train
        items = self.supervision.take(train[:: 1 + len(train) // 2000])[1]
        return items[:: 1 + len(items) // 6001]

    def variance(self, number: int, metric: Any) -> float:
        """Return the total variance of a fold's `training_sample` under a metric."""
        return total_variance(apply(metric, self.vectors[self.training_sample(number)]))

    def embedding(self, metric: Any, scale: float = 1) -> Callable[[Ints], Floats]:
        """Make the function that embeds the items of some rows."""
        return lambda rows: apply(metric, self.vectors[rows]) * scale

    def fit_metric(self, candidate: Candidate, number: int, start: Any = None) -> FoldResult:
        """Fit a candidate. ``start`` is its metric with one pass fewer, if that is at hand."""
        fold, metric = self.folds[number], candidate.build_metric(self.vectors.shape[1])
        if start is not None:
            metric = copy.deepcopy(start)
            metric._add_pass(dense(self.vectors[fold.train]), self.supervision.codes[fold.train])
        elif metric is not None:
            metric = self.supervision.fit_metric(metric, self.vectors, fold.train)
        # On one scale, so that the folds' distances can be pooled.
        scale = 1 if metric is None else self.variance(number, metric) ** -0.5
        values = self.supervision.validate(metric, self.embedding(metric, scale), fold)
        result = FoldResult(metric, values, None)
        is_done = candidate.head is None or self.leaves_one_out(candidate)
        return result if is_done else self.fit_head(candidate, number, result)

    def search_head(self, candidate: Candidate, metrics: list[Any]) -> dict[str, Any]:
        """Find a head's best settings on the first folds, one for each of the metrics."""
        splits = [self._split(candidate, number, metric) for number, metric in enumerate(metrics)]
        return candidate.implementation.search(candidate.head_settings, splits)

    def fit_head(self, candidate: Candidate, number: int, result: FoldResult) -> FoldResult:
        head, fold = candidate.implementation, self.folds[number]
        X = self._read(candidate, result.metric, fold.gallery)
        y = self.supervision.targets[fold.gallery]
        predict = head.predictor(head.fit(candidate.build_head(X), X, y), X, y)
        n_outputs = y.shape[1] if y.ndim > 1 else self.supervision.codes[fold.gallery].max() + 1
        queries, width = fold.query, head.values_per_row(n_outputs)
        parts = [
            predict(self._read(candidate, result.metric, queries[block]))
            for block in row_blocks(len(queries), max(64, 2**23 // (width + 1)))
        ]
        return result._replace(prediction=joined(parts))

    def leaves_one_out(self, candidate: Candidate) -> bool:
        """Say whether one fit of this candidate's head stands for all the folds."""
        return candidate.has_leave_one_out and self.supervision.is_independent

    def fit_head_once(self, candidate: Candidate) -> tuple[Any, Any]:
        """Fit a head on all the rows, and predict each from the others."""
        X, head = apply(None, self.vectors), candidate.implementation
        return head.fit_leaving_one_out(candidate.build_head(X), X, self.supervision.targets)

    def _split(self, candidate: Candidate, number: int, metric: Any) -> Split:
        fold, y = self.folds[number], self.supervision.targets
        X, X_query = (self._read(candidate, metric, rows) for rows in (fold.gallery, fold.query))
        return Split(X, y[fold.gallery], X_query, y[fold.query], self.supervision.task.score_by)

    def _read(self, candidate: Candidate, metric: Any, rows: Ints) -> Any:
        return head_input(metric, self.vectors[rows], candidate.reads)


@dataclass(frozen=True)
class Trial:
    """A candidate's out-of-fold results. Calibration reads them, and fits no fold again."""

    data: Folds
    candidate: Candidate
    results: list[FoldResult]
    whole: tuple[Any, Any] | None = None  # the head and its leave-one-out, if it had one fit

    def with_left_out(self, estimator: Any, prediction: Any, rows: Ints | None = None) -> "Trial":
        """Take the predictions from leave-one-out. ``rows`` are this data's among that fit's."""
        queries = [fold.query if rows is None else rows[fold.query] for fold in self.data.folds]
        pairs = zip(self.results, queries, strict=True)
        results = [each._replace(prediction=taken(prediction, query)) for each, query in pairs]
        return replace(self, results=results, whole=(estimator, prediction))

    @cached_property
    def quality(self) -> Score:
        values = np.concatenate([each.values for each in self.results])
        return self.data.supervision.quality(values, self.data.queries)

    @cached_property
    def head(self) -> CalibratedHead:
        prediction = joined([each.prediction for each in self.results])
        return self.data.supervision.calibrate_head(prediction, self.data.queries)


@dataclass
class CrossValidation:
    """Runs the jobs of one stage side by side. A candidate with too few rows gives no trial."""

    data: Folds
    cluster: Cluster | None
    advance: Advance

    def fit_metrics(self, candidates: list[tuple[Candidate, Trial | None]]) -> list[Trial]:
        """Try each candidate. One that comes with a trial adds a pass to that trial's metrics."""
        jobs = [
            partial(Folds.fit_metric, candidate=candidate, number=number, start=start)
            for candidate, trial in candidates
            for number, start in enumerate(
                [each.metric for each in trial.results] if trial else [None] * len(self.data.folds)
            )
        ]
        return self._trials([candidate for candidate, _ in candidates], jobs)

    def search_heads(
        self, candidates: list[tuple[Candidate, int]], space: Trial
    ) -> list[Candidate]:
        """Complete each head's settings, on so many folds of the space."""
        metrics = [each.metric for each in space.results]
        jobs = [partial(Folds.search_head, candidate=c, metrics=metrics[:n]) for c, n in candidates]
        self.advance(", ".join(candidate.name for candidate, _ in candidates))
        return [
            replace(candidate, head_settings={**candidate.head_settings, **found})
            for (candidate, _), found in zip(candidates, self._run(jobs), strict=True)
            if found is not None
        ]

    def fit_heads(self, candidates: list[Candidate], space: Trial) -> list[Trial]:
        by_fold = [each for each in candidates if not self.data.leaves_one_out(each)]
        jobs = [
            partial(Folds.fit_head, candidate=candidate, number=number, result=result)
            for candidate in by_fold
            for number, result in enumerate(space.results)
        ]
        trials = self._trials(by_fold, jobs)
        for candidate in filter(self.data.leaves_one_out, candidates):
            self.advance(candidate.name)
            for fit in filter(None, self._run([partial(Folds.fit_head_once, candidate=candidate)])):
                trials.append(replace(space, candidate=candidate).with_left_out(*fit))
        return sorted(trials, key=lambda trial: candidates.index(trial.candidate))

    def _trials(self, candidates: list[Candidate], jobs: list[Any]) -> list[Trial]:
        self.advance(", ".join(each.name for each in candidates))
        done = iter(self._run(jobs))
        trials = [Trial(self.data, c, [next(done) for _ in self.data.folds]) for c in candidates]
        return [trial for trial in trials if all(each is not None for each in trial.results)]

    def _run(self, jobs: list[Any]) -> list[Any]:
        if self.cluster is None:
            return Parallel()(delayed(_do)(job, self.data, None) for job in jobs)
        return self.cluster.map(_do, jobs, self._held, self.cluster.threads)

    @cached_property
    def _held(self) -> Any:
        return self.cluster and self.cluster.hold(self.data)


def _do(job: Callable[[Folds], Any], data: Folds, threads: int | None) -> Any:
    # The pool also holds BLAS to one thread, without which sums would depend on the process.
    with start_workers(threads):
        try:
            return job(data)
        except TooLittleDataError:
            return None
