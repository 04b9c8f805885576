import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.model_selection import cross_val_score

from marginlearn import SVC, NuSVC

import reference
from samples import blobs, peak_megabytes

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "poly", "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.002},
]


def dense(array):
    return array.toarray() if sparse.issparse(array) else array


@pytest.mark.parametrize("settings", KERNELS, ids=str)
@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_attributes_have_scikit_learns_layouts_signs_and_values(settings, n_classes, form):
    X, y = blobs(120, 4, n_classes, apart=1)
    X, y = form(X + 1), np.array(list("dbca"))[y]
    settings = settings | {"tol": 1e-8, "class_weight": {"b": 2}, "decision_function_shape": "ovo"}
    weights = np.random.default_rng(0).uniform(0.5, 2, 120)
    ours, theirs = (kind(**settings).fit(X, y, weights) for kind in (SVC, svm.SVC))
    for name in [
        "classes_",
        "support_",
        "n_support_",
        "class_weight_",
        "shape_fit_",
        "fit_status_",
    ]:
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    linear = ["coef_"] if settings["kernel"] == "linear" else []
    for name in ["support_vectors_", "dual_coef_", "intercept_", *linear]:
        mine, expected = getattr(ours, name), getattr(theirs, name)
        assert sparse.issparse(mine) == sparse.issparse(expected)
        np.testing.assert_allclose(dense(mine), dense(expected), atol=2e-3)
    assert hasattr(ours, "coef_") == bool(linear)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for shape in ["ovo", "ovr"]:
        found, expected = (
            each.set_params(decision_function_shape=shape).decision_function(X)
            for each in (ours, theirs)
        )
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("C", [0.01, 1, 100])
@pytest.mark.parametrize("gamma", [0.003, 0.3, 30])
@pytest.mark.parametrize("cache_size", [3, 200])
@pytest.mark.slow
def test_large_imbalanced_problems_reach_scikit_learns_objective(C, gamma, cache_size):
    X, y = blobs(2400, 4, 30, apart=1)
    ours, theirs = (
        kind(C=C, gamma=gamma, cache_size=size).fit(X, y == 0)
        for kind, size in [(SVC, cache_size), (svm.SVC, 200)]
    )
    K = rbf_kernel(X, gamma=gamma)
    assert reference.svm_dual(ours, K) == pytest.approx(reference.svm_dual(theirs, K), rel=1e-3)
    assert np.mean(ours.predict(X + 0.1) == theirs.predict(X + 0.1)) >= 0.998


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_one_hot_rows_past_the_cache_give_scikit_learns_answers(kernel):
    random = np.random.default_rng(0)
    X = np.hstack([np.eye(8)[random.integers(8, size=2200)] for _ in range(6)])
    y = X @ random.standard_normal(48) + random.standard_normal(2200) > 0
    X = np.column_stack([X, random.normal(100 * (kernel == "rbf"), size=2200)])
    settings = {"kernel": kernel, "gamma": 0.1, "cache_size": 8}
    ours, theirs = (kind(**settings).fit(X, y) for kind in (SVC, svm.SVC))
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=0.01)
    assert (ours.predict(X) == (ours.decision_function(X) > 0)).all()
    one = SVC(n_jobs=1, **settings).fit(X, y)
    np.testing.assert_array_equal(one.dual_coef_, ours.dual_coef_)


def check_optimality(svc, K, signs, costs):
    beta = np.zeros(len(K))
    beta[svc.support_] = dense(svc.dual_coef_)[0]
    alpha, margins, slack = beta * signs, signs * (K @ beta + svc.intercept_), 1.5 * svc.tol
    assert abs(beta.sum()) <= 1e-9 * alpha.sum()
    assert ((alpha >= 0) & (alpha <= costs)).all()
    assert (margins[alpha < costs] >= 1 - slack).all()
    assert (margins[alpha > 0] <= 1 + slack).all()
    primal = beta @ K @ beta / 2 + costs @ np.maximum(1 - margins, 0)
    assert svc.duality_gap_ == pytest.approx(
        1 - (alpha.sum() - beta @ K @ beta / 2) / primal, abs=1e-4
    )


@given(
    n=st.sampled_from([2, 5, 40, 350, 900]),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    C=st.sampled_from([0.01, 1, 1000]),
    has_ties=st.booleans(),
    cache_size=st.sampled_from([0.5, 200]),
    seed=st.integers(0, 99),
)
def test_the_optimality_conditions_hold(n, kernel, C, has_ties, cache_size, seed):
    X, y = blobs(n, 3, 2, apart=1, seed=seed)
    X, weights = X.round() if has_ties else X, np.random.default_rng(seed).uniform(0.1, 3, n)
    svc = SVC(kernel=kernel, C=C, gamma=0.2, coef0=1, cache_size=cache_size).fit(X, y, weights)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.2, coef0=1)
    check_optimality(svc, K, 2 * y - 1, C * weights)


