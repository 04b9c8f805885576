"""The parts of a page on queries, and on the items that answer them."""

from dataclasses import replace

import numpy as np

from marginlearn._base.arrays import Ints
from marginlearn._base.errors import counted
from marginlearn.data import previews
from marginlearn.evaluation._ranking import CUTOFF, ranking_scores
from marginlearn.evaluation._scores import NAMES, value_of
from marginlearn.model.reporting.findings.scored import QUERIES, Scored
from marginlearn.report import _findings as shown

_HITS, _MISSED = 5, 3
_DEPTH = 1000
_ORDERED_BY = "ndcg_at_10"
_TITLES = {"model": "This model", "baseline": "Baseline: the embedding alone"}
_TITLES |= {"hybrid search": "Hybrid search, unlearned", "BM25": "BM25: the words alone"}


def with_parts(page: shown.Findings, scored: Scored) -> shown.Findings:
    evaluation, found = scored.evaluation, _Rankings(scored)
    values = {
        name: {key: value_of(score, len(found.names)) for key, score in scores.items()}
        for name, scores in ({"model": evaluation.model} | evaluation.unlearned).items()
    }
    rivals = [name for name in evaluation.unlearned if values[name] != values["model"]]
    best = sorted(rivals, key=lambda name: -values[name][_ORDERED_BY])[:1]
    table = {
        _TITLES.get(name, name): {NAMES[key]: value for key, value in scores.items()}
        for name, scores in values.items()
    }
    return replace(
        page,
        rankers=table if rivals else {},
        searches=found.examples([*best, "model"]),
        worst_searches=found.worst(),
    )


class _Rankings:
    def __init__(self, scored: Scored) -> None:
        supervision = scored.evaluation.supervision
        answered = supervision.answered_queries()
        assert answered is not None
        self.frame, self.names, self.grades = answered
        self.scored, self.index = scored, scored.pipeline.hybrid_index
        self.rankers = supervision.rankers(scored.pipeline)
        found = self.index.search(self.rankers["model"], CUTOFF).items
        self.qualities = ranking_scores(found, self.grades)[_ORDERED_BY]

    def examples(self, rankers: list[str]) -> shown.Searches:
        queries = [
            self._query(row, [self._hits(row, self._ranked(name, row, _HITS)) for name in rankers])
            for row in self.scored.random.permutation(len(self.names))[:QUERIES]
        ]
        caption = "Drawn at random, with their first hits. A tick marks a known answer."
        return shown.Searches(caption, [_TITLES.get(name, name) for name in rankers], queries)

    def worst(self) -> shown.Searches | None:
        """List the queries that score lowest, of those whose first hit is no known answer."""
        queries = []
        for row in np.argsort(self.qualities, kind="stable")[:QUERIES]:
            ranked, answers = self._ranked("model", row, _DEPTH), self.grades[[row]].indices
            if ranked[0] not in answers:
                lists = [self._hits(row, ranked[:_MISSED]), self._answers(answers, ranked)]
                queries.append(self._query(row, lists))
        caption = (
            f"No known answer is among the first {CUTOFF} hits for "
            f"{np.count_nonzero(self.qualities == 0):,} of {counted(len(self.names), 'query')}. "
            "A hit without a tick may be an answer that nobody marked."
        )
        titles = ["First hits", "Known answers"]
        return shown.Searches(caption, titles, queries) if queries else None

    def _ranked(self, ranker: str, row: int, k: int) -> Ints:
        return self.index.search(self.rankers[ranker].take([row]), k).items[0]

    def _query(self, row: int, lists: list[list[shown.Neighbor]]) -> shown.Query:
        catalog, name = self.scored.catalog, self.names[row]
        images = {
            each: "image" for each in self.frame if catalog.schema.features.get(each) == "image"
        }
        image = previews(images, self.frame.iloc[[row]]).get("image", [""])[0]
        answers = counted(self.grades[[row]].nnz, "known answer")
        note = f"{answers}; this model's {NAMES[_ORDERED_BY]} is {self.qualities[row]:.0%}"
        return shown.Query(catalog.add_item(name, "", name, image), lists, note)

    def _hits(self, row: int, items: Ints) -> list[shown.Neighbor]:
        grades = self.grades[[row]][:, items].toarray()[0]
        is_graded = self.grades.data.min() < self.grades.data.max()
        return [
            self._listed(item, f"grade {grade:g}" if grade and is_graded else "", grade > 0)
            for item, grade in zip(items, grades, strict=True)
        ]

    def _answers(self, answers: Ints, ranked: Ints) -> list[shown.Neighbor]:
        """List the answers that come first, with their ranks."""
        places = np.flatnonzero(np.isin(ranked, answers))
        notes = {ranked[place]: f"rank {place + 1:,}" for place in places}
        notes |= dict.fromkeys(np.setdiff1d(answers, ranked), f"not in the first {_DEPTH:,}")
        return [self._listed(item, note, True) for item, note in [*notes.items()][:_MISSED]]

    def _listed(self, item: int, note: str, is_answer: bool) -> shown.Neighbor:
        # Clicks and judgements are never complete, so no hit is known to be wrong.
        number = self.scored.catalog.add(self.scored.items, item)
        return shown.Neighbor(number, note, True if is_answer else None)
