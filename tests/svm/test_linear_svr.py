import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_diabetes
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import LinearSVR

LOSSES = ["epsilon_insensitive", "squared_epsilon_insensitive"]


def line(n=80, d=4, density=1.0):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, d)) * (random.random((n, d)) < density)
    y = X @ np.cos(np.arange(d)) + 2 + 0.5 * random.normal(size=n)
    return X if density == 1 else sparse.csr_array(X), y


DATA = {
    "dense": line,
    "wide and sparse": lambda: line(200, 1000, 0.01),
    "unscaled": lambda: load_diabetes(return_X_y=True, scaled=False),
}


@parametrize_with_checks([LinearSVR(loss=loss) for loss in LOSSES])
def test_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("epsilon", [0, 0.4])
@pytest.mark.parametrize("data", DATA)
def test_the_objective_is_cvxpys_and_the_gap_bounds_the_distance_to_it(loss, epsilon, data):
    X, y = DATA[data]()
    weights = np.linspace(0.5, 2, len(y))
    svr = LinearSVR(C=0.5, loss=loss, epsilon=epsilon, intercept_scaling=3).fit(X, y, weights)
    w, b = cp.Variable(X.shape[1]), cp.Variable(1)
    errors = cp.pos(cp.abs(X @ w + b - y) - epsilon)
    losses = errors if loss == LOSSES[0] else cp.square(errors)
    objective = (cp.sum_squares(w) + cp.sum_squares(b / 3)) / 2 + weights / 2 @ losses
    best = cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    w.value, b.value = svr.coef_, svr.intercept_
    assert 1 - best / objective.value - 1e-7 <= svr.duality_gap_ <= 1e-5


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_attributes_equal_scikit_learns(loss, fit_intercept):
    X, y = line()
    theirs = svm.LinearSVR(loss=loss, epsilon=0.1, fit_intercept=fit_intercept, random_state=0)
    theirs.set_params(tol=1e-10, max_iter=10**6).fit(X, y)
    ours = LinearSVR(**theirs.get_params()).fit(X, y)
    for name in ["coef_", "intercept_"]:
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-4, strict=True
        )
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3, strict=True)


def test_the_defaults_are_scikit_learns():
    assert LinearSVR().get_params() == svm.LinearSVR().get_params() | {"n_jobs": None}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_weight_of_three_is_three_copies_and_a_weight_of_zero_is_none(loss):
    (X, y), weights = line(), np.arange(80) % 4
    weighed = LinearSVR(loss=loss, tol=1e-10).fit(X, y, weights)
    repeated = LinearSVR(loss=loss, tol=1e-10).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_allclose(weighed.predict(X), repeated.predict(X), atol=1e-6)


def test_every_fitted_attribute_survives_pickling_and_copying():
    fitted = LinearSVR().fit(*line())
    for twin in [pickle.loads(pickle.dumps(fitted)), copy.deepcopy(fitted)]:
        np.testing.assert_equal(vars(twin), vars(fitted))


@pytest.mark.parametrize("loss", LOSSES)
def test_targets_that_all_lie_in_the_tube_give_no_weights(loss):
    svr = LinearSVR(loss=loss, epsilon=100).fit(*line())
    assert not svr.coef_.any()
    assert svr.duality_gap_ == 0


def test_a_solver_that_gives_up_says_so():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert LinearSVR(max_iter=2).fit(*line()).n_iter_ == 2


@pytest.mark.parametrize(
    ("settings", "scale", "message"),
    [
        ({"epsilon": -1}, 1, "epsilon must be a number of at least 0"),
        ({"loss": "hinge"}, 1, "loss cannot be 'hinge'"),
        ({"C": float("inf")}, 1, "use SVR"),
        ({}, 1e200, "y has values above"),
    ],
)
def test_bad_input_is_refused_by_name(settings, scale, message):
    X, y = line()
    with pytest.raises(ValueError, match=message):
        LinearSVR(**settings).fit(X, y * scale)