@pytest.mark.parametrize(
    ("kernel", "gamma", "scale"), [("rbf", 3, 100), ("linear", 1, 100), ("rbf", 1e-60, 1e30)]
)
def test_data_that_float32_would_blur_is_still_solved(kernel, gamma, scale):
    X, y = blobs(2200, 2, 2, apart=1)
    svc = SVC(kernel=kernel, gamma=gamma).fit(X * scale, y)
    K = pairwise_kernels(X * scale, metric=kernel, filter_params=True, gamma=gamma)
    check_optimality(svc, K, 2 * y - 1, np.ones(2200))


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_very_sparse_rows_stay_sparse_and_give_scikit_learns_answers(kernel):
    X = sparse.random_array((2500, 200_000), density=5e-5, format="csr", rng=0)
    y = (X @ np.cos(np.arange(200_000)) > 0).astype(int)
    ours = SVC(kernel=kernel, gamma=0.1)
    ours.fit(X[:100], y[:100])
    assert peak_megabytes(lambda: ours.fit(X, y).predict(X)) < 200  # Dense, X is 4,000 MB.
    theirs = svm.SVC(kernel=kernel, gamma=0.1).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_data_far_from_the_origin_gives_the_same_answers(kernel):
    X, y = blobs()
    near, far = (SVC(kernel=kernel, tol=1e-6, gamma=0.2).fit(X + shift, y) for shift in (0, 1e8))
    np.testing.assert_allclose(far.decision_function(X + 1e8), near.decision_function(X), atol=1e-4)


def test_precomputed_and_callable_kernels_equal_the_named_one():
    X, y = blobs(1200, apart=1)
    named = SVC(gamma=0.25, tol=1e-6).fit(X, y)
    stored = SVC(kernel="precomputed", tol=1e-6).fit(rbf_kernel(X), y)
    called = SVC(kernel=rbf_kernel, tol=1e-6).fit(X, y)
    expected = named.decision_function(X[:50] + 0.3)
    np.testing.assert_allclose(
        stored.decision_function(rbf_kernel(X[:50] + 0.3, X)), expected, atol=1e-4
    )
    np.testing.assert_allclose(called.decision_function(X[:50] + 0.3), expected, atol=1e-4)
    np.testing.assert_allclose([stored.margin_, called.margin_], [named.margin_] * 2, rtol=1e-4)
    assert (
        cross_val_score(stored, rbf_kernel(X), y).tolist() == cross_val_score(named, X, y).tolist()
    )


def test_a_callable_kernel_compares_any_objects():
    def shared_letters(left, right):
        return [[len(set(a) & set(b)) for b in right] for a in left]

    svc = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert svc.predict(["ab", "zy"]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="must return finite values of shape"):
        SVC(kernel=lambda left, right: [[1.0]]).fit([[0], [1]], [0, 1])


def test_a_tied_vote_follows_the_decision_function_unless_told_otherwise():
    X, y = blobs(60, 2, apart=1, seed=3)
    queries = np.random.default_rng(0).uniform(-4, 4, (20_000, 2))
    ours = SVC(kernel="linear", tol=1e-9).fit(X, y)
    scores = ours.decision_function(queries)
    tied = queries[(scores.round() == 1).all(axis=1)]
    assert len(tied)
    assert (ours.predict(queries) == scores.argmax(axis=1)).all()
    expected = svm.SVC(kernel="linear", tol=1e-9).fit(X, y).predict(tied)
    assert (ours.set_params(break_ties=False).predict(tied) == expected).all()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("break_ties", [True, False])
def test_among_many_noisy_classes_the_winner_has_the_most_votes(kernel, break_ties):
    X, y = blobs(900, 3, 30, apart=0.5)
    svc = SVC(kernel=kernel, break_ties=break_ties, decision_function_shape="ovo").fit(X, y)
    values, (first, second) = svc.decision_function(X), np.triu_indices(30, 1)
    votes = np.array(
        [np.bincount(np.where(row > 0, first, second), minlength=30) for row in values]
    )
    assert 0.05 < np.mean(votes.max(axis=1) < 29) < 0.95
    scores = svc.set_params(decision_function_shape="ovr").decision_function(X)
    np.testing.assert_array_equal(scores.round(), votes)
    expected = (scores if break_ties else votes).argmax(axis=1)
    np.testing.assert_array_equal(svc.predict(X), expected)
    assert [svc.predict(row[None])[0] for row in X[:40]] == expected[:40].tolist()


