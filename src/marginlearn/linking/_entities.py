"""Cluster the rows of one table into entities, by average linkage.

Two clusters merge only if their members are matches on average, in log odds, and not merely because
one pair is. Pairs that were no candidates are scored when they are needed, and a large cluster is
judged by a few of its members, so the work grows with the number of links.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logit

from marginlearn._base.arrays import Bools, Floats, Ints
from marginlearn.linking._candidates import N_CANDIDATES, InvertedIndex
from marginlearn.linking._dataset import Dataset
from marginlearn.linking._graph import are_among, components, distinct, spread
from marginlearn.linking._sample import Labelled

_DELEGATES = 4  # the members that stand for a cluster
# So bounded, no probability outweighs all others, and one sure link loses to one sure mismatch.
_BOUNDS = (0.005, 0.99)
_MOST_ROUNDS, _MOST_SEARCHES = 100, 3


class Entities(NamedTuple):
    numbers: Ints  # of each row's entity, in order of appearance
    probabilities: Floats  # of a row's best pair in its entity, or if alone that it has no match
    nearest: Ints  # the other row of that pair, or if alone its best candidate; or -1


def entities_of(
    dataset: Dataset,
    probabilities: Floats,
    score: Callable[[Ints], Floats],
    labelled: Labelled,
    threshold: float,
) -> Entities:
    """Cluster the rows, and obey the labels. ``score`` gives the probability of any two records."""
    record_of, firsts = dataset.record_of, dataset.first_rows
    copies = np.flatnonzero(firsts[record_of] != np.arange(len(record_of)))
    copied = np.stack([firsts[record_of[copies]], copies])
    linkage = _Linkage(record_of, score, labelled.ends[:, ~labelled.same], threshold)
    is_same = linkage.probabilities(copied) >= threshold
    # A row that is labelled as unlike another has to pass the check of each merge.
    is_free = ~np.isin(record_of[copies], record_of[linkage.apart])
    known = labelled.ends[:, labelled.same]
    clusters = components(np.hstack([known, copied[:, is_same & is_free]]), len(record_of))
    candidates = firsts[dataset.candidates.ends]
    links = np.hstack([candidates[:, probabilities >= threshold], copied[:, is_same]])
    for number in range(_MOST_SEARCHES + 1):
        clusters = linkage.merged(clusters, links)
        if (
            number == _MOST_SEARCHES
            or not (links := _further_links(dataset, clusters, linkage)).size
        ):
            break
    rows = np.hstack([candidates, copied, known])
    given = np.concatenate([probabilities, linkage.probabilities(copied), np.ones(known.shape[1])])
    given[are_among(rows, linkage.apart)] = 0
    return _described(clusters, rows, given)


@dataclass(frozen=True)
class _Linkage:
    record_of: Ints
    score: Callable[[Ints], Floats]
    apart: Ints  # pairs of rows that must not share an entity
    threshold: float

    def probabilities(self, rows: Ints) -> Floats:
        pairs, places = distinct(self.record_of[rows])
        return self.score(pairs)[places]

    def merged(self, clusters: Ints, links: Ints) -> Ints:
        """Merge clusters that links join, many in each round. A cluster is named by some row."""
        is_changed = np.ones(len(clusters), bool)
        pairs, means = np.empty((2, 0), np.int64), np.empty(0)
        for _ in range(_MOST_ROUNDS):
            links = links[:, clusters[links[0]] != clusters[links[1]]]
            is_current = ~is_changed[pairs].any(axis=0)
            fresh = distinct(clusters[links[:, is_changed[clusters[links]].any(axis=0)]])[0]
            fresh = fresh[:, ~are_among(fresh, clusters[self.apart])]
            pairs = np.hstack([pairs[:, is_current], fresh])
            means = np.append(means[is_current], self._means(clusters, fresh))
            is_good = means >= logit(np.clip(self.threshold, *_BOUNDS)) - 1e-9
            if not is_good.any():
                break
            pairs, means = pairs[:, is_good], means[is_good]
            movers, targets = self._moves(clusters, pairs, means)
            renamed = np.arange(len(clusters))
            renamed[movers] = targets
            clusters, is_changed = renamed[clusters], np.zeros(len(clusters), bool)
            is_changed[movers] = is_changed[targets] = True
        return clusters

    def _means(self, clusters: Ints, pairs: Ints) -> Floats:
        """Average the log odds between the delegates of each pair of clusters."""
        rows = np.flatnonzero(np.isin(clusters, pairs))
        rows = rows[np.lexsort((_scrambled(rows), clusters[rows]))]
        starts = np.searchsorted(clusters[rows], pairs)
        sizes = np.minimum(np.searchsorted(clusters[rows], pairs, "right") - starts, _DELEGATES)
        owners, steps = spread(sizes.prod(axis=0))
        members = rows[starts[:, owners] + np.divmod(steps, sizes[1, owners])]
        odds = logit(self.probabilities(members).clip(*_BOUNDS))
        return np.bincount(owners, odds, pairs.shape[1]) / sizes.prod(axis=0)

    def _moves(self, clusters: Ints, pairs: Ints, means: Floats) -> tuple[Ints, Ints]:
        """Merge clusters that are each other's best, and let many at once join a large one."""
        # Ties fall at random, or a chain of equal means would shorten by one link a round.
        order = np.lexsort((_scrambled(pairs[0] * len(clusters) + pairs[1]), -means.round(2)))
        both = pairs[:, order].T.ravel()
        own, firsts = np.unique(both, return_index=True)
        best, sizes = np.full(len(clusters), -1), np.bincount(clusters)
        best[own] = both[firsts ^ 1]
        is_smaller = sizes[own] * len(clusters) + own < sizes[best[own]] * len(clusters) + best[own]
        is_mutual = best[best[own]] == own
        is_moving, is_bound = np.zeros((2, len(clusters)), bool)
        is_moving[own[is_mutual & is_smaller]] = is_bound[clusters[self.apart]] = True
        joins = is_smaller & (sizes[best[own]] >= _DELEGATES) & ~is_bound[own] & ~is_mutual
        is_moving[own[joins]] = True
        movers = own[is_moving[own] & (is_mutual | ~is_moving[best[own]])]
        return movers, best[movers]


