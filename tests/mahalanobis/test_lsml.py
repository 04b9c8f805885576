import cvxpy as cp
import numpy as np
import pytest

from marginlearn import LSML
from marginlearn.constraints import draw_triplets

from samples import blobs

X, y = blobs()
RANDOM = np.random.default_rng(0)
QUADRUPLETS = np.array([RANDOM.choice(90, 4, replace=False) for _ in range(25)])
WEIGHTS = RANDOM.uniform(0.5, 2, 25)


@pytest.mark.parametrize(
    ("form", "prior"),
    [("full", np.eye(4)), ("full", np.eye(4) + 0.5), ("diagonal", np.diag([1.0, 2, 3, 4]))],
)
def test_it_reaches_cvxpys_optimum(form, prior):
    M, reach = cp.Variable((4, 4), PSD=True), cp.Variable(25, nonneg=True)
    near, far = (
        cp.sum(cp.multiply(each @ M, each), axis=1)
        for each in (np.subtract(*X[pairs.T]) for pairs in np.hsplit(QUADRUPLETS, 2))
    )
    # (√a − √b)₊² is the least of a + r − 2√(ar) over r ≤ b.
    roots = cp.hstack([cp.geo_mean(cp.hstack([near[k], reach[k]])) for k in range(25)])
    divergence = cp.trace(M @ np.linalg.inv(prior)) - cp.log_det(M) + np.log(np.linalg.det(prior))
    limits = [reach <= far, *[cp.upper_tri(M) == 0] * (form == "diagonal")]
    objective = cp.Minimize(divergence - 4 + 0.3 * WEIGHTS @ (near + reach - 2 * roots))
    best = cp.Problem(objective, limits).solve(cp.CLARABEL)
    lsml = LSML(form=form, prior=prior, slack_cost=0.3).fit_quadruplets(X, QUADRUPLETS, WEIGHTS)
    assert lsml.objective_ == pytest.approx(best, rel=1e-4)
    np.testing.assert_allclose(lsml.get_mahalanobis_matrix(), M.value, atol=2e-3)


def test_a_triplet_is_a_quadruplet_and_a_weight_of_three_is_three_copies():
    triplets, counts = draw_triplets(y, 60), np.arange(60) % 4
    weighted = LSML(slack_cost=1, tol=1e-9).fit_quadruplets(X, triplets[:, [0, 1, 0, 2]], counts)
    copied = LSML(slack_cost=1, tol=1e-9).fit_triplets(X, triplets.repeat(counts, axis=0))
    np.testing.assert_allclose(weighted.components_, copied.components_, atol=1e-4)


def test_quadruplets_that_are_already_in_order_leave_the_prior():
    lsml = LSML().fit_quadruplets([[0, 0], [1, 0], [5, 5], [5, 9]], [[0, 1, 2, 3], [0, 0, 2, 3]])
    np.testing.assert_allclose(lsml.get_mahalanobis_matrix(), np.eye(2), atol=1e-9)
    assert lsml.converged_


def test_a_far_pair_of_equal_rows_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="1 quadruplet that would set equal rows apart.*number 25"):
        found = LSML().fit_quadruplets(X, [*QUADRUPLETS, [0, 1, 2, 2]])
    np.testing.assert_allclose(
        found.components_, LSML().fit_quadruplets(X, QUADRUPLETS).components_
    )


@pytest.mark.parametrize(
    ("quadruplets", "message"),
    [([[0, 1, 2]], "4 for each quadruplet"), ([[0, 1, 2, 90]], "Quadruplet 0 names row 90")],
)
def test_mistakes_are_named(quadruplets, message):
    with pytest.raises(ValueError, match=message):
        LSML().fit_quadruplets(X, quadruplets)
