import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import Covariance, NeighborsClassifier

import reference
from samples import blobs, peak_megabytes


@parametrize_with_checks([NeighborsClassifier()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


def test_neighbours_and_shares_equal_scikit_learns():
    X, y = blobs(3000, 10)
    ours, theirs = (
        kind(5).fit(X[:2500], y[:2500]) for kind in (NeighborsClassifier, KNeighborsClassifier)
    )
    np.testing.assert_allclose(ours.kneighbors(X[2500:]), theirs.kneighbors(X[2500:]))
    np.testing.assert_allclose(ours.kneighbors(), theirs.kneighbors())
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-8)


@given(st.integers(1, 60), st.integers(1, 9), st.integers(0, 99))
def test_a_tied_vote_goes_to_the_nearest_and_probabilities_agree(n, k, seed):
    random = np.random.default_rng(seed)
    X, y = random.integers(0, 4, (n, 2)), random.choice(["a", "b", "c", "d"], n)
    queries = random.integers(0, 4, (20, 2))
    knn = NeighborsClassifier(k).fit(X, y)
    expected = [reference.vote(X, y, query, k) for query in queries]
    assert knn.predict(queries).tolist() == expected
    assert knn.classes_[knn.predict_proba(queries).argmax(axis=1)].tolist() == expected


def test_float32_rows_find_themselves_at_zero_in_any_batch():
    X, y = blobs(1500, 20)
    X = (X + 1e4).astype(np.float32)
    knn = NeighborsClassifier().fit(X, y)
    distances, rows = knn.kneighbors(X)
    assert (distances[:, 0] == 0).all()
    assert (distances[:, 1:] > 0).all()
    for row in range(0, 1500, 50):
        np.testing.assert_array_equal(knn.kneighbors(X[[row]]), [distances[[row]], rows[[row]]])


def test_asking_for_more_neighbours_than_exist_gives_those_that_do():
    knn = NeighborsClassifier(5).fit([[0], [3]], ["a", "b"])
    np.testing.assert_array_equal(knn.kneighbors([[2]]), [[[1, 2]], [[1, 0]]])
    assert knn.predict([[2]]).tolist() == ["b"]
    with pytest.raises(ValueError, match="0 sample"):
        knn.fit(np.empty((0, 1)), [])


def test_among_equally_far_points_a_short_list_starts_the_long_one():
    knn = NeighborsClassifier().fit([[1, 0], [0, 1], [-1, 0], [0, -1]], [0, 1, 0, 1])
    assert knn.kneighbors([[0, 0]], 2, return_distance=False).tolist() == [[0, 1]]
    assert knn.kneighbors([[0, 0]], 3, return_distance=False).tolist() == [[0, 1, 2]]


def test_mahalanobis_neighbours_are_equal_on_one_and_four_threads():
    X, y = blobs(3000, 6)
    one, four = (
        make_pipeline(Covariance(), NeighborsClassifier(n_jobs=n)).fit(X, y) for n in (1, 4)
    )
    np.testing.assert_array_equal(one.predict_proba(X + 0.5), four.predict_proba(X + 0.5))


def test_changing_the_training_array_later_changes_no_answer():
    X, y = blobs()
    knn, queries = NeighborsClassifier().fit(X, y), X.copy()
    expected = knn.kneighbors(queries)
    X[:] = 0
    np.testing.assert_array_equal(knn.kneighbors(queries), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(knn)).kneighbors(queries), expected)


def test_predicting_among_many_classes_needs_no_table_of_rows_by_classes():
    X, y = blobs(20_000, 3, 5000)
    knn = NeighborsClassifier(n_jobs=2).fit(X, y)
    knn.predict(X[:1])
    assert peak_megabytes(lambda: knn.predict(X)) < 50  # The table would be 800 MB.
