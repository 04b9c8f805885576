import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist
from sklearn.neighbors import KNeighborsClassifier

from marginlearn import LFDA

from samples import blobs


def scatters(X, y):
    n, distances = len(X), cdist(X, X)
    sigma = [np.sort(distances[i, y == y[i]])[:8][-1] for i in range(n)]
    within, between = np.zeros((2, X.shape[1], X.shape[1]))
    for i, j in np.argwhere(distances > 0):
        half = np.outer(X[i] - X[j], X[i] - X[j]) / 2
        if y[i] == y[j]:
            affinity, m = np.exp(-(distances[i, j] ** 2) / sigma[i] / sigma[j]), sum(y == y[i])
            within += affinity / m * half
            between += affinity * (1 / n - 1 / m) * half
        else:
            between += half / n
    return within, between


@pytest.mark.parametrize("shrinkage", [0, 0.3])
@pytest.mark.parametrize(("n_features", "n_components"), [(4, 4), (6, 2)])
def test_it_solves_the_eigenproblem_of_the_plain_sums(shrinkage, n_features, n_components):
    X, y = blobs(70, n_features)
    y[:4], y[4] = 3, 4  # One class is smaller than n_neighbors, and one has a single row.
    within, between = scatters(X, y)
    within = (1 - shrinkage) * within + shrinkage * np.diag(within).mean() * np.eye(n_features)
    values, vectors = (each[..., -n_components:] for each in eigh(between, within / len(X)))
    lfda = LFDA(n_components, shrinkage=shrinkage).fit(X, y)
    expected = vectors * values / len(X) @ vectors.T
    np.testing.assert_allclose(lfda.get_mahalanobis_matrix(), expected, atol=1e-8)
    assert lfda.objective_ == pytest.approx(values.sum() / len(X))


def test_it_keeps_the_direction_in_which_a_class_of_two_clusters_surrounds_another():
    random, sides = np.random.default_rng(0), np.arange(600) % 3 - 1
    X, y = random.standard_normal((600, 4)) + np.outer(8 * sides, [0, 1, 0, 0]), sides == 0
    line = LFDA(1).fit(X[:300], y[:300]).transform(X)
    assert KNeighborsClassifier().fit(line[:300], y[:300]).score(line[300:], y[300:]) > 0.98
