import pickle

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import NeighborsRegressor


@parametrize_with_checks([NeighborsRegressor()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_neighbours_and_means_equal_scikit_learns(metric):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(600, 10)), random.normal(size=500)
    ours, theirs = (
        kind(5, metric=metric).fit(X[:500], y) for kind in (NeighborsRegressor, KNeighborsRegressor)
    )
    np.testing.assert_allclose(ours.kneighbors(X[500:]), theirs.kneighbors(X[500:]))
    np.testing.assert_allclose(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X))


def test_strings_are_compared_and_later_changes_to_the_numbers_count_for_nothing():
    y = np.array([1.0, 3.0, 50.0])
    knn = NeighborsRegressor(2, metric="edit").fit(["cat", "cot", "horse"], y)
    y[:] = 0
    assert knn.predict(["cut"]).tolist() == [2]
