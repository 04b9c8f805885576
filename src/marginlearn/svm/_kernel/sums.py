"""The compiled loops that turn kernel values into decision values and votes.

``sums[q, c, r]`` is, for query q, the sum over class c's support vectors of a kernel value times
the vector's coefficient in row r. A pair's decision value is two of these and its intercept.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._panels import six_rows, times_panel
from marginlearn.compute._simd import full, lanes, load, load_some, store, total


@compiled(_nrt=False)
def add_class_sums(sums: Floats, values: Floats, first: int, starts: Ints, panels: Floats) -> None:
    """Add a tile of kernel values, of the vectors from ``first`` on. The coefficients are panels."""
    (n_queries, n_classes, stride), n_vectors = sums.shape, starts[-1]
    for own in range(n_classes):
        start, stop = max(starts[own], first), min(starts[own + 1], first + values.shape[1])
        for query in range(0, n_queries if start < stop else 0, 6):
            rows = six_rows(query, n_queries)
            for k in range(0, stride, lanes(sums)):
                offset = k * n_vectors + start * lanes(sums)
                parts = times_panel(values, rows, start - first, stop - first, panels, offset)
                for row in range(min(6, n_queries - query)):
                    place = ((query + row) * n_classes + own) * stride + k
                    store(sums, place, load(sums, place) + parts[row])


@compiled(_nrt=False)
def add_sums(sums: Floats, values: Floats, first: int, starts: Ints, weights: Floats) -> None:
    """The same for a single decision value, with both rows of ``weights`` summed as one class."""
    width, n_vectors = values.shape[1], starts[-1]
    for query in range(len(values)):
        signed = sizes = full(values, 0)
        for k in range(0, width, lanes(values)):
            some = load_some(values, query * width + k, width - k)
            signed += some * load_some(weights, first + k, width - k)
            sizes += some * load_some(weights, n_vectors + first + k, width - k)
        sums[query, 0, 0] += total(signed)
        sums[query, 0, 1] += total(sizes)


@compiled(_nrt=False)
def write_pair_values(values: Floats, sums: Floats, intercepts: Floats) -> None:
    n_classes = sums.shape[1]
    for query in range(len(values)):
        pair = 0
        for first in range(n_classes):
            for second in range(first + 1, n_classes):
                both = sums[query, first, second - 1] + sums[query, second, first]
                values[query, pair] = both + intercepts[pair]
                pair += 1


@compiled(_nrt=False)
def write_sure_winners(
    winners: Ints, sums: Floats, intercepts: Floats, errors: tuple[Floats, float], tally: Ints
) -> None:
    """The class with the most votes however the doubtful ones fall, or -1.

    The row after the coefficients' holds the sums of their sizes. A sum may err by a share of that,
    which depends on the query, and by an absolute amount.
    """
    n_classes, (relative, absolute), wins, losses = sums.shape[1], errors, tally[0], tally[1]
    for query in range(len(winners)):
        pair, best, own = 0, 0, sums[query]
        for first in range(n_classes):
            wins[first] = losses[first] = 0
        for first in range(n_classes):
            doubt, won, lost = absolute + relative[query] * own[first, n_classes - 1], 0, 0
            for second in range(first + 1, n_classes):
                value = np.float64(own[first, second - 1]) + own[second, first] + intercepts[pair]
                reach = doubt + relative[query] * own[second, n_classes - 1]
                won, lost, pair = won + (value > reach), lost + (value < -reach), pair + 1
                wins[second] += value < -reach
                losses[second] += value > reach
            wins[first], losses[first] = wins[first] + won, losses[first] + lost
            best = first if wins[first] > wins[best] else best
        winners[query] = best
        for other in range(n_classes):
            if other != best and n_classes - 1 - losses[other] >= wins[best]:
                winners[query] = -1


def class_scores(values: Floats, n_classes: int, break_ties: bool) -> Floats:
    """Each class's votes. A share of a vote, from the sum of its decision values, breaks ties."""
    scores, sums = np.zeros((2, len(values), n_classes))
    _count_votes(scores, sums, values, break_ties)
    return scores + sums / (3 * (np.abs(sums) + 1)) if break_ties else scores


@compiled(_nrt=False)
def _count_votes(scores: Floats, sums: Floats, values: Floats, break_ties: bool) -> None:
    n_classes = np.uint64(scores.shape[1])
    for query in range(len(values)):
        pair, votes, totals = np.uint64(0), scores[query], sums[query]
        for first in range(n_classes):
            won, total = votes[first], totals[first]
            for second in range(first + np.uint64(1), n_classes):
                value = values[query, pair]
                # At exactly zero, scikit-learn's two rules favour different classes.
                first_wins = (value > 0) | (break_ties & (value == 0))
                won, total, pair = won + first_wins, total + value, pair + np.uint64(1)
                votes[second] += 1 - first_wins
                totals[second] -= value
            votes[first], totals[first] = won, total
