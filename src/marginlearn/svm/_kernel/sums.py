"""The compiled loops that turn kernel values into decision values and votes.

``values`` has a row for each query and a column for each support vector. Class c's vectors begin at
``starts[c]``, and the coefficients have LIBSVM's layout.
"""

import numpy as np

from marginlearn._base.arrays import Floats, Ints
from marginlearn.compute._compiling import compiled
from marginlearn.compute._panels import six_rows, times_panel
from marginlearn.compute._simd import as_written, full, lanes, load_some, maximum, store, total


@compiled(_nrt=False, forceinline=True)
def _weigh(
    values: Floats, start: int, weights: Floats, first: int, count: int
) -> tuple[float, float]:
    """Return the sum of some values times their weights, and the sum of the terms' sizes."""
    signed = sizes = full(values, 0)
    for k in range(0, count, lanes(values)):
        terms = load_some(values, start + k, count - k) * load_some(weights, first + k, count - k)
        signed, sizes = signed + terms, sizes + maximum(terms, 0 - terms)
    return total(signed), total(sizes)


@compiled(_nrt=False)
def add_sums(sums: Floats, values: Floats, weights: Floats, first: int) -> None:
    """Add both of those sums, for a single decision value and the vectors from ``first`` on."""
    width = values.shape[1]
    for query in range(len(values)):
        signed, sizes = _weigh(values, query * width, weights, first, width)
        sums[0, query] += signed
        sums[1, query] += sizes


@compiled(_nrt=False)
def write_sure_winners(
    winners: Ints,
    values: Floats,
    machine: tuple[Floats, Ints, Floats],
    errors: tuple[Floats, float],
) -> None:
    """Write the class that beats every other by more than rounding can explain, or -1.

    It wins under any rule for ties. A knock-out finds the only class that can, and a second pass
    checks it, so most pairs are never looked at. ``machine`` is the coefficients, the starts and
    the intercepts. A sum may err by a share of its terms' sizes, given for each query, and by a
    constant.
    """
    as_written()
    (weights, starts, intercepts), (relative, absolute) = machine, errors
    n_classes, width = len(starts) - 1, values.shape[1]
    for query in range(len(values)):
        best, since = 0, 0
        for turn in range(1, 2 * n_classes):
            other = turn % n_classes
            if turn >= n_classes and other >= since:
                break  # It has met the rest on its way.
            if other == best:
                continue
            a, b = min(best, other), max(best, other)
            row, at_a, at_b = query * width, starts[a], starts[b]
            first, size = _weigh(
                values, row + at_a, weights, (b - 1) * width + at_a, starts[a + 1] - at_a
            )
            second, more = _weigh(
                values, row + at_b, weights, a * width + at_b, starts[b + 1] - at_b
            )
            value = (
                np.float64(first) + second + intercepts[a * (2 * n_classes - a - 3) // 2 + b - 1]
            )
            if not (value if best == a else -value) > absolute + relative[query] * (size + more):
                if turn >= n_classes:
                    best = -1
                    break
                best = since = other
        winners[query] = best


@compiled(_nrt=False)
def write_pair_values(
    found: Floats, values: Floats, machine: tuple[Floats, Ints, Floats], sums: Floats
) -> None:
    """Write every class pair's decision value. Here the coefficients are laid out as panels.

    ``sums[q, c, r]`` is room for six queries' sums over class c's vectors, weighed by row r.
    """
    (panels, starts, intercepts), (_, n_classes, stride) = machine, sums.shape
    for query in range(0, len(values), 6):
        rows, count = six_rows(query, len(values)), min(6, len(values) - query)
        for k in range(0, stride, lanes(sums)):
            for own in range(n_classes):
                offset = k * values.shape[1] + starts[own] * lanes(sums)
                parts = times_panel(values, rows, starts[own], starts[own + 1], panels, offset)
                for row in range(count):
                    store(sums, (row * n_classes + own) * stride + k, parts[row])
        for row in range(count):
            pair = 0
            for a in range(n_classes):
                for b in range(a + 1, n_classes):
                    both = sums[row, a, b - 1] + sums[row, b, a]
                    found[query + row, pair] = both + intercepts[pair]
                    pair += 1


def class_scores(values: Floats, n_classes: int, break_ties: bool) -> Floats:
    """Count each class's votes.

    A share of a vote, from the sum of its decision values, breaks ties.
    """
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
