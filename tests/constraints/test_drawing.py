import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import chisquare

from marginlearn.constraints import draw_pairs, draw_triplets

from samples import peak_megabytes


def all_triplets(y):
    rows = [row for row in range(len(y)) if y[row] is not None]
    return [(a, b, c) for a, b, c in itertools.permutations(rows, 3) if y[a] == y[b] != y[c]]


@given(st.lists(st.sampled_from(["a", "b", "c", None]), min_size=3, max_size=12))
def test_asking_for_more_than_exist_gives_each_once_in_the_callers_numbering(y):
    assume(all_triplets(y))
    assert sorted(map(tuple, draw_triplets(y, 10**6))) == all_triplets(y)
    pairs, similar = draw_pairs(y, 10**6)
    rows = [row for row in range(len(y)) if y[row] is not None]
    expected = [(a, b, y[a] == y[b]) for a, b in itertools.combinations(rows, 2)]
    assert sorted(zip(*np.sort(pairs).T, similar, strict=True)) == expected


def test_draws_are_uniform_whatever_the_sizes_of_the_classes():
    y = [0, 1, 0, 2, 0, 1, 0]
    triplets = Counter(tuple(t) for s in range(400) for t in draw_triplets(y, 5, random_state=s))
    assert chisquare([triplets[each] for each in all_triplets(y)]).pvalue > 0.01
    draws = [draw_pairs(y, 4, random_state=seed) for seed in range(400)]
    for kind, n_existing in [(True, 7), (False, 14)]:
        counts = Counter(tuple(pair) for pairs, same in draws for pair in pairs[same == kind])
        assert len(counts) == n_existing
        assert chisquare(list(counts.values())).pvalue > 0.01


@pytest.mark.parametrize("n", [100_000, 3_000_000])
def test_nothing_is_listed(n):
    y = np.arange(n) % 2
    assert peak_megabytes(lambda: draw_pairs(y, 1000)) < n * 2e-4
    anchors, closer, farther = draw_triplets(y, 1000).T
    assert (anchors != closer).all()
    assert (y[anchors] == y[closer]).all()
    assert (y[anchors] != y[farther]).all()


@pytest.mark.parametrize(
    ("y", "message"),
    [([1, 1, np.nan], "only one class"), ([1, 2, 3], "single row"), ([None], "no label")],
)
@pytest.mark.parametrize("draw", [draw_pairs, draw_triplets])
def test_labels_without_both_kinds_of_pair_are_refused(draw, y, message):
    with pytest.raises(ValueError, match=message):
        draw(y, 10)
