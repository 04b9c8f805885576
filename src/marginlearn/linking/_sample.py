"""The pairs that a fit sees: all candidates, or in large tables those of some records."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.compute._threads import row_blocks
from marginlearn.linking._corpus import Corpus
from marginlearn.linking._features import BLOCK_PAIRS, compare, feature_names
from marginlearn.linking._graph import Graph
from marginlearn.linking._jobs import Jobs
from marginlearn.linking._overlap import cosines

_MOST_CELLS, _MOST_PAIRS = 60_000_000, 600_000
_MOST_LABELLED = 20_000


class Labelled(NamedTuple):
    ends: Ints
    same: Bools

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty((2, 0), np.int64), np.empty(0, bool))

    def take(self, some: Ints | Bools) -> Self:
        return type(self)(self.ends[:, some], self.same[some])

    def plus(self, other: "Labelled") -> Self:
        return type(self)(np.hstack([self.ends, other.ends]), np.append(self.same, other.same))


@dataclass(frozen=True)
class Sample:
    graph: Graph
    features: Floats
    is_drawn: Bools  # of each record. The pairs of the others are there as labels or as rivals.
    is_typical: Bools  # of each pair: a candidate of a drawn record

    @classmethod
    def draw(cls, corpus: Corpus, candidates: Graph, labelled: Labelled, jobs: Jobs) -> Self:
        random = np.random.default_rng(0)
        room = min(_MOST_PAIRS, _MOST_CELLS // len(feature_names(corpus)))
        room //= 6 if candidates.is_one_table else 1  # It needs no rivals, and has more matches.
        is_drawn, is_kept = np.ones(candidates.n_records, bool), np.ones(len(candidates), bool)
        known = labelled.ends[:, random.permutation(len(labelled.same))[:_MOST_LABELLED]]
        if len(candidates) > room:
            share = room / len(candidates) / (2 if candidates.is_one_table else 4)
            is_drawn = random.random(candidates.n_records) < share
            known = known[:, : _MOST_LABELLED // 2]
            records = np.union1d(np.flatnonzero(is_drawn), known)
            if not candidates.is_one_table:
                records = np.union1d(records, _nearest(corpus, candidates, records))
            is_kept = candidates.touching(records)
        graph = Graph.of(candidates.sides, np.hstack([candidates.ends[:, is_kept], known]))
        blocks = [graph.ends[:, block] for block in row_blocks(len(graph), BLOCK_PAIRS)]
        parts = jobs.map("Comparing a sample", compare, blocks or [graph.ends], corpus)
        is_typical = is_drawn[graph.ends].any(axis=0) & (candidates.find(graph.ends) >= 0)
        return cls(graph, np.vstack(parts), is_drawn, is_typical)

    def labels(self, labelled: Labelled) -> Floats:
        """Return 1 or 0 for each labelled pair, and NaN for the others."""
        places, size = self.graph.find(labelled.ends), len(self.graph)
        # Equal records are one here, so the labels of a pair may be several, and differ.
        counts = np.bincount(places[places >= 0], minlength=size)
        sums = np.bincount(places[places >= 0], labelled.same[places >= 0], size)
        return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _nearest(corpus: Corpus, candidates: Graph, records: Ints) -> Ints:
    """Find the nearest candidate of each record, whose own candidates are the rivals that count."""
    near = Graph(candidates.sides, candidates.ends[:, candidates.touching(records)])
    similarities = cosines(corpus.grams, *near.ends)
    is_best = (similarities == near.highest(similarities, 0)[near.ends]) & np.isin(
        near.ends, records
    )
    return near.ends[::-1][is_best]
