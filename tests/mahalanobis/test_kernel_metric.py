import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.decomposition import KernelPCA
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline

from marginlearn import (
    LFDA,
    LMNN,
    MMC,
    Covariance,
    KernelMetric,
    NeighborsClassifier,
    TripletMetric,
)
from marginlearn.constraints import draw_pairs, draw_triplets
from marginlearn.distances import edit

from samples import blobs, peak_megabytes, rings

X, y = blobs()
NEW = blobs(seed=1)[0][:20]


@pytest.mark.parametrize("kernel", ["rbf", "poly", "sigmoid", "linear"])
def test_it_is_the_learner_on_scikit_learns_kernel_pca(kernel):
    settings = {"kernel": kernel, "gamma": 0.02, "coef0": 0.5, "degree": 2}
    rank = 4 if kernel == "linear" else 8
    expected = make_pipeline(KernelPCA(rank, **settings), LFDA()).fit(X, y).transform(NEW)
    found = KernelMetric(LFDA(), rank=rank, **settings).fit(X, y).transform(NEW)
    np.testing.assert_allclose(pdist(found), pdist(expected), rtol=1e-6)


@pytest.mark.parametrize("n_landmarks", [30, 1000])
def test_sparse_precomputed_and_callable_input_give_the_same(n_landmarks):
    def distances(kernel, train, new):
        metric = KernelMetric(LFDA(), kernel, gamma=0.1, n_landmarks=n_landmarks, rank=10)
        return pdist(metric.fit(train, y).transform(new))

    def kernel(A, B):
        return rbf_kernel(A, B, gamma=0.1)

    expected = distances("rbf", X, NEW)
    np.testing.assert_allclose(distances("rbf", *map(sparse.csr_array, (X, NEW))), expected)
    np.testing.assert_allclose(distances(kernel, X, NEW), expected)
    np.testing.assert_allclose(distances("precomputed", kernel(X, X), kernel(NEW, X)), expected)


def test_landmarks_reproduce_their_own_kernel_distances():
    euclidean = Covariance(shrinkage=1)
    metric = KernelMetric(euclidean, gamma=0.3, n_landmarks=25, rank=None).fit(X)
    landmarks = X[metric.landmark_indices_]
    expected = np.sqrt(2 - 2 * np.exp(-0.3 * pdist(landmarks, "sqeuclidean")))
    ratios = pdist(metric.transform(landmarks)) / expected
    assert len(landmarks) == 25
    np.testing.assert_allclose(ratios, ratios[0])


@pytest.mark.parametrize("n_landmarks", [2000, 300])
@pytest.mark.slow
def test_it_separates_rings_among_noise_better_than_a_linear_map(n_landmarks):
    linear, bent = (
        make_pipeline(metric, NeighborsClassifier())
        .fit(*rings(n_noise=8))
        .score(*rings(n_noise=8, seed=1))
        for metric in [LMNN(), KernelMetric(LMNN(), n_landmarks=n_landmarks)]
    )
    assert bent > linear + 0.05


def test_it_offers_the_fit_methods_of_its_learner():
    by_pairs, by_triplets = KernelMetric(MMC(), rank=5), KernelMetric(TripletMetric(), rank=5)
    assert not hasattr(by_pairs, "fit_triplets")
    assert not hasattr(KernelMetric(LMNN()), "fit_pairs")
    for metric, found in [
        (by_pairs, by_pairs.fit_pairs(X, *draw_pairs(y, 10_000)).transform(NEW)),
        (by_triplets, by_triplets.fit_triplets(X, draw_triplets(y, 10_000)).transform(NEW)),
    ]:
        np.testing.assert_array_equal(found, metric.fit(X, y).transform(NEW))
        expected = np.linalg.norm(found[:10] - found[10:], axis=1)
        np.testing.assert_allclose(metric.pair_distance(NEW[:10], NEW[10:]), expected)


def test_a_callable_kernel_takes_any_items():
    words = ["cat", "cats", "cart", "coat", "house", "mouse", "horse", "houses"]
    metric = KernelMetric(LFDA(1), lambda A, B: np.exp(-edit(A, B) / 4), rank=2)
    line = metric.fit(words, [0] * 4 + [1] * 4).transform(["scat", "cat", "louse"]).ravel()
    assert abs(line[0] - line[1]) < abs(line[0] - line[2])


def test_memory_follows_the_landmarks_and_not_all_pairs():
    rows, labels = blobs(20_000, 4, 40)
    metric = KernelMetric(Covariance(), n_landmarks=500, rank=10)
    assert peak_megabytes(lambda: metric.fit(rows, labels)) < 30  # One kernel block takes 80 MB.


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        (KernelMetric("lmnn"), "such as LMNN"),
        (KernelMetric(LMNN(), "rfb"), "Did you mean 'rbf'"),
        (KernelMetric(LMNN(), gamma=0), "raise gamma"),
        (KernelMetric(LMNN(), "poly", gamma=1e200), "overflows"),
        (KernelMetric(LMNN(), "precomputed"), "square"),
        (KernelMetric(LMNN(), rank=0), "rank must be"),
    ],
    ids=str,
)
def test_bad_settings_are_named(metric, message):
    with pytest.raises(ValueError, match=message):
        metric.fit(X, y)
