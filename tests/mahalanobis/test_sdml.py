import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning

from marginlearn import SDML, Covariance
from marginlearn.constraints import draw_pairs

from samples import blobs

X, y = blobs(90, 6)
PAIRS, SIMILAR = draw_pairs(y, 200)


def scatter(rows, pairs=PAIRS, similar=SIMILAR):
    differences = np.subtract(*rows[pairs.T])
    return differences.T * np.where(similar, 1, -1) @ differences


@pytest.mark.parametrize("sparsity", [0, 0.01, 0.1])
@pytest.mark.parametrize(
    ("form", "prior"),
    [("full", np.eye(6)), ("full", np.eye(6) + 0.5), ("diagonal", np.diag(np.arange(1.0, 7)))],
)
def test_it_reaches_cvxpys_optimum_and_its_zeros(form, prior, sparsity):
    sdml = SDML(form=form, prior=prior, sparsity=sparsity).fit_pairs(X, PAIRS, SIMILAR)
    M = cp.Variable((6, 6), PSD=True)
    linear = cp.trace(M @ (np.linalg.inv(prior) + sdml.balance_ * scatter(X)))
    objective = cp.Minimize(linear - cp.log_det(M) + 2 * sparsity * cp.norm1(cp.upper_tri(M)))
    best = cp.Problem(objective, [cp.upper_tri(M) == 0] * (form == "diagonal")).solve(cp.CLARABEL)
    found = sdml.get_mahalanobis_matrix()
    assert sdml.objective_ == pytest.approx(best, abs=1e-4)
    np.testing.assert_allclose(found, M.value, rtol=0.01, atol=0.01)
    assert np.abs(found[np.abs(M.value) < 1e-7]).max(initial=0) < 1e-12
    assert sparsity < 0.1 or (np.abs(found) < 1e-12).any()


@given(st.integers(0, 999), st.floats(0.001, 0.3))
def test_it_meets_the_conditions_of_optimality_on_columns_of_any_units(seed, sparsity):
    random = np.random.default_rng(seed)
    rows = (X + X @ random.normal(0, 0.2, (6, 6))) * random.uniform(0.3, 10, 6)
    prior = Covariance().fit(rows).get_mahalanobis_matrix()
    sdml = SDML(prior=prior, sparsity=sparsity, tol=1e-10).fit_pairs(rows, PAIRS, SIMILAR)
    P = np.linalg.inv(prior) + sdml.balance_ * scatter(rows)
    slopes, limits = (
        np.linalg.inv(M := sdml.get_mahalanobis_matrix()) - P,
        sparsity * (1 - np.eye(6)),
    )
    expected = np.where(np.abs(M) < 1e-10, slopes.clip(-limits, limits), limits * np.sign(M))
    np.testing.assert_allclose(slopes, expected, atol=1e-3 * np.sqrt(P.diagonal().max()))


def test_too_high_a_balance_is_refused_with_the_limit():
    limit = -1 / np.linalg.eigvalsh(scatter(X))[0]
    assert SDML().fit_pairs(X, PAIRS, SIMILAR).balance_ == pytest.approx(0.75 * limit)
    with pytest.raises(ValueError, match=f"give less than {limit:.3g}"):
        SDML(balance=1.01 * limit).fit_pairs(X, PAIRS, SIMILAR)


def test_similar_pairs_alone_shrink_the_directions_in_which_they_differ():
    sdml = SDML().fit_pairs([[0, 0], [0, 3]], [[0, 1]], [True])
    np.testing.assert_allclose(sdml.get_mahalanobis_matrix(), np.diag([1, 0.25]), atol=1e-9)


def test_a_fit_that_is_cut_short_says_so_and_gives_a_metric():
    with pytest.warns(ConvergenceWarning):
        sdml = SDML(sparsity=0.2, max_iter=1, tol=1e-12).fit_pairs(X, PAIRS, SIMILAR)
    assert np.linalg.eigvalsh(sdml.get_mahalanobis_matrix())[0] > 0


def test_a_singular_prior_is_refused():
    with pytest.raises(ValueError, match="prior is singular"):
        SDML(prior=np.ones((6, 6))).fit(X, y)