@pytest.mark.parametrize(("d", "n_classes"), [(30, 2), (30, 3), (700, 2)])
def test_screening_in_float32_never_changes_a_label_even_on_the_boundary(d, n_classes):
    X, y = blobs(600, d, n_classes, apart=0.2)
    X /= X.std()
    svc = SVC(C=100).fit(X, y)

    def exact(rows):
        values = svc.decision_function(rows)
        return values > 0 if n_classes == 2 else values.argmax(axis=1)

    low, high = X[exact(X) == 0][:100], X[exact(X) == 1][:100]
    for _ in range(30):
        middle = (low + high) / 2
        is_high = exact(middle)[:, None] > 0
        low, high = np.where(is_high, low, middle), np.where(is_high, middle, high)
    queries = np.vstack([low, high, X, 1e30 * X[:5]])
    np.testing.assert_array_equal(svc.predict(queries), exact(queries))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_number_of_threads_changes_no_bit(n_classes):
    X, y = blobs(7000, 8, n_classes, apart=0.7)
    one, three = (SVC(n_jobs=n, cache_size=20).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(one.dual_coef_, three.dual_coef_)
    np.testing.assert_array_equal(one.decision_function(X), three.decision_function(X))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.slow
def test_cache_size_bounds_memory(n_classes):
    X, y = blobs(9000, 4, n_classes, apart=0.5)
    svc = SVC(cache_size=20, n_jobs=2).fit(X, y)
    assert peak_megabytes(lambda: svc.fit(X, y)) < 26  # A whole kernel is over 140 MB.


@pytest.mark.slow
def test_a_polynomial_kernel_on_unscaled_values_ends_and_suggests_scaling():
    X, y = blobs(200, 2, 2, apart=0.5)
    with pytest.warns(ConvergenceWarning, match="scaling the data would help"):
        svc = SVC(kernel="poly", gamma="auto").fit(1e5 + 1e4 * X, y)
    assert svc.fit_status_ == 1
    assert np.isfinite(svc.decision_function(X)).all()


def test_max_iter_stops_the_fit_and_the_gap_shows_it():
    with pytest.warns(ConvergenceWarning, match="max_iter=5"):
        svc = SVC(max_iter=5).fit(*blobs(n_classes=2))
    assert svc.n_iter_.tolist() == [5]
    assert svc.duality_gap_ > 0.1


@pytest.mark.parametrize("n_classes", [2, 3])
def test_probabilities_are_those_of_calibrated_classifier_cv(n_classes):
    X, y = blobs(150, 4, n_classes, apart=1)
    weights = np.random.default_rng(0).uniform(0.5, 2, 150)
    ours = SVC(probability=True, tol=1e-6).fit(X, y, weights)
    theirs = CalibratedClassifierCV(svm.SVC(tol=1e-6), ensemble=False).fit(X, y, weights)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)
    assert not hasattr(SVC(), "predict_proba")


@pytest.mark.parametrize("seed", range(10))
def test_probabilities_from_a_few_noisy_rows_are_never_reversed(seed):
    X, y = blobs(10, 2, 2, apart=0.1, seed=seed)
    svc = SVC(probability=True).fit(X, y)
    assert (np.diff(svc.predict_proba(X)[np.argsort(svc.decision_function(X)), 1]) >= 0).all()


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("sizes", [(2, 2), (3, 4), (4, 4, 4), (1, 3, 3), (2, 6, 6)])
def test_classes_of_under_five_rows_get_probabilities_that_favour_them(kind, sizes):
    y = np.repeat(np.arange(len(sizes)), sizes)
    X = 5 * np.eye(3)[y] + 0.3 * np.random.default_rng(0).standard_normal((len(y), 3))
    settings = {"C": 10} if kind is SVC else {"nu": 0.3}
    shares = kind(probability=True, **settings).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    np.testing.assert_array_equal(shares.argmax(axis=1), y)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
def test_too_few_rows_for_probabilities_is_an_error_that_says_so(kind):
    with pytest.raises(ValueError, match="single row, too few for probabilities"):
        kind(probability=True).fit(*blobs(3, n_classes=3))


@pytest.mark.parametrize("form", ["wide", "sparse", "precomputed", "shuffled"])
def test_probabilities_are_those_of_calibrated_classifier_cv_for_any_rows(form):
    X, y = blobs(93, 120 if form == "wide" else 4, 4, apart=0.6)
    order = np.random.default_rng(1).permutation(93)
    X, y = (X[order], y[order]) if form == "shuffled" else (X, y)
    X = sparse.csr_array(np.hstack([X, np.zeros((93, 200))])) if form == "sparse" else X
    X, settings = (rbf_kernel(X), {"kernel": form}) if form == "precomputed" else (X, {})
    ours = SVC(probability=True, tol=1e-6, **settings).fit(X, y)
    theirs = CalibratedClassifierCV(svm.SVC(tol=1e-6, **settings), ensemble=False).fit(X, y)
    np.testing.assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"C": 0}, "C must be a number above 0"),
        ({"C": float("nan")}, "C must be"),
        ({"kernel": "rfb"}, "Did you mean 'rbf'"),
        ({"gamma": -1}, "gamma must be"),
        ({"kernel": "precomputed"}, "square matrix"),
        ({"kernel": "poly", "gamma": 1e200}, "overflow"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        SVC(**settings).fit(*blobs())
