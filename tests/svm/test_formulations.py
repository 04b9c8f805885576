"""The five kernel formulations, against CVXPY, scikit-learn and their optimality conditions."""

import math

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel

import marginlearn
from marginlearn import SVC, SVR, NuSVC, NuSVR, OneClassSVM

from samples import blobs, peak_megabytes

NEW = ["NuSVC", "SVR", "NuSVR", "OneClassSVM"]
KERNELS = [
    {"kernel": "linear"},
    {"kernel": "rbf"},
    {"kernel": "poly", "degree": 2, "coef0": 1},
    {"kernel": "sigmoid", "gamma": 0.002},
]


def examples(name, n=60, d=4, n_classes=2, seed=0):
    X, y = blobs(n, d, n_classes, apart=2 / d**0.5, seed=seed)
    X = X / X.std() + 1
    noise = np.random.default_rng(seed).standard_normal(n)
    return X, X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * noise if "SVR" in name else y


def values(machine, X):
    return getattr(machine, "decision_function", machine.predict)(X)


def dense(array):
    return array.toarray() if sparse.issparse(array) else array


def primal_optimum(machine, X, y, weights):
    """Return the primal's least value and its f(X), by CVXPY, for a linear kernel."""
    w, b, width, total = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(), weights.sum()
    f = X @ w + b
    match machine:
        case NuSVC():
            loss = weights @ cp.pos(width - cp.multiply(2 * y - 1, f)) - machine.nu * total * width
        case SVR():
            loss = machine.C * weights @ cp.pos(cp.abs(y - f) - machine.epsilon)
        case NuSVR():
            loss = machine.C * (
                weights @ cp.pos(cp.abs(y - f) - width) + machine.nu * total * width
            )
        case OneClassSVM():
            loss = weights @ cp.pos(-f) + machine.nu * total * b
    best = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)).solve(solver=cp.CLARABEL)
    return best, f.value / (width.value if isinstance(machine, NuSVC) else 1)


def dual_objective(machine, K, y, weights):
    beta = np.zeros(len(K))
    beta[machine.support_] = machine.dual_coef_[0]
    if isinstance(machine, NuSVC):
        beta *= machine.nu * weights.sum() / np.abs(beta).sum()
    gain = beta @ y if isinstance(machine, SVR | NuSVR) else 0
    return gain - getattr(machine, "epsilon", 0) * np.abs(beta).sum() - beta @ K @ beta / 2


@pytest.mark.parametrize("name", NEW)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_optimum_is_cvxpys_and_the_gap_bounds_the_distance_to_it(name, kernel):
    (X, y), weights = examples(name), np.random.default_rng(0).uniform(0.5, 2, 60)
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.2)
    variances, axes = np.linalg.eigh(K)
    features = X if kernel == "linear" else axes * np.sqrt(variances.clip(0))
    machine = getattr(marginlearn, name)(kernel=kernel, gamma=0.2, tol=1e-8)
    machine.set_params(**{} if name == "SVR" else {"nu": 0.8}).fit(X, y, weights)
    best, expected = primal_optimum(machine, features, y, weights)
    assert dual_objective(machine, K, y, weights) == pytest.approx(best, rel=1e-6)
    np.testing.assert_allclose(values(machine, X), expected, atol=1e-3)
    assert 0 <= machine.duality_gap_ < 1e-6

    with pytest.warns(ConvergenceWarning, match=f"{name} stopped at max_iter=8"):
        machine.set_params(max_iter=8).fit(X, y, weights)
    reached = dual_objective(machine, K, y, weights)
    assert machine.fit_status_ == 1
    assert machine.duality_gap_ >= (best - reached) / max(abs(best), abs(reached)) > 1e-4


