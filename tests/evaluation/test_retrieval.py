import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn.evaluation import retrieval_scores

import reference
from samples import blobs, peak_megabytes


def check_against_loop(*arguments):
    expected = reference.retrieval(*arguments)
    scores = retrieval_scores(*arguments)
    assert {name: scores[name] for name in expected} == pytest.approx(expected, nan_ok=True)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 12), st.integers(0, 99))
def test_scores_equal_a_plain_loop_among_ties(n_queries, n_references, n_classes, seed):
    random = np.random.default_rng(seed)
    Q, R = (random.integers(0, 4, (n, 2)) for n in (n_queries, n_references))
    q_labels, r_labels = (random.integers(0, n_classes, n) for n in (n_queries, n_references))
    check_against_loop(Q, q_labels, R, r_labels)
    check_against_loop(Q, q_labels)


def test_a_ranking_has_no_hidden_cut_off():
    X, y = blobs(1400, 3, 4, apart=0.5)
    check_against_loop(X[:30], y[:30] > 0, X[30:], y[30:] > 0)
    scores = retrieval_scores(X, y, recall_at=[2, 5000])
    assert [name for name in scores if "recall" in name] == ["recall_at_2", "recall_at_5000"]
    assert scores["recall_at_5000"] == 1


def test_a_query_alone_in_its_class_is_left_out_and_counted():
    points = [[0], [1], [10], [11], [20]]
    scores = retrieval_scores(points, [0, 0, 1, 1, 2])
    assert (scores["map_at_r"], scores["n_queries"], scores["n_left_out"]) == (1, 4, 1)
    scores = retrieval_scores(points, [0, 1, 2, 3, 4])
    assert math.isnan(scores["map_at_r"])
    assert scores["n_left_out"] == 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0], [1], [np.nan]], [0, 0, 1]), "Q contains NaN in row 2"),
        (([[0]], [0], [[1], [np.inf]], [0, 0]), "R contains infinity in row 1"),
        (([[0], [1]], [0]), "2 rows but 1 labels"),
        (([[0]], [0], [[1, 2]], [0]), "Q has 1 columns and R has 2"),
        (([[0]], [0], [[1]]), "give both"),
        (([[0]], [0], [[1]], ["0"]), "mix text with numbers"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        retrieval_scores(*arguments)


@pytest.mark.slow
def test_deep_rankings_of_many_references_are_made_in_blocks():
    X, y = blobs(100_000, 4, 6)
    retrieval_scores(X[:10], y[:10])
    peak = peak_megabytes(lambda: retrieval_scores(X[:2000], y[:2000], X, y, n_jobs=2))
    assert peak < 150  # All the rankings at once would be 400 MB.
