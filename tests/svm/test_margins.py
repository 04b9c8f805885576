import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.datasets import make_circles
from sklearn.metrics.pairwise import rbf_kernel

from marginlearn import SVC, NotSeparableError

import reference
from samples import blobs


def hard(**settings):
    return SVC(**{"kernel": "linear", "C": math.inf} | settings)


def slab(n, d, margin, seed=0):
    """Draw two classes in a box, with rows on both faces of an empty slab of known margin."""
    random = np.random.default_rng(seed)
    X, signs = random.uniform(-1, 1, (n, d)), np.tile([1, -1], n // 2)
    X[:, 0] = signs * (margin + np.abs(X[:, 0]))
    X[:2] = X[0]
    X[: 20 * d, 0] = signs[: 20 * d] * margin
    return X @ np.linalg.qr(random.standard_normal((d, d)))[0] + 3, signs


@pytest.mark.parametrize("C", [0.1, 10, math.inf])
@pytest.mark.parametrize("seed", range(3))
def test_hard_and_soft_margins_equal_cvxpys(C, seed):
    X, y = blobs(80, 5, 2, apart=4 if math.isinf(C) else 0.7, seed=seed)
    _, w, b = reference.svm_primal(X, 2 * y - 1, np.full(80, C))
    svc = SVC(kernel="linear", C=C, tol=1e-7).fit(X, y)
    np.testing.assert_allclose([*svc.coef_[0], *svc.intercept_], [*w, b], atol=1e-4)
    assert svc.margin_ == pytest.approx(1 / np.linalg.norm(w), rel=1e-4)
    np.testing.assert_allclose(svc.functional_margin(X, y), (2 * y - 1) * (X @ w + b), atol=1e-3)
    assert svc.duality_gap_ < 1e-5


@pytest.mark.parametrize(("n", "d"), [(100, 2), (600, 10), (5000, 30)])
@pytest.mark.parametrize("margin", [1e-2, 1e-4])
def test_a_narrow_margin_is_solved_and_not_refused(n, d, margin):
    X, signs = slab(n, d, margin)
    svc = hard().fit(X, signs)
    assert svc.margin_ == pytest.approx(margin, rel=2e-3)
    assert svc.geometric_margin(X, signs).min() == pytest.approx(margin, rel=3e-3)
    assert svc.duality_gap_ < 3e-3


@given(st.integers(4, 60), st.integers(1, 8), st.sampled_from([1e-6, 1, 1e6]), st.integers(0, 999))
def test_the_hard_margin_exists_exactly_when_a_linear_programme_says_so(n, d, scale, seed):
    X, y = blobs(n, d, 2, apart=1, seed=seed)
    rows = (2 * y - 1)[:, None] * np.column_stack([X, np.ones(n)])
    if linprog(np.zeros(d + 1), -rows, -np.ones(n), bounds=(None, None)).success:
        assert hard().fit(X * scale, y).functional_margin(X * scale, y).min() > 0.998
    else:
        with pytest.raises(NotSeparableError, match="use a finite C"):
            hard().fit(X * scale, y)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("n", [50, 6000])
def test_overlapping_classes_are_refused_by_name(kernel, n):
    X, y = blobs(n, 3, 2, apart=0.3)
    X[1] = X[0]
    with pytest.raises(NotSeparableError, match="Classes 'a' and 'b' cannot be separated"):
        hard(kernel=kernel).fit(X, np.array(["a", "b"])[y])


def test_classes_that_only_touch_are_refused():
    with pytest.raises(NotSeparableError):
        hard().fit(*slab(200, 3, 0))


def test_a_kernel_separates_what_a_line_cannot():
    X, y = make_circles(400, noise=0.1, factor=0.5, random_state=0)
    svc = hard(kernel="rbf", gamma=2).fit(X, y)
    beta = svc.dual_coef_[0]
    assert svc.functional_margin(X, y).min() > 0.998
    assert svc.margin_ == pytest.approx(
        (beta @ rbf_kernel(svc.support_vectors_, gamma=2) @ beta) ** -0.5
    )


def test_removing_non_support_vectors_leaves_the_boundary_unchanged():
    X, y = blobs(200, n_classes=2)
    whole = SVC(gamma=0.2, tol=1e-8).fit(X, y)
    part = SVC(gamma=0.2, tol=1e-8).fit(X[whole.support_], y[whole.support_])
    assert len(whole.support_) < 150
    np.testing.assert_allclose(part.decision_function(X), whole.decision_function(X), atol=1e-6)


def test_with_many_classes_margins_are_those_of_each_pair_alone():
    X, y = blobs(120, 4, 4)
    svc = SVC(gamma=0.2, tol=1e-8).fit(X, y)
    margins = svc.geometric_margin(X, y)
    for number, pair in enumerate(zip(*np.triu_indices(4, 1), strict=True)):
        rows = np.isin(y, pair)
        alone = SVC(gamma=0.2, tol=1e-8).fit(X[rows], y[rows])
        assert svc.margin_[number] == pytest.approx(alone.margin_)
        np.testing.assert_allclose(
            margins[rows, number], alone.geometric_margin(X[rows], y[rows]), atol=1e-6
        )
        assert np.isnan(margins[~rows, number]).all()


@pytest.mark.parametrize(
    "kernel", ["sigmoid", lambda A, B: np.tanh(A @ B.T)], ids=["named", "given"]
)
def test_an_indefinite_kernel_has_no_margin(kernel):
    svc = SVC(kernel=kernel).fit(*blobs(n_classes=2))
    assert math.isnan(svc.margin_)
    assert math.isnan(svc.duality_gap_)
