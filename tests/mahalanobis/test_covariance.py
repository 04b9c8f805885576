import numpy as np
import pytest
from scipy.linalg import subspace_angles
from scipy.spatial.distance import pdist
from sklearn.covariance import ledoit_wolf, shrunk_covariance
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from marginlearn import Covariance

from samples import blobs, signal_among_noise

X, y = blobs(60, 5)
RESIDUALS = X - np.array([X[y == label].mean(axis=0) for label in range(3)])[y]


@pytest.mark.parametrize(
    ("settings", "covariance"),
    [
        ({}, np.cov(X.T)),
        ({"shrinkage": 0.3}, shrunk_covariance(np.cov(X.T), 0.3)),
        ({"shrinkage": "auto"}, ledoit_wolf(X)[0] * 60 / 59),
        ({"within_class": True}, RESIDUALS.T @ RESIDUALS / 57),
        ({"form": "diagonal"}, np.diag(X.var(axis=0, ddof=1))),
    ],
    ids=["plain", "shrunk", "Ledoit-Wolf", "within classes", "diagonal"],
)
def test_the_matrix_is_the_inverse_covariance(settings, covariance):
    matrix = Covariance(**settings).fit(X, y).get_mahalanobis_matrix()
    np.testing.assert_allclose(matrix @ covariance, np.eye(5), atol=1e-9)


def test_redundant_columns_and_wild_units_change_no_distance():
    wider = np.column_stack([X * np.logspace(-9, 9, 5), np.full(60, 0.1), X[:, 0] + X[:, 1]])
    embedded = Covariance().fit_transform(wider)
    np.testing.assert_allclose(pdist(embedded), pdist(X, "mahalanobis"), rtol=1e-7)


def test_fewer_components_are_the_leading_principal_axes():
    ours = Covariance(n_components=2).fit_transform(X)
    np.testing.assert_allclose(pdist(ours), pdist(PCA(2, whiten=True).fit_transform(X)))


def test_fewer_components_within_classes_are_the_discriminant_directions():
    ours = Covariance(n_components=2, within_class=True).fit(X, y).components_.T
    theirs = LinearDiscriminantAnalysis().fit(X, y).scalings_[:, :2]
    assert subspace_angles(ours, theirs).max() < 1e-6


def test_a_diagonal_map_of_fewer_rows_keeps_the_widest_or_the_most_discriminative_feature():
    X, y = signal_among_noise(n_noise=1)
    for within_class, kept in [(False, 1), (True, 0)]:
        learner = Covariance(form="diagonal", n_components=1, within_class=within_class)
        assert np.flatnonzero(learner.fit(X, y).components_).tolist() == [kept]


def test_the_objective_is_the_variance_left_in_the_outputs():
    learner = Covariance(shrinkage=0.5).fit(X)
    assert learner.objective_ == pytest.approx(learner.transform(X).var(axis=0, ddof=1).sum())