@pytest.mark.parametrize("name", NEW)
@pytest.mark.parametrize("settings", KERNELS, ids=lambda each: each["kernel"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_attributes_have_scikit_learns_layouts_signs_and_values(name, settings, form):
    X, y = examples(name, 90, n_classes=3)
    X, weights = form(X), np.random.default_rng(0).uniform(0.5, 2, 90)
    ours, theirs = (
        getattr(library, name)(tol=1e-9, **settings).fit(X, y, weights)
        for library in (marginlearn, svm)
    )
    public = {each for each in dir(theirs) if each.endswith("_") and not each.startswith("_")}
    # For sparse regression, scikit-learn leaves n_support_ unset.
    unsure = {"n_support_"} if "SVR" in name else set()
    assert ours.n_support_.sum() == len(theirs.support_)
    for attribute in public - {"n_iter_", "probA_", "probB_", "coef_"} - unsure:
        mine, expected = getattr(ours, attribute), getattr(theirs, attribute)
        assert sparse.issparse(mine) == sparse.issparse(expected)
        size = np.abs(dense(expected)).max()
        np.testing.assert_allclose(dense(mine), dense(expected), atol=5e-3 * size, strict=True)
    assert type(ours.n_iter_) is type(theirs.n_iter_)
    assert hasattr(ours, "coef_") == hasattr(theirs, "coef_")
    if hasattr(ours, "coef_"):
        np.testing.assert_allclose(dense(ours.coef_), dense(theirs.coef_), atol=1e-3, strict=True)
    expected = values(theirs, X)
    np.testing.assert_allclose(values(ours, X), expected, atol=2e-3 * np.abs(expected).max())


def check_optimality(machine, K, y, weights):
    """Check that each coefficient is zero, at its bound or between, as its margin requires."""
    beta, slack = np.zeros(len(K)), 1.5 * machine.tol
    beta[machine.support_] = dense(machine.dual_coef_)[0]
    f, alpha, total = K @ beta + machine.intercept_, np.abs(beta), weights.sum()
    costs = weights * getattr(machine, "C", 1)
    if isinstance(machine, OneClassSVM):
        assert beta.sum() == pytest.approx(machine.nu * total)
        excess = -f
    elif isinstance(machine, SVC | NuSVC):
        scale = alpha.sum() / (machine.nu * total) if isinstance(machine, NuSVC) else 1
        alpha, excess = alpha / scale, (1 - (2 * y - 1) * f) / scale
        assert (beta * (2 * y - 1) >= 0).all()
    else:
        is_short = alpha < costs * (1 - 1e-9)
        width = getattr(machine, "epsilon", np.abs(y - f)[is_short].max(initial=0))
        excess = np.where(beta == 0, np.abs(y - f), np.sign(beta) * (y - f)) - width
        if isinstance(machine, NuSVR) and width > slack:
            assert alpha.sum() == pytest.approx(machine.nu * costs.sum())
    assert isinstance(machine, OneClassSVM) or abs(beta.sum()) <= 1e-9 * np.abs(beta).sum()
    assert (alpha <= costs * (1 + 1e-9)).all()
    assert (excess[alpha < costs * (1 - 1e-9)] <= slack).all()
    assert (excess[alpha > 0] >= -slack).all()


@given(
    name=st.sampled_from(NEW),
    n=st.sampled_from([4, 40, 200, 700]),
    kernel=st.sampled_from(["linear", "rbf", "poly"]),
    size=st.sampled_from([0.01, 1, 100]),
    has_ties=st.booleans(),
    cache_size=st.sampled_from([0.2, 200]),
    seed=st.integers(0, 99),
)
def test_the_optimality_conditions_hold(name, n, kernel, size, has_ties, cache_size, seed):
    X, y = examples(name, n, 3, seed=seed)
    X, weights = X.round(1) if has_ties else X, np.random.default_rng(seed).uniform(0.9, 1.1, n)
    settings = {"C": size} if "SVR" in name else {"nu": 0.85 if name == "NuSVC" else 0.3}
    machine = getattr(marginlearn, name)(
        kernel=kernel, gamma=0.2, coef0=1, cache_size=cache_size, **settings
    )
    K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.2, coef0=1)
    check_optimality(machine.fit(X, y, weights), K, y, weights)


@pytest.mark.parametrize("name", ["SVC", *NEW])
@pytest.mark.parametrize("form", ["narrow", "wide", "sparse", "precomputed", "callable"])
@pytest.mark.parametrize("cache_size", [1, 200])
@pytest.mark.slow
def test_every_way_to_the_kernel_meets_the_conditions_on_any_threads(name, form, cache_size):
    X, y = examples(name, 1100, 4 if form == "narrow" else 110)
    weights, K = np.arange(1100) % 4 / 2, rbf_kernel(X)
    given, kernel = {
        "sparse": (sparse.hstack([sparse.csr_array(X), sparse.csr_array((1100, 9000))]), "rbf"),
        "precomputed": (K, form),
        "callable": (X, rbf_kernel),
    }.get(form, (X, "rbf"))
    one, three = (
        getattr(marginlearn, name)(
            kernel=kernel, gamma=1 / X.shape[1], cache_size=cache_size, n_jobs=n_jobs
        ).fit(given, y, weights)
        for n_jobs in (1, 3)
    )
    check_optimality(one, K, y, weights)
    np.testing.assert_array_equal(dense(one.dual_coef_), dense(three.dual_coef_))
    expected = K[:, one.support_] @ dense(one.dual_coef_)[0] + one.intercept_
    np.testing.assert_allclose(values(three, given), expected, atol=1e-8)
    np.testing.assert_allclose(
        values(three, given.tocsr()[:1] if form == "sparse" else given[:1]), expected[:1], atol=1e-8
    )


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("form", ["narrow", "wide", "sparse"])
@pytest.mark.parametrize("cache_size", [0.3, 200])
@pytest.mark.slow
def test_many_classes_of_uneven_sizes_give_scikit_learns_values(name, form, cache_size):
    X, y = blobs(1300, 5 if form == "narrow" else 60, 36, apart=0.7)
    y = np.minimum(y, 30)
    X = sparse.csr_matrix(np.hstack([X, np.zeros((1300, 2500))])) if form == "sparse" else X
    settings = {"decision_function_shape": "ovo", "tol": 1e-5, "cache_size": cache_size}
    settings |= {"nu": 0.2, "gamma": 0.5 if form == "narrow" else 0.003} if name == "NuSVC" else {}
    ours, theirs = (getattr(each, name)(**settings).fit(X, y) for each in (marginlearn, svm))
    np.testing.assert_allclose(values(ours, X[:30]), values(theirs, X[:30]), atol=5e-3)


@pytest.mark.parametrize("name", NEW)
@pytest.mark.slow
def test_a_polynomial_kernel_on_unscaled_values_ends_and_suggests_scaling(name):
    X, y = blobs(60, 2, 2, apart=0.5)
    with pytest.warns(ConvergenceWarning) as caught:
        machine = getattr(marginlearn, name)(kernel="poly", gamma="auto").fit(1e5 * X, y)
    assert "scaling the data would help" in str(caught[0].message)
    assert np.isfinite(values(machine, X)).all()


@pytest.mark.parametrize("name", NEW)
@pytest.mark.slow
def test_cache_size_bounds_memory(name):
    X, y = examples(name, 4000, 50)
    machine = getattr(marginlearn, name)(cache_size=20, n_jobs=2).fit(X, y)
    assert peak_megabytes(lambda: machine.fit(X, y)) < 32  # A whole kernel is 64 MB.


@pytest.mark.parametrize("kind", [SVR, NuSVR])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_shifting_the_rows_and_targets_only_shifts_the_answers(kind, kernel):
    X, y = examples("SVR")
    near, far = (kind(kernel=kernel, gamma=0.2, tol=1e-6).fit(X + s, y + s) for s in (0, 1e8))
    np.testing.assert_allclose(far.predict(X + 1e8) - 1e8, near.predict(X), atol=1e-4)


@pytest.mark.parametrize("cache_size", [0.6, 1.2, 2.5])
def test_a_hard_problem_goes_on_when_its_rows_outgrow_the_cache(cache_size):
    X, y = blobs(590, 2, 2, apart=1)
    svc = SVC(C=300, gamma=1, cache_size=cache_size).fit(X, y)
    check_optimality(svc, rbf_kernel(X, gamma=1), y, np.ones(590))


@pytest.mark.parametrize(("n", "d"), [(9000, 3), (1500, 64)])
def test_a_large_problem_with_few_support_vectors_gives_scikit_learns_answers(n, d):
    X, y = examples("SVR", n, d)
    ours, theirs = (each(epsilon=2).fit(X, y) for each in (SVR, svm.SVR))
    assert 0 < len(ours.support_) < n / 20
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=5e-3)


