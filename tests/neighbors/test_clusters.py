import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import NearestClusterClassifier

from samples import blobs


@parametrize_with_checks([NearestClusterClassifier()])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 14))
def test_shares_equal_a_plain_loop_over_the_nearest_centres(seed, n_clusters, n_centers):
    (X, y), queries = blobs(60, seed=seed), blobs(10, seed=seed + 1)[0]
    fitted = NearestClusterClassifier(n_clusters, n_centers=n_centers).fit(X, y)
    centres, owners = fitted.cluster_centers_, fitted.cluster_classes_
    assert np.bincount(owners).tolist() == [n_clusters] * 3
    own = np.where(y[:, None] == owners, cdist(X, centres, "sqeuclidean"), np.inf).min(axis=1)
    assert fitted.sigma_**2 == pytest.approx(own.sum() / 59)
    expected = np.zeros((10, 3))
    for row, D in enumerate(cdist(queries, centres, "sqeuclidean")):
        for centre in np.argsort(D)[:n_centers]:
            expected[row, owners[centre]] += np.exp(-D[centre] / 2 / fitted.sigma_**2)
    expected /= expected.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(fitted.predict_proba(queries), expected, atol=1e-12)


@pytest.mark.parametrize("scale", [1e-170, 1e170])
def test_the_scale_does_not_matter(scale):
    X, y = blobs()
    plain, scaled = (NearestClusterClassifier().fit(A, y).predict_proba(A) for A in (X, X * scale))
    np.testing.assert_allclose(scaled, plain, atol=1e-9)


@pytest.mark.parametrize("spread", [0, 1e-3])
def test_a_far_query_or_no_variance_goes_to_the_nearest_centre(spread):
    X, y = [[0], [spread], [0], [0], [10]], ["a", "a", "a", "a", "b"]
    shares = NearestClusterClassifier().fit(X, y).predict_proba([[-1e6], [4], [6], [1e6]])
    assert shares.tolist() == [[1, 0], [1, 0], [0, 1], [0, 1]]
