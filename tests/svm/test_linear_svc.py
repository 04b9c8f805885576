import numpy as np
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

from marginlearn import LinearSVC

import reference
from samples import blobs, peak_megabytes

FORMULATIONS = [{"loss": "hinge"}, {"loss": "squared_hinge"}, {"penalty": "l1"}]


def words(n=200, d=1500, scale=1):
    X = sparse.random_array((n, d), density=12 / d, format="csr", rng=0)
    return X * scale, (X @ np.cos(np.arange(d)) > 0).astype(int)


DATA = {
    "dense": lambda: blobs(100, 5, 2, apart=0.7),
    "sparse": lambda: words(300, 40),
    "wide": words,
    "wide counts": lambda: words(900, 1100, scale=8),
    "unscaled": lambda: load_breast_cancer(return_X_y=True),
}


@pytest.mark.parametrize("settings", FORMULATIONS, ids=str)
@pytest.mark.parametrize("data", DATA)
def test_the_objective_is_cvxpys_and_the_gap_bounds_the_distance_to_it(settings, data):
    X, y = DATA[data]()
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    svc = LinearSVC(C=0.5, intercept_scaling=3, **settings).fit(X, y, weights)
    features = sparse.hstack([sparse.csr_array(X), np.full((len(y), 1), 3)], format="csr")
    squared, l1 = svc.loss != "hinge", svc.penalty == "l1"
    best = reference.svm_primal(
        features, 2 * y - 1, weights / 2, squared=squared, free_intercept=False, l1=l1
    )[0]
    w, hinges = (
        np.append(svc.coef_, svc.intercept_ / 3),
        np.maximum(1 - svc.functional_margin(X, y), 0),
    )
    ours = (np.abs(w).sum() if l1 else w @ w / 2) + weights / 2 @ hinges ** (1 + squared)
    assert ours == pytest.approx(best, rel=1e-3)
    assert 1 - best / ours - 1e-7 <= svc.duality_gap_ < 1e-3


@pytest.mark.parametrize("settings", [*FORMULATIONS, {"fit_intercept": False}], ids=str)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_attributes_equal_scikit_learns(settings, n_classes):
    X, y = blobs(100, 4, n_classes, apart=1.5)
    settings = settings | {"tol": 1e-8, "max_iter": 10**6, "random_state": 0}
    if n_classes == 2:
        settings["class_weight"] = {1: 3}
    ours, theirs = (kind(**settings).fit(X, y) for kind in (LinearSVC, svm.LinearSVC))
    for name in ["coef_", "intercept_", "classes_"]:
        np.testing.assert_allclose(
            getattr(ours, name), getattr(theirs, name), atol=1e-4, strict=True
        )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)
    np.testing.assert_allclose(
        ours.margin_, 1 / np.linalg.norm(theirs.coef_, axis=1).squeeze(), rtol=1e-3
    )


def test_the_l1_penalty_sets_weights_to_exactly_zero():
    svc = LinearSVC(penalty="l1", C=0.3).fit(*words())
    assert 0 < np.count_nonzero(svc.coef_) < 150


@pytest.mark.parametrize("settings", FORMULATIONS[:2], ids=str)
def test_sparse_input_is_neither_made_dense_nor_changed(settings):
    X, y = words(5000, 500_000)
    before, svc = X.copy(), LinearSVC(**settings).fit(*words())
    assert peak_megabytes(lambda: svc.fit(X, y).predict(X)) < 100  # Dense, X is 20,000 MB.
    assert svc.score(X, y) > 0.99
    assert (before != X).nnz == 0


@pytest.mark.parametrize("settings", FORMULATIONS, ids=str)
@pytest.mark.parametrize("data", ["dense", "wide"])
def test_a_warm_start_saves_steps_and_reaches_the_same_answer(settings, data):
    X, y = DATA[data]()
    cold = LinearSVC(**settings).fit(X, y)
    warm = LinearSVC(C=0.5, warm_start=True, **settings).fit(X, y).set_params(C=1).fit(X, y)
    np.testing.assert_allclose(warm.decision_function(X), cold.decision_function(X), atol=0.02)
    assert warm.fit(X, y).n_iter_ < cold.n_iter_


def test_a_solver_that_gives_up_says_so():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert LinearSVC(loss="hinge", max_iter=1).fit(*blobs()).n_iter_ == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"multi_class": "crammer_singer"}, "Crammer-Singer"),
        ({"C": float("inf")}, "use SVC"),
        ({"penalty": "l1", "loss": "hinge"}, "squared_hinge"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(**settings).fit(*blobs())
