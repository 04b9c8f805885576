import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import svm
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import LinearSVC

import reference
from samples import blobs, peak_megabytes

FORMULATIONS = [{"loss": "hinge"}, {"loss": "squared_hinge"}, {"penalty": "l1"}]
JOINT = {"multi_class": "crammer_singer"}
EXACT = {"tol": 1e-8, "max_iter": 10**6, "random_state": 0}


def words(n=200, d=1500, scale=1):
    X = sparse.random_array((n, d), density=12 / d, format="csr", rng=0)
    return X * scale, (X @ np.cos(np.arange(d)) > 0).astype(int)


DATA = {
    "dense": lambda: blobs(100, 5, 2, apart=0.7),
    "sparse": lambda: words(300, 40),
    "wide": words,
    "few long rows": lambda: blobs(20, 250, 2, apart=0.1),
    "few long rows, twice": lambda: [each.repeat(2, axis=0) for each in blobs(10, 250, 2)],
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
    settings = settings | EXACT | {"class_weight": {1: 3}}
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
@pytest.mark.parametrize("data", ["dense", "wide", "few long rows"])
def test_a_warm_start_saves_steps_and_reaches_the_same_answer(settings, data):
    X, y = DATA[data]()
    cold = LinearSVC(**settings).fit(X, y)
    warm = LinearSVC(C=0.5, warm_start=True, **settings).fit(X, y).set_params(C=1).fit(X, y)
    np.testing.assert_allclose(warm.decision_function(X), cold.decision_function(X), atol=0.02)
    assert warm.fit(X, y).n_iter_ < cold.n_iter_


@pytest.mark.parametrize("settings", [*FORMULATIONS, JOINT], ids=str)
@pytest.mark.parametrize("max_iter", [0, 1, 2])
def test_a_solver_that_gives_up_says_so(settings, max_iter):
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        svc = LinearSVC(max_iter=max_iter, **settings).fit(*load_iris(return_X_y=True))
    assert svc.n_iter_ == max_iter


@pytest.mark.parametrize("settings", [*FORMULATIONS, JOINT], ids=str)
@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 3: 0.2}], ids=str)
def test_class_weights_act_as_in_liblinear(settings, class_weight):
    random = np.random.default_rng(0)
    y = random.choice(4, 150, p=[0.6, 0.25, 0.1, 0.05])
    X, weights = random.normal(size=(150, 4)) + np.eye(4)[y], random.uniform(0.5, 2, 150)
    ours, theirs = (
        kind(class_weight=class_weight, **settings, **EXACT).fit(X, y, weights)
        for kind in (LinearSVC, svm.LinearSVC)
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)


def test_a_class_weight_of_zero_leaves_the_class_among_the_rest():
    X, y = blobs(90, 4, 3, apart=1)
    ours, theirs = (
        kind(class_weight={1: 0}, **EXACT).fit(X, y) for kind in (LinearSVC, svm.LinearSVC)
    )
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_crammer_and_singers_objective_is_cvxpys(n_classes, is_sparse):
    X, y = blobs(80, 5, n_classes, apart=1)
    X = sparse.csr_array(X * (X > 1)) if is_sparse else X
    weights, is_own = np.linspace(0.5, 2, 80), np.eye(n_classes)[y]
    svc = LinearSVC(C=0.5, fit_intercept=False, **JOINT).fit(X, y, weights)
    W = cp.Variable((5, n_classes))
    losses = cp.max(X @ W + 1 - is_own, axis=1) - cp.sum(cp.multiply(X @ W, is_own), axis=1)
    objective = cp.sum_squares(W) / 2 + weights / 2 @ losses
    best = cp.Problem(cp.Minimize(objective)).solve(solver=cp.CLARABEL)
    W.value = svc.coef_.T if n_classes > 2 else svc.coef_.T * [-0.5, 0.5]
    assert 1 - best / objective.value - 1e-7 <= np.max(svc.duality_gap_) < 1e-5


def test_crammer_and_singers_margins_compare_each_class_with_its_rivals():
    X, y = blobs(60, 4, 3, apart=6)
    svc = LinearSVC(C=100, tol=1e-8, **JOINT).fit(X, y)
    margins, scores = svc.functional_margin(X, y), svc.decision_function(X)
    leads = [row[own] - np.delete(row, own).max() for row, own in zip(scores, y, strict=True)]
    np.testing.assert_allclose(margins[np.arange(60), y], leads)
    assert margins.min() == pytest.approx(1, abs=1e-5)
    widest = [max(np.linalg.norm(w - rival) for rival in svc.coef_) for w in svc.coef_]
    np.testing.assert_allclose(svc.margin_, np.reciprocal(widest))


