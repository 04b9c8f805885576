import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import Verifier

from samples import blobs

labelled_pairs = st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=2, max_size=20)


def calibrated(cases, **settings):
    """Calibrate a verifier on the pairs, and also return every possible answer.

    Row k lies at k, so a pair of it and row 0 is k apart.
    """
    distances, similar = map(np.array, zip(*cases, strict=True))
    assume(0 < similar.sum() < len(similar))
    X, pairs = np.arange(7.0)[:, None], np.column_stack([0 * distances, distances])
    answers = Verifier(**settings).fit_pairs(X, pairs, similar).verify(*X[pairs.T])
    return similar, answers, [distances <= limit for limit in range(-1, 7)]


@parametrize_with_checks([Verifier(n_pairs=200)])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("criterion", "score"), [("accuracy", accuracy_score), ("f1", f1_score)])
@given(labelled_pairs)
def test_no_threshold_scores_better(criterion, score, cases):
    similar, answers, rivals = calibrated(cases, criterion=criterion)
    assert score(similar, answers) == pytest.approx(max(score(similar, each) for each in rivals))


@pytest.mark.filterwarnings("ignore:.*cannot show a false-accept rate")
@given(labelled_pairs, st.sampled_from([0, 0.1, 0.25, 0.5, 1]))
def test_it_accepts_all_it_may_within_the_false_accept_rate(cases, rate):
    similar, answers, rivals = calibrated(cases, false_accept=rate)
    assert answers.sum() == max(each.sum() for each in rivals if each[~similar].mean() <= rate)


def test_the_rate_holds_on_new_rows():
    X, y = blobs(6000, n_classes=7)
    verifier = Verifier(false_accept=0.05).fit(X[:2000], y[:2000])
    assert (y[2000:4000] != y[4000:]).all()
    assert verifier.verify(X[2000:4000], X[4000:]).mean() == pytest.approx(0.05, abs=0.02)


def test_too_few_pairs_for_the_rate_are_reported():
    with pytest.warns(UserWarning, match="give at least 1,000"):
        Verifier(false_accept=0.001).fit(*blobs(12))


def test_pairs_of_one_kind_are_refused():
    with pytest.raises(ValueError, match="All pairs are similar"):
        Verifier().fit_pairs(np.eye(3), [[0, 1], [1, 2]], [True, True])
