import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.stats import norm
from sklearn.metrics import roc_auc_score, roc_curve

from marginlearn.evaluation import nmi, triplet_accuracy, verification_scores


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=2, max_size=30))
def test_scores_equal_scikit_learns_also_with_ties(cases):
    distances, similar = map(np.array, zip(*cases, strict=True))
    assume(0 < similar.sum() < len(similar))
    scores = verification_scores(distances, similar, false_accept=[0, 0.25])
    false, true, _ = roc_curve(similar, -distances, drop_intermediate=False)
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(similar, -distances))
    assert scores["true_accept_at_0"] == true[false == 0].max()
    assert scores["true_accept_at_0.25"] == true[false <= 0.25].max()
    assert np.minimum(false, 1 - true).max() - 1e-12 <= scores["eer"]
    assert scores["eer"] <= np.maximum(false, 1 - true).min() + 1e-12


def test_the_equal_error_rate_of_two_normal_distributions():
    similar = np.arange(100_000) % 5 == 0
    distances = np.random.default_rng(0).normal(np.where(similar, 10, 12))
    assert verification_scores(distances, similar)["eer"] == pytest.approx(norm.cdf(-1), abs=0.005)


@pytest.mark.parametrize(
    ("distances", "similar", "message"),
    [
        ([1, np.nan], [1, 0], "distances contains NaN in row 1"),
        ([1, 2], [0, 0], "All pairs are dissimilar"),
    ],
)
def test_mistakes_are_named(distances, similar, message):
    with pytest.raises(ValueError, match=message):
        verification_scores(distances, similar)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_triplet_accuracy_counts_a_tie_as_half(scale):
    X = scale * np.array([[0, 0], [3, 4], [5, 0], [0, 6]])
    assert triplet_accuracy(X, [[0, 1, 3], [0, 2, 3], [0, 3, 1], [0, 1, 1]]) == 2.5 / 4


def test_nmi_of_a_class_that_is_split_in_two():
    assert nmi(list("aaaabbbb"), [0, 0, 1, 1, 2, 2, 2, 2]) == pytest.approx(1 / 1.25)
