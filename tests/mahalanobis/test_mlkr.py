import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.neighbors import KNeighborsRegressor

from marginlearn import MLKR, Model
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._mlkr import squared_errors
from marginlearn.mahalanobis._soft_neighbors import soft_sum


def wave(n_rows, seed=0):
    """Two of eight columns decide the number."""
    X = np.random.default_rng(seed).standard_normal((n_rows, 8))
    return X, np.sin(X[:, 0] + X[:, 1]) * 50 + 1000


def objective(embedded, y):
    D = cdist(embedded, embedded, "sqeuclidean")
    np.fill_diagonal(D, np.inf)
    return np.square(softmax(-D, axis=1) @ y - y).sum()


@given(st.integers(2, 12), st.integers(0, 999), st.sampled_from([0.1, 1, 10]))
def test_the_loss_equals_the_formula_and_its_gradient_finite_differences(n_rows, seed, spread):
    random = np.random.default_rng(seed)
    Z, y = random.normal(0, spread, (n_rows, 2)), random.standard_normal(n_rows)
    with start_workers(1) as workers:
        loss, forces = soft_sum(Z, squared_errors(y), workers)
    expected = approx_fprime(Z.ravel(), lambda flat: objective(flat.reshape(Z.shape), y))
    assert loss == pytest.approx(objective(Z, y))
    np.testing.assert_allclose(forces.ravel(), expected, rtol=1e-3, atol=1e-4)


def test_float32_tiles_agree_with_float64_ones(workers):
    X, y = wave(2500)
    weigh = squared_errors((y - 1000) / 50)
    rough, exact = (soft_sum(X, weigh, workers, exact) for exact in (False, True))
    assert rough[0] == pytest.approx(exact[0], rel=1e-5)
    assert 0 < np.linalg.norm(rough[1] - exact[1]) < 1e-4 * np.linalg.norm(exact[1])


@pytest.mark.parametrize("settings", [{}, {"n_components": 2}, {"form": "diagonal"}], ids=str)
def test_it_finds_the_columns_that_decide_the_number(settings):
    (X, y), (new, truth) = wave(400), wave(400, seed=1)
    mlkr = MLKR(**settings).fit(X, y)
    assert mlkr.objective_ == pytest.approx(objective(mlkr.transform(X), y))
    plain, learned = (
        KNeighborsRegressor().fit(embed(X), y).score(embed(new), truth)
        for embed in (np.asarray, mlkr.transform)
    )
    assert plain < 0.7 < 0.93 < learned


def test_the_units_and_origin_of_the_numbers_do_not_matter():
    X, y = wave(100)
    np.testing.assert_allclose(
        MLKR().fit(X, 1e-9 * y + 1e-3).components_, MLKR().fit(X, y).components_, atol=1e-4
    )


@pytest.mark.parametrize(("y", "message"), [([3] * 4, "y is 3 in every row"), ([*"abab"], "'a'")])
def test_what_is_no_varying_number_is_refused(y, message):
    with pytest.raises(ValueError, match=message):
        MLKR().fit(np.eye(4), y)


def test_a_model_gives_it_the_numbers_themselves_and_refuses_labels():
    X, y = wave(200)
    embedded = Model("mlkr").fit(X, target=y).embed(X)
    np.testing.assert_allclose(embedded, MLKR().fit_transform(X, y), atol=1e-9)
    with pytest.raises(ValueError, match="learns from numbers; pass their column to target="):
        Model("mlkr").fit(X, y > 1000)
