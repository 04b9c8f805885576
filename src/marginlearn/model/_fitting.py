"""Fit a model so that its reported score comes from examples used neither to fit nor to choose."""

import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.errors import InputError, TooLittleDataError, counted, option
from marginlearn.compute._cluster import Cluster
from marginlearn.compute._progress import Advance, progress
from marginlearn.compute._threads import small_job
from marginlearn.data import Block, Encoder, Schema
from marginlearn.model._calibrating import OutOfFold, calibrate, quiet_of_small_classes
from marginlearn.model._evaluating import evaluate, summarise
from marginlearn.model._spaces import dense
from marginlearn.model.methods.costs import Shape
from marginlearn.model.selection.budget import Budget
from marginlearn.model.selection.candidates import Candidate, Candidates
from marginlearn.model.selection.choice import Choice, choose
from marginlearn.model.selection.cross_validation import CrossValidation, Folds, Trial
from marginlearn.model.state.fitted import FittedModel, Result
from marginlearn.model.state.pipeline import Pipeline, Predictor
from marginlearn.model.supervision.folds import enough_of
from marginlearn.model.supervision.protocol import Dataset, Evaluation, Supervision
from marginlearn.model.supervision.reading import Items

# More rows would take longer to choose on, and hardly change which method wins.
_CHOSEN_ON_ROWS = 34_000
# The folds of a training part learn from 64% of the rows. With so few that makes a worse model than
# the final one, and its calibration would be off. So the winner gets folds of all the rows.
_FEW_ROWS = 5000
_SMALL_ROWS, _SMALL_VALUES = 600, 2**13
_ENOUGH_TO_SPLIT = 100


class _Split(NamedTuple):
    train: Dataset
    rows: Ints  # of the training part's items, among all
    test: Dataset


