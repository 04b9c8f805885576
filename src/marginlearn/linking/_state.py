"""A fitted linker on its tables. What follows from those is worked out when first needed."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from marginlearn._base.arrays import Bools, Ints
from marginlearn.linking._dataset import Dataset, background_for
from marginlearn.linking._entities import Entities, entities_of
from marginlearn.linking._graph import are_among
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._links import Links, links_of
from marginlearn.linking._pairs import Pairs, carried_over
from marginlearn.linking._questions import most_useful
from marginlearn.linking._records import Layout, Records
from marginlearn.linking._sample import Labelled, Sample
from marginlearn.linking._scorer import Scorer
from marginlearn.linking._scores import Scores, best_threshold


@dataclass(frozen=True)
class State:
    layout: Layout
    tables: list[Records]
    background: list[Records]
    pairs: Pairs
    scorer: Scorer
    _derived: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def fit(cls, layout: Layout, tables: list[Records], pairs: Pairs, jobs: Jobs) -> Self:
        dataset = Dataset.of(layout, tables, [], jobs)
        scorer, sample = _fitted(dataset, None, pairs.labelled, jobs)
        derived = {"dataset": dataset, "sample": sample}
        return cls(dataset.layout, tables, [], pairs, scorer, derived)

    def applied(self, layout: Layout, tables: list[Records], pairs: Pairs, jobs: Jobs) -> Self:
        """Take the scorer to other tables."""
        pairs = carried_over(self.pairs, self.tables, tables, pairs)
        background = background_for(tables, self.background or self.tables)
        dataset = Dataset.of(layout, tables, background, jobs)
        sample = Sample.draw(dataset.corpus, dataset.candidates, Labelled.none(), jobs)
        derived = {"dataset": dataset, "sample": sample}
        scorer = self.scorer.adapted(sample).screened(dataset.corpus, sample)
        return type(self)(layout, tables, background, pairs, scorer, derived)

    def refitted(self, pairs: Pairs, jobs: Jobs) -> Self:
        dataset = self.dataset(jobs)
        scorer, sample = _fitted(dataset, self._derived.get("sample"), pairs.labelled, jobs)
        derived = {"dataset": dataset, "sample": sample}
        return replace(self, pairs=pairs, scorer=scorer, _derived=derived)

    def dataset(self, jobs: Jobs) -> Dataset:
        if "dataset" not in self._derived:
            self._derived["dataset"] = Dataset.of(self.layout, self.tables, self.background, jobs)
        return self._derived["dataset"]

    def scores(self, jobs: Jobs) -> Scores:
        if "scores" not in self._derived:
            dataset, sample = self.dataset(jobs), self._derived.get("sample")
            scores = Scores.of(dataset.corpus, dataset.candidates, self.scorer, jobs, sample)
            self._derived["scores"] = scores
        return self._derived["scores"]

    def threshold(self, jobs: Jobs) -> float:
        if "threshold" not in self._derived:
            self._derived["threshold"] = best_threshold(self.scores(jobs).probabilities)
        return self._derived["threshold"]

    def links(self, labelled: Labelled, threshold: float, one_to_one: bool, jobs: Jobs) -> Links:
        dataset, probabilities = self.dataset(jobs), self.scores(jobs).probabilities
        return links_of(
            dataset.candidates, probabilities, dataset.record_of, labelled, threshold, one_to_one
        )

    def entities(self, labelled: Labelled, threshold: float, jobs: Jobs) -> Entities:
        scores = self.scores(jobs)
        score = partial(scores.of_pairs, jobs=jobs)
        return entities_of(self.dataset(jobs), scores.probabilities, score, labelled, threshold)

    def questions(self, n: int, jobs: Jobs) -> Ints:
        """Choose pairs of rows to ask about."""
        dataset = self.dataset(jobs)
        labelled = _of_records(self.pairs.labelled, dataset)
        if "sample" not in self._derived:
            self._derived["sample"] = Sample.draw(
                dataset.corpus, dataset.candidates, labelled, jobs
            )
        sample = self._derived["sample"]
        logits, X = self.scorer.logits_of(dataset.corpus, sample)
        is_labelled: Bools = ~np.isnan(sample.labels(labelled))
        is_asked = is_labelled | are_among(
            sample.graph.ends, dataset.record_of[self.pairs.unanswered]
        )
        chosen = most_useful(X, logits, is_labelled, sample.is_typical & ~is_asked, n)
        return dataset.first_rows[sample.graph.ends[:, chosen]]


def _fitted(
    dataset: Dataset, sample: Sample | None, labelled: Labelled, jobs: Jobs
) -> tuple[Scorer, Sample]:
    labelled = _of_records(labelled, dataset)
    if sample is None or (sample.graph.find(labelled.ends) < 0).any():
        sample = Sample.draw(dataset.corpus, dataset.candidates, labelled, jobs)
    scorer = Scorer.fit(dataset.corpus, sample, sample.labels(labelled))
    return scorer.screened(dataset.corpus, sample), sample


def _of_records(labelled: Labelled, dataset: Dataset) -> Labelled:
    return Labelled(dataset.record_of[labelled.ends], labelled.same)
