"""What holds for every learner that takes pairs or triplets."""

import numpy as np
import pandas as pd
import pytest

from marginlearn import ITML, MMC, PairMetric, TripletMetric
from marginlearn.constraints import draw_pairs, draw_triplets

from samples import blobs

X, y = blobs()
X[1] = X[0]
PAIRS, SIMILAR = draw_pairs(y[2:], 100)
PAIRS += 2
each_pair_learner = pytest.mark.parametrize("kind", [MMC, ITML, PairMetric])


@each_pair_learner
def test_labels_stand_for_the_pairs_drawn_from_them(kind):
    pairs, similar = draw_pairs(y[2:], 200, random_state=5)
    np.testing.assert_array_equal(
        kind(n_pairs=200, random_state=5).fit(X[2:], y[2:]).components_,
        kind().fit_pairs(X[2:], pairs, similar).components_,
    )


@each_pair_learner
def test_every_spelling_of_similar_means_the_same(kind):
    expected = kind().fit_pairs(X, PAIRS, SIMILAR).components_
    frame = pd.DataFrame(X, columns=list("abcd"))
    for similar in [SIMILAR.tolist(), 2 * SIMILAR - 1, SIMILAR * 1.0, pd.Series(SIMILAR)]:
        learner = kind().fit_pairs(frame, pd.DataFrame(PAIRS), similar)
        np.testing.assert_array_equal(learner.components_, expected)
    assert learner.feature_names_in_.tolist() == list("abcd")


@each_pair_learner
def test_equal_rows_are_harmless_when_similar_and_warned_of_once_when_not(kind):
    pairs, expected = np.vstack([PAIRS, [[0, 1], [7, 7]]]), kind().fit_pairs(X, PAIRS, SIMILAR)
    found = kind().fit_pairs(X, pairs, [*SIMILAR, True, True])
    M = expected.get_mahalanobis_matrix()
    np.testing.assert_allclose(found.get_mahalanobis_matrix(), M, atol=0.02 * M.max())
    with pytest.warns(UserWarning, match="2 dissimilar pairs .* number 100") as caught:
        found.fit_pairs(X, pairs, [*SIMILAR, False, False])
    assert [each.filename for each in caught] == [__file__]
    np.testing.assert_array_equal(found.components_, expected.components_)


def test_a_triplet_that_no_metric_can_meet_is_left_out_or_if_hard_refused():
    triplets = np.vstack([draw_triplets(y[2:], 5) + 2, [0, 5, 1]])
    with pytest.warns(UserWarning, match="1 triplet .* number 5"):
        TripletMetric().fit_triplets(X, triplets)
    with pytest.raises(ValueError, match="number 5; drop these"):
        TripletMetric(slack_cost=np.inf).fit_triplets(X, triplets)


@pytest.mark.parametrize(
    ("pairs", "similar", "message"),
    [
        ([[0, 90]], [True], "Pair 0 names row 90; .* 0 to 89"),
        ([[2, 3], [-1, 2]], [True, False], "Pair 1 names row -1"),
        ([[0.5, 2]], [True], "whole row numbers"),
        (X[PAIRS], SIMILAR, "whole row numbers"),
        ([[0, 1, 2]], [True], "2 for each pair"),
        ([], [], "no pairs"),
        ([[2, 3]], [True, False], "each of 1 pair"),
        ([[2, 3], [3, 4]], [0.3, 1], "True or False"),
        ([[2, 3], [3, 4]], ["yes", "no"], "True or False"),
        ([[2, 3], [3, 4], [4, 5]], [-1, 0, 1], "True or False"),
    ],
)
def test_bad_pairs_are_named(pairs, similar, message):
    with pytest.raises(ValueError, match=message):
        ITML().fit_pairs(X, pairs, similar)