def test_a_failed_fit_leaves_the_last_one_whole():
    X, y = blobs(60, 2, 3, apart=0.3)
    svc = SVC(kernel="linear").fit(X, y)
    before = svc.decision_function(X)
    with pytest.raises(ValueError, match="cannot be separated"):
        svc.set_params(C=math.inf).fit(X, y == 0)
    np.testing.assert_array_equal(svc.decision_function(X), before)


def test_a_tube_that_holds_every_row_has_no_support_vectors():
    X, y = examples("SVR")
    svr = SVR(epsilon=50).fit(X, y)
    assert (len(svr.support_), svr.duality_gap_) == (0, 0)
    np.testing.assert_allclose(svr.predict(X), svm.SVR(epsilon=50).fit(X, y).predict(X))


def test_an_infinite_c_keeps_every_row_in_the_tube_or_says_that_it_cannot():
    X, y = examples("SVR")
    assert np.abs(SVR(C=math.inf, gamma=2).fit(X, y).predict(X) - y).max() < 0.101
    with pytest.raises(ValueError, match="no function comes within epsilon"):
        SVR(C=math.inf, kernel="linear").fit(X, y)


def test_an_infeasible_nu_names_the_classes_and_the_limit():
    X, y = blobs(100, n_classes=10)
    with pytest.raises(ValueError, match=r"class 'True' is too small .* use a nu below 0\.2,"):
        NuSVC().fit(X, y == 0)