def test_crammer_and_singers_problem_takes_a_warm_start():
    X, y = blobs(apart=1)
    cold = LinearSVC(**JOINT).fit(X, y)
    warm = LinearSVC(C=3, warm_start=True, **JOINT).fit(X, y).set_params(C=1).fit(X, y)
    np.testing.assert_allclose(warm.coef_, cold.coef_, atol=0.02)
    assert warm.fit(X, y).n_iter_ < cold.n_iter_


def joint_excuses(_):
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ["dense", "sparse"]]
    return dict.fromkeys(names, "holds to tol; the test against CVXPY has weights")


@parametrize_with_checks([LinearSVC(**JOINT)], expected_failed_checks=joint_excuses)
def test_crammer_singer_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("n_classes", [3, 4, 5, 12, 13])
def test_many_long_rows_get_the_scores_of_a_plain_product(n_classes, dtype):
    X = np.random.default_rng(0).standard_normal((301, 67)).astype(dtype)
    svc = LinearSVC().fit(X[:60], np.arange(60) % n_classes)
    expected = X.astype(float) @ svc.coef_.T + svc.intercept_
    np.testing.assert_allclose(svc.decision_function(X), expected, atol=1e-12)
    np.testing.assert_array_equal(svc.predict(X), expected.argmax(axis=1))
    X[300, 66] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        svc.predict(X)


def test_scikit_learns_settings_are_accepted():
    assert LinearSVC(**svm.LinearSVC().get_params()).fit(*blobs()).n_iter_ > 0


@pytest.mark.parametrize("settings", [*FORMULATIONS, JOINT], ids=str)
def test_the_number_of_threads_changes_nothing(settings):
    X, y = blobs(1500, 100, 3, apart=0.5)
    one, three = (LinearSVC(C=0.01, n_jobs=n_jobs, **settings).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.coef_, three.coef_)
    np.testing.assert_array_equal(one.decision_function(X), three.decision_function(X))


def split_in_two(X):
    """Store each entry as two halves, with each row's columns in reverse."""
    X = sparse.csr_array(X[:, ::-1])
    parts = np.repeat(X.data / 2, 2), np.repeat(X.shape[1] - 1 - X.indices, 2), 2 * X.indptr
    return sparse.csr_array(parts, shape=X.shape)


LAYOUTS = [
    *(np.asfortranarray, np.float32, pd.DataFrame, np.ndarray.tolist),
    *(sparse.csr_matrix, sparse.coo_array, split_in_two),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_layout_of_the_rows_gives_the_same_answers(layout, n_classes):
    X = np.round(words(60, 100, scale=8)[0].toarray())
    y = np.arange(60) % n_classes
    theirs, ours = svm.LinearSVC(**EXACT).fit(X, y), LinearSVC(**EXACT).fit(layout(X), y)
    np.testing.assert_allclose(ours.decision_function(layout(X)), theirs.decision_function(X), 1e-4)
    np.testing.assert_array_equal(ours.predict(layout(X)), theirs.predict(X))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_answers_come_from_the_weights_as_they_now_stand(layout, n_classes):
    X, y = blobs(60, 4, n_classes)
    svc, queries = LinearSVC().fit(X, y), np.random.default_rng(0).normal(size=(40_000, 4))

    def check(coef):
        expected = queries @ coef.T + svc.intercept_
        np.testing.assert_allclose(svc.decision_function(layout(queries)), expected.squeeze())
        best = expected.argmax(axis=1) if n_classes > 2 else expected[:, 0] > 0
        np.testing.assert_array_equal(svc.predict(layout(queries)), best)

    svc.coef_[0, 1] += 3
    check(svc.coef_)
    svc.coef_, svc.intercept_ = (coef := np.ascontiguousarray(-svc.coef_)), 0.5
    check(coef)
    svc.sparsify()
    check(coef)
    svc.densify()
    check(coef)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_a_value_that_is_not_finite_is_refused_even_where_it_has_no_weight(layout, value, message):
    X, y = blobs(60, 4, 2)
    svc = LinearSVC().fit(X, y)
    svc.coef_[:, 2], X[7, 2] = 0, value
    with pytest.raises(ValueError, match=message):
        svc.predict(layout(X))
    with pytest.raises(ValueError, match=message):
        svc.sparsify().predict(layout(X))
    for weights in [None, np.arange(60) != 7]:
        with pytest.raises(ValueError, match=message):
            LinearSVC().fit(layout(X), y, weights)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"multi_class": "ovo"}, "multi_class cannot be 'ovo'"),
        ({"C": float("inf")}, "use SVC"),
        ({"penalty": "l1", "loss": "hinge"}, "squared_hinge"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(settings, message):
    with pytest.raises(ValueError, match=message):
        LinearSVC(**settings).fit(*blobs())
