import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.neighbors import KNeighborsClassifier, NeighborhoodComponentsAnalysis

from marginlearn import NCA
from marginlearn.mahalanobis._nca import minus_hits
from marginlearn.mahalanobis._soft_neighbors import soft_sum

from samples import blobs, peak_megabytes, signal_among_noise


def objective(embedded, y):
    D = cdist(embedded, embedded, "sqeuclidean")
    np.fill_diagonal(D, np.inf)
    return softmax(-D, axis=1)[y[:, None] == y].sum()


def expected_hits(embedded, y, workers, exact=False):
    loss, forces = soft_sum(embedded, minus_hits(y), workers, exact)
    return -loss, -forces


def test_the_gradient_equals_finite_differences(workers):
    Z, y = blobs(40, 3)[0], np.repeat([0, 1, 2], [25, 1, 14])
    hits, forces = expected_hits(Z, y, workers)
    expected = approx_fprime(Z.ravel(), lambda flat: objective(flat.reshape(Z.shape), y))
    assert hits == pytest.approx(objective(Z, y))
    np.testing.assert_allclose(forces.ravel(), expected, atol=1e-5)


def test_float32_tiles_agree_with_float64_ones(workers):
    Z, y = blobs(2500, 5)[0], np.arange(2500) // 900
    rough, exact = (expected_hits(Z, y, workers, exact) for exact in (False, True))
    assert [rough[0], exact[0]] == pytest.approx([objective(Z, y)] * 2, rel=1e-6)
    np.testing.assert_allclose(rough[1], exact[1], atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"n_components": 2}, {"form": "diagonal"}], ids=str)
def test_it_finds_the_signal_and_reports_its_objective(settings):
    (X, y), new = signal_among_noise(), signal_among_noise(seed=1)
    nca = NCA(**settings).fit(X, y)
    assert nca.objective_ == pytest.approx(objective(nca.transform(X), y))
    assert KNeighborsClassifier(3).fit(X, y).score(*new) < 0.6
    assert KNeighborsClassifier(3).fit(nca.transform(X), y).score(nca.transform(new[0]), y) > 0.95


def test_its_objective_is_about_as_high_as_scikit_learns():
    X, y = blobs(400, 6, 5, apart=0.8)
    theirs = objective(NeighborhoodComponentsAnalysis().fit_transform(X, y), y)
    assert NCA(tol=1e-5, max_iter=1000).fit(X, y).objective_ > 0.97 * theirs


def test_memory_stays_far_below_a_matrix_of_all_pairs():
    X, y = blobs(5000, 4)
    assert peak_megabytes(lambda: NCA(tol=0.1).fit(X, y)) < 20  # It would take 200 MB.
