"""Weigh a pair against its rivals: the other candidates of its two records.

Between two tables, a record that has one match seldom has a second, and where most records have
one, a record's best candidate is likely to be it. So the odds of k matches for a record are taken
as ``first · further^(k − 1)`` times those for independent pairs. Both factors are estimated for
each table, and belief propagation finds each pair's odds under them.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.linking._graph import Graph

N_CONTEXT = 14
_MOST_FIRST, _LEAST_FURTHER = 50, 0.05
_ROUNDS = 6
_LOGIT_RANGE = (-30, 25)
_NO_RIVAL = -15  # its log odds


class Multiplicity(NamedTuple):
    """The two factors, for each table."""

    first: Floats
    further: Floats

    @classmethod
    def initial(cls) -> Self:
        return cls(np.ones(2), np.full(2, 0.05))

    @classmethod
    def fit(cls, graph: Graph, probabilities: Floats, is_counted: Bools) -> Self:
        """Compare the records' numbers of matches with Poisson's, which independent pairs give."""
        counts, first, further = graph.sums(probabilities), np.ones(2), np.ones(2)
        for number, side in enumerate(graph.sides):
            own = counts[side][is_counted[side]]
            matched, mean = np.minimum(own, 1).sum(), (own.sum() + 1) / max(1, len(own))
            first[number] = (matched + 1) / (len(own) - matched + 1) / mean
            further[number] = 2 * (own.sum() - matched + 0.1) / (matched + 10) / mean
        return cls(first.clip(1, _MOST_FIRST), further.clip(_LEAST_FURTHER, 1))

    def refitted(self, graph: Graph, logits: Floats, is_counted: Bools) -> Self:
        """Estimate ``first`` afresh for other pairs, by expectation-maximisation."""
        found = self._replace(first=np.ones(2))
        for _ in range(_ROUNDS):
            probabilities = expit(logits + Competition.of(graph, logits, found).of_pairs)
            found = self._replace(first=self.fit(graph, probabilities, is_counted).first)
        return found


@dataclass(frozen=True)
class Competition:
    """What its rivals add to each pair's log odds."""

    of_pairs: Floats
    of_records: Floats  # for a pair that is no candidate

    @classmethod
    def of(cls, graph: Graph, logits: Floats, multiplicity: Multiplicity) -> Self:
        if graph.is_one_table:
            return cls(np.zeros(len(graph)), np.zeros(graph.n_records))
        first, further = (each[:, None] for each in multiplicity)
        odds = np.exp(logits.clip(*_LOGIT_RANGE), dtype=float)
        messages: Floats = np.ones((2, len(graph)))
        for number in range(_ROUNDS):
            terms = np.log1p(further * odds * messages[::-1])
            totals = graph.sums(terms)
            new = _message(totals[graph.ends] - terms, first, further)
            messages = np.sqrt(messages * new) if number else new  # Undamped, they oscillate.
        side = (np.arange(graph.n_records) >= graph.sides[1].start).astype(int)
        of_records = _message(totals, first[side, 0], further[side, 0])
        return cls(np.log(messages).sum(axis=0), np.log(of_records))


def _message(totals: Floats, first: Floats, further: Floats) -> Floats:
    """Go from ``first`` for a record that has no other match to ``further`` for one that has."""
    rivals = np.expm1(totals.clip(0, 60)) / further
    return first * (1 + further * rivals) / (1 + first * rivals)


class _Leaders(NamedTuple):
    """Each record's best three scores."""

    best: Floats
    second: Floats
    third: Floats

    @classmethod
    def of(cls, graph: Graph, scores: Floats, floor: float) -> Self:
        rest, places = np.tile(scores.astype(np.float32), (2, 1)), []
        order = np.arange(rest.size, dtype=np.int32).reshape(rest.shape)
        for _ in range(3):
            places.append(graph.highest(rest, floor))
            last = graph.highest(np.where(rest == places[-1][graph.ends], order, -1), -1)
            rest.flat[last[last >= 0]] = floor
        return cls(*places)

    def leads(self, ends: Ints, scores: Floats, is_candidate: Bools, scale: float) -> Floats:
        """Measure each score against the best two rivals, on each side."""
        scores = scores.astype(np.float32)
        is_best, is_second = (is_candidate & (scores >= each[ends]) for each in self[:2])
        lead = (scores - np.where(is_best, self.second[ends], self.best[ends])) / scale
        next_lead = (scores - np.where(is_second, self.third[ends], self.second[ends])) / scale
        leads = np.tanh([lead, 4 * lead, next_lead / 2])
        return np.vstack([leads.min(axis=1), leads.max(axis=1)])


@dataclass(frozen=True)
class Context:
    """How any pair stands among the candidates of its records."""

    graph: Graph
    competition: Competition
    by_cosine: _Leaders
    by_logit: _Leaders

    @classmethod
    def of(cls, graph: Graph, cosines: Floats, logits: Floats, multiplicity: Multiplicity) -> Self:
        leaders = _Leaders.of(graph, cosines, 0), _Leaders.of(graph, logits, _NO_RIVAL)
        return cls(graph, Competition.of(graph, logits, multiplicity), *leaders)

    def features(self, ends: Ints, cosines: Floats, logits: Floats) -> Floats:
        """Return a row for each pair. The first column is what the competition adds."""
        places = self.graph.find(ends)
        added = self.competition.of_records[ends].sum(axis=0)
        added[places >= 0] = self.competition.of_pairs[places[places >= 0]]
        by_cosine = self.by_cosine.leads(ends, cosines, places >= 0, 0.2)
        by_logit = self.by_logit.leads(ends, logits, places >= 0, 4)
        return np.vstack([added, expit(logits + added), by_cosine, by_logit]).T