def _scrambled(numbers: Ints) -> Ints:
    return pd.util.hash_array(numbers)


def _further_links(dataset: Dataset, clusters: Ints, linkage: _Linkage) -> Ints:
    """Search again for clusters so large that their members' candidates may all lie inside."""
    firsts = dataset.first_rows
    _, delegates, sizes = np.unique(clusters[firsts], return_index=True, return_counts=True)
    if not (queries := np.sort(delegates[sizes > N_CANDIDATES])).size:
        return np.empty((2, 0), np.int64)
    index = InvertedIndex.of(dataset.terms, np.sort(delegates))
    rows = firsts[index.nearest(dataset.terms, dataset.corpus.grams, queries)]
    return rows[:, linkage.probabilities(rows) >= linkage.threshold]


def _described(clusters: Ints, rows: Ints, probabilities: Floats) -> Entities:
    """Give each row its best pair inside its entity, or if it is alone its best pair of all."""
    is_alone: Bools = np.bincount(clusters)[clusters] == 1
    own, others, given = rows.ravel(), rows[::-1].ravel(), np.tile(probabilities, 2)
    counts = is_alone[own] | (clusters[own] == clusters[others])
    own, others, given = own[counts], others[counts], given[counts]
    best, nearest = np.zeros(len(clusters)), np.full(len(clusters), -1)
    np.maximum.at(best, own, given)
    np.maximum.at(nearest, own, np.where(given == best[own], others, -1))
    return Entities(pd.factorize(clusters)[0], np.where(is_alone, 1 - best, best), nearest)