@dataclass(frozen=True)
class Fit:
    """One call of `Model.fit`, once its data has been read."""

    schema: Schema
    blocks: dict[str, Block]
    candidates: Candidates
    time_budget: float
    seed: int
    cluster: Cluster | None
    advance: Advance

    def run(
        self, dataset: Dataset, test: Dataset | None, for_report: bool
    ) -> tuple[FittedModel, Evaluation | None]:
        """Without ``test``, score on a held-out part and then fit again on everything."""
        self.advance("encoding")
        encoder = self._fit_encoder(dataset)
        n_rows = len(dataset.items.ids) + (0 if test is None else len(test.items.ids))
        with small_job(n_rows <= _SMALL_ROWS and n_rows * encoder.width <= _SMALL_VALUES):
            return self._run(encoder, dataset, test, for_report)

    def _run(
        self, encoder: Encoder, dataset: Dataset, test: Dataset | None, for_report: bool
    ) -> tuple[FittedModel, Evaluation | None]:
        assert isinstance(dataset.items, Items)
        encoder.check(dataset.items.frame)
        self._check_dimensions(encoder)
        shared = self._encode(dataset, encoder) if dataset.supervision.ranks_items else None
        if shared is not None:
            dataset = replace(dataset, supervision=dataset.supervision.prepared(shared))
        split = self._hold_out(dataset) if test is None else None
        train = split.train if split else dataset
        encoded = shared or self._encode(train, self._fit_encoder(train) if split else encoder)

        self.advance("choosing on validation rows")
        choice, folds, budget = self._choose(encoded, train.supervision, n_refits=2 if split else 1)
        chosen, unlearned = choice.candidate, _unfitted(choice.unlearned)
        evaluation = result = None
        if split:
            self.advance(f"scoring {chosen.name} on held-out rows")
            with quiet_of_small_classes(), suppress(TooLittleDataError):
                encoded = self._refit(chosen, encoded, train.supervision, folds)
                evaluation = evaluate(self.schema, encoded, unlearned, split.test, self.seed, True)
                result = summarise(evaluation, "held-out", self.seed)
            evaluation, rows = evaluation if for_report else None, split.rows
            del encoded, train, split  # Each holds a copy of most rows.
            encoded = shared or self._encode(dataset, encoder)
            folds = self._for_all_rows(chosen, folds, rows, encoded, dataset.supervision, budget)

        self.advance(f"fitting {chosen.name} on all rows")
        pipeline = self._refit(chosen, encoded, dataset.supervision, folds)
        if test is not None:
            self.advance("scoring on the test rows")
            evaluation = evaluate(self.schema, pipeline, unlearned, test, self.seed)
            result = summarise(evaluation, "test", self.seed)
        return self._record(pipeline, dataset, choice, unlearned, result), evaluation

    def _fit_encoder(self, dataset: Dataset) -> Encoder:
        """Fit the encoder. Items that no example names give no statistics: they may be tests."""
        items = dataset.items
        assert isinstance(items, Items)
        named = dataset.supervision.take(np.arange(len(dataset.supervision)))[1]
        frame = items.frame if len(named) == len(items.ids) else items.frame.iloc[named]
        if dataset.unlabelled is not None:
            frame = pd.concat([frame, dataset.unlabelled.frame])
        document = self.schema.texts if dataset.supervision.ranks_items else []
        is_table = self.schema.array_width is None
        spelled = self.schema.texts if dataset.supervision.reads_spelling else []
        return Encoder.fit(
            frame, self.blocks, standardize=is_table, document=document, spelled=spelled
        )

    def _encode(self, dataset: Dataset, encoder: Encoder) -> Pipeline:
        return Pipeline(encoder, None, dataset.encoded(self.schema, encoder))

    def _check_dimensions(self, encoder: Encoder) -> None:
        if (dimensions := self.candidates.settings["n_components"] or 0) > encoder.width:
            raise InputError(
                f"{option('dimensions', dimensions)} is more than the data has; "
                f"ask for {encoder.width} at most."
            )

    def _hold_out(self, dataset: Dataset) -> _Split | None:
        supervision = dataset.supervision
        if not (folds := supervision.split(self.seed, supervision.task.open_set)):
            return None
        fold, is_grouped = folds[0], supervision.units.max() < len(supervision) / 2
        if is_grouped and len(fold.query) < min(len(supervision) / 20, 500):
            warnings.warn(
                f"The groups let only {counted(len(fold.query), supervision.noun)} be held out, so "
                f"the score says little; pass {option('test')}, or use smaller groups.",
                stacklevel=4,
            )
        train, rows = supervision.take(fold.train)
        training = replace(dataset, items=dataset.items.take(rows), supervision=train)
        scored = np.append(fold.gallery, fold.query) if fold.is_open else fold.query
        return _Split(training, rows, dataset.take(scored))

    def _choose(
        self, encoded: Pipeline, supervision: Supervision, n_refits: int
    ) -> tuple[Choice, OutOfFold | None, Budget]:
        """Cross-validate the candidates, and keep the winner's out-of-fold results."""
        vectors = encoded.gallery.vectors
        candidates = self.candidates.suiting(encoded.encoder, len(encoded.gallery.classes))
        whole = Shape.of(vectors, len(supervision), len(encoded.gallery.classes))
        whole = replace(whole, n_tags=len(supervision.tags.names) if supervision.tags else 0)
        rows = np.arange(len(encoded.gallery))
        if (sample := supervision.sample(_CHOSEN_ON_ROWS)) is not None:
            supervision, rows = supervision.take(sample)
            vectors = vectors[rows]
        folds = supervision.split(self.seed, supervision.task.open_set)
        fold = whole.at_most(len(folds[0].train) if folds else 0)
        budget = Budget(self.time_budget, whole, fold, n_refits, supervision.is_independent)
        budget.warn_if_too_small(candidates.first)
        if not folds and supervision.is_supervised and len(supervision) >= _ENOUGH_TO_SPLIT:
            warnings.warn(
                f"The {supervision.noun}s cannot be split for validation, since their times, "
                "groups, classes or items tie them together; no methods are compared, and "
                "calibration is rough.",
                stacklevel=4,
            )
        if not folds:
            return Choice(candidates.first), None, budget
        data = Folds(vectors, supervision, enough_of(folds, budget.most_folds(candidates)))
        budget.n_folds = len(data.folds)
        with quiet_of_small_classes(), progress("Choosing") as advance:
            choice = choose(candidates, CrossValidation(data, self.cluster, advance), budget)
        return choice, self._out_of_fold(choice.trial, rows), budget

    def _for_all_rows(
        self,
        chosen: Candidate,
        folds: OutOfFold | None,
        rows: Ints,
        encoded: Pipeline,
        supervision: Supervision,
        budget: Budget,
    ) -> OutOfFold | None:
        """Carry the training part's folds over to the whole gallery, or replace small ones."""
        if not (supervision.predicts or supervision.has_threshold):
            return None  # There is nothing to calibrate.
        is_left_out = folds and folds.for_distances.data.leaves_one_out(chosen)  # by the last fit
        if len(rows) >= _FEW_ROWS or is_left_out or not budget.allows_again(chosen):
            return folds and replace(folds, rows=rows[folds.rows])
        data = Folds(encoded.gallery.vectors, supervision, [])
        trial = self._validate(chosen, data, supervision.task.open_set, budget.n_folds)
        return self._out_of_fold(trial, np.arange(len(encoded.gallery)))

    def _validate(self, chosen: Candidate, data: Folds, open_set: bool, most: int) -> Trial | None:
        """Cross-validate one candidate on new folds of the data."""
        if not (folds := enough_of(data.supervision.split(self.seed, open_set), most)):
            return None
        with quiet_of_small_classes(), progress("Calibrating") as advance:
            validation = CrossValidation(replace(data, folds=folds), self.cluster, advance)
            return next(iter(validation.fit_metrics([(chosen, None)])), None)

    def _out_of_fold(self, trial: Trial | None, rows: Ints) -> OutOfFold | None:
        if trial is None or not trial.data.folds[0].is_open:
            return OutOfFold(trial, trial, rows) if trial else None
        # Confidence is for rows of known classes.
        known = self._validate(trial.candidate, trial.data, False, len(trial.results))
        return OutOfFold(trial, known, rows)

    def _refit(
        self,
        chosen: Candidate,
        encoded: Pipeline,
        supervision: Supervision,
        folds: OutOfFold | None,
    ) -> Pipeline:
        """Fit the chosen metric and head on all of a gallery, and calibrate them."""
        vectors: Floats = encoded.gallery.vectors
        if (metric := chosen.build_metric(encoded.encoder.width)) is not None:
            metric = supervision.fit_metric(metric, vectors)
        pipeline = replace(encoded, metric=metric)
        if chosen.head is not None:
            estimator, folds = _fit_head(chosen, pipeline.read_by(chosen.reads), supervision, folds)
            predictor = Predictor(chosen.head, estimator, chosen.reads, predicts=chosen.predicts)
            pipeline = pipeline.having(predictor=predictor)
        return calibrate(pipeline, supervision, folds, self.seed)

    def _record(
        self,
        pipeline: Pipeline,
        dataset: Dataset,
        choice: Choice,
        unlearned: Predictor | None,
        result: Result | None,
    ) -> FittedModel:
        supervision, blank = dataset.supervision, dataset.unlabelled
        return FittedModel(
            schema=self.schema,
            task=supervision.task,
            pipeline=replace(
                pipeline if blank else pipeline.with_partition()
            ),  # A copy drops what is cached.
            classes=supervision.given_classes,
            method=choice.candidate.name,
            metric=choice.candidate.metric,
            unlearned=unlearned,
            validation=choice.records,
            result=result,
            n_train=len(supervision),
            n_validated=len(choice.trial.data.queries) if choice.trial else 0,
            seed=self.seed,
            unlabelled=None if blank is None else blank.encoded(self.schema, pipeline.encoder),
        )


