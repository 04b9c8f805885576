"""Each numerical part against a plain formula, finite differences or refitting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from marginlearn.compute._threads import Workers
from marginlearn.kernels import _diagonal, _machine
from marginlearn.kernels._cells import Cells
from marginlearn.kernels._cholesky import Cholesky
from marginlearn.kernels._features import Features
from marginlearn.kernels._full import gradient_outer_product
from marginlearn.kernels._matern import Matern
from marginlearn.kernels._ridge import solve_ridge
from marginlearn.kernels._trees import Forest

WORKERS, KERNEL = Workers(1), Matern(0.3, 0.9)


def matern(A, B, rough=KERNEL.rough, smooth=KERNEL.smooth):
    r = np.sqrt(cdist(A, B, "sqeuclidean") + 1e-4)
    return rough * np.exp(-r) + smooth * (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def differences(function, point, step=1e-6):
    moves = step * np.eye(len(point))
    return np.array([function(point + each) - function(point - each) for each in moves]) / (
        2 * step
    )


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([np.float32, np.float64]))
def test_a_tile_of_any_shape_follows_the_formula(n, m, dtype):
    A, B = normal(n, 3), normal(m, 3, seed=1)
    found = KERNEL.values(A.astype(dtype), B.astype(dtype))
    np.testing.assert_allclose(found, matern(A, B), atol=1e-5 if dtype == np.float32 else 1e-12)


@pytest.mark.parametrize(("n", "start"), [(1, 0), (256, 256), (700, 0), (700, 300)])
def test_the_tiled_factor_solves_and_inverts_as_numpy_does(n, start):
    A, Y = matern(normal(n, 3), normal(n, 3)) + 0.1 * np.eye(n), normal(n, 2)
    factor = Cholesky(np.where(np.tri(n), A, np.nan), WORKERS)
    np.testing.assert_allclose(factor.solve(Y), np.linalg.solve(A, Y), atol=1e-9)
    np.testing.assert_allclose(factor.inverse_diagonal(start), np.linalg.inv(A).diagonal()[start:])


def test_leave_one_out_equals_refitting_without_the_row():
    X, linear, Y, noise = (
        normal(30, 3),
        normal(30, 2, seed=1),
        normal(30, 2, seed=2),
        np.linspace(0.1, 1, 30),
    )
    K = matern(X, X) + linear @ linear.T
    found = solve_ridge(KERNEL, X, linear, Y, noise, 20, WORKERS).left_out
    for row in range(10, 30):
        rest = np.arange(30) != row
        alpha = np.linalg.solve((K + np.diag(noise))[rest][:, rest], Y[rest])
        np.testing.assert_allclose(found[row - 10], K[row, rest] @ alpha)


def test_a_singular_kernel_is_solved_with_a_little_noise():
    X, Y = np.ones((300, 2), np.float32), np.ones((300, 1), np.float32)
    np.testing.assert_allclose(
        solve_ridge(KERNEL, X, None, Y, np.zeros(300), 300, WORKERS).left_out, 1, 0.05
    )


def test_the_linear_trend_leaves_each_row_out():
    Z, Y = normal(40, 3), normal(40, 2, seed=1)
    expected = cross_val_predict(Ridge(10, fit_intercept=False), Z, Y, cv=LeaveOneOut())
    np.testing.assert_allclose(
        _machine._linear_ridge(Z, Y, np.ones(40), WORKERS)[1], expected, 1e-3
    )


def test_the_likelihoods_gradient_equals_finite_differences():
    Z, Y, weights = normal(25, 4), normal(25, 2, seed=1), np.linspace(0.5, 2, 25)
    objective = _diagonal.Likelihood(np.array([0, 0, 1, 2]), np.full(4, -0.5))

    def loss(parameters):
        own = objective.metric(parameters)
        A, B = Z * own.map, Z * own.linear
        K = matern(A, A, own.rough, own.smooth) + B @ B.T + np.diag(own.noise / weights)
        likelihood = np.linalg.slogdet(K)[1] + np.trace(Y.T @ np.linalg.solve(K, Y)) / 2
        precisions = np.append(np.tile([4] * 4 + [2] * 3 + [0], 2), [0] * 3)
        return (likelihood / 0.25 + precisions @ parameters**2) / 2

    point = 0.3 * normal(objective.n_parameters)
    found = objective.gradient(point, Z, Y, weights, 0.25)
    np.testing.assert_allclose(found, differences(loss, point), 1e-5, 1e-6)


def test_the_outer_product_is_of_the_functions_gradients():
    X, alpha = normal(20, 3), normal(20, 2, seed=1)
    jacobians = [differences(lambda x: matern([x], X)[0] @ alpha, row) for row in X]
    expected = sum(each @ each.T for each in jacobians)
    np.testing.assert_allclose(gradient_outer_product(KERNEL, X, alpha, WORKERS), expected, 1e-5)


def test_features_are_the_clipped_number_the_flag_the_bins_and_the_rank():
    X = np.array([[0, 5, 7], [1, 5, 7], [10, 9, 7], [1, 9, 7]], float)
    z = (X[:, 0] - 3) / X[:, 0].std()
    ranks = np.array([0.5, 2, 3.5, 2]) / 4 * 12**0.5
    expected = np.c_[z / np.sqrt(1 + z * z / 9), [0, 0, 1, 1], [0, 1, 1, 1], [0, 0, 1, 0], ranks]
    features = Features.fit(X, True)
    np.testing.assert_allclose(features.transform(X), expected - expected.mean(axis=0), atol=1e-12)
    assert features.columns.tolist() == [0, 1, 0, 0, 0]


def test_cells_are_even_and_an_expert_has_its_own_rows_and_their_neighbours():
    Z = normal(1000, 2)
    cells = Cells.fit(Z, np.ones(2), 130)
    homes = cells.find(places := cells.project(Z))
    assert np.ptp(np.bincount(homes, minlength=8)) <= 3
    rows = cells.nearest_rows(places, homes, 3, 200)
    gaps = cdist(Z, Z[homes == 3]).min(axis=1)
    assert np.isin(np.flatnonzero(homes == 3), rows).all()
    assert gaps[rows].max() < np.median(gaps)


def test_trees_learn_thresholds_as_well_as_scikit_learns_and_predict_their_own_scores():
    X, X_test = normal(1500, 4), normal(1000, 4, seed=1)
    y, truth = (2.0 * (each[:, 0] > 0.5) * (each[:, 1] < 0) + each[:, 2] for each in (X, X_test))
    forest, scores = Forest.fit(X, y[:, None], np.ones(1500), False, 0, WORKERS)
    peer = HistGradientBoostingRegressor().fit(X, y).predict(X_test)
    error = np.mean((forest.predict(X_test, WORKERS)[:, 0] - truth) ** 2)
    assert error < 1.3 * np.mean((peer - truth) ** 2)
    assert 0.5 * error < np.mean((scores[:, 0] - y) ** 2) < 3 * error