def test_a_nu_that_leaves_no_margin_is_reported():
    with pytest.warns(ConvergenceWarning, match="found no margin at nu=0.1"):
        NuSVC(nu=0.1, kernel="linear").fit([[0], [1], [0], [1]], [0, 0, 1, 1])


@pytest.mark.parametrize("name", ["NuSVC", "NuSVR", "OneClassSVM"])
def test_a_nu_of_one_makes_every_row_a_support_vector(name):
    X, y = examples(name)
    machine = getattr(marginlearn, name)(nu=1).fit(X, y)
    assert len(machine.support_) == len(X)
    assert np.isfinite(values(machine, X)).all()


@pytest.mark.parametrize("name", ["SVC", *NEW])
def test_scikit_learns_own_settings_are_accepted(name):
    theirs, (X, y) = getattr(svm, name)(tol=1e-8), examples(name)
    ours = getattr(marginlearn, name)(**theirs.get_params()).fit(X, y)
    np.testing.assert_allclose(values(ours, X), values(theirs.fit(X, y), X), atol=1e-4)
    assert not hasattr(ours, "predict_proba")


def test_a_sparse_entry_that_is_listed_twice_counts_as_its_sum():
    X, y = examples("SVR")
    once = sparse.csr_array(np.hstack([X, np.zeros((60, 300))]))
    twice = sparse.csr_array(
        (once.data.repeat(2) / 2, once.indices.repeat(2), 2 * once.indptr), once.shape
    )
    np.testing.assert_allclose(SVR().fit(twice, y).predict(twice), SVR().fit(once, y).predict(once))
    assert twice.nnz == 2 * once.nnz


def test_answers_follow_a_refit_and_attributes_that_are_replaced():
    X, y = examples("SVR")
    svr = SVR().fit(X, y)
    before = svr.predict(X) - svr.intercept_
    svr.dual_coef_, svr.intercept_[0] = 2 * svr.dual_coef_, 7
    np.testing.assert_allclose(svr.predict(X), 2 * before + 7)
    svr.dual_coef_ = svr.dual_coef_[:, 1:]
    with pytest.raises(ValueError, match="were altered"):
        svr.predict(X)
    svr.fit(X, y).support_vectors_ = svr.support_vectors_[:, :2]
    with pytest.raises(ValueError, match="were altered"):
        svr.predict(X)
    np.testing.assert_array_equal(svr.fit(X, -y).predict(X), SVR().fit(X, -y).predict(X))


@pytest.mark.parametrize(
    ("machine", "message"),
    [
        (NuSVC(nu=0), "nu must be a finite number above 0"),
        (OneClassSVM(nu=1.5), "must be at most 1"),
        (NuSVR(C=math.inf), "C must be a finite number"),
        (SVR(epsilon=-1), "epsilon must be"),
    ],
    ids=repr,
)
def test_a_wrong_setting_is_named(machine, message):
    with pytest.raises(ValueError, match=message):
        machine.fit(*blobs())