def _fit_head(
    chosen: Candidate, X: Any, supervision: Supervision, folds: OutOfFold | None
) -> tuple[Any, OutOfFold | None]:
    """Fit the head on all rows, unless validation has. Its leave-one-out replaces any earlier."""
    head, trial = chosen.implementation, folds.for_head if folds else None
    if folds is None or trial is None or not trial.data.leaves_one_out(chosen):
        return head.fit(chosen.build_head(X), X, supervision.targets), folds
    if trial.whole is not None and len(folds.rows) == len(supervision):
        return trial.whole[0], replace(folds, left_out=trial.whole[1])
    estimator, found = head.fit_leaving_one_out(chosen.build_head(X), X, supervision.targets)
    # A class that the validated rows lack would have shifted the codes.
    if np.array_equal(supervision.targets[folds.rows], trial.data.supervision.targets):
        folds = replace(folds, for_head=trial.with_left_out(estimator, found, folds.rows))
    return estimator, replace(folds, left_out=found)


def _unfitted(trial: Trial | None) -> Predictor | None:
    """Keep an unlearned head's settings and calibration, but none of its fit."""
    if trial is None:
        return None
    candidate, head = trial.candidate, trial.head
    reads = "vectors" if candidate.reads == "embeddings" else candidate.reads
    estimator = candidate.build_head(
        trial.data.vectors if reads == "sparse" else dense(trial.data.vectors)
    )
    return Predictor(
        str(candidate.head),
        estimator,
        reads,
        head.calibrator,
        head.class_weights,
        predicts=candidate.predicts,
        tag_calibrator=head.tag_calibrator,
    )
