import cvxpy as cp
import numpy as np
import pytest

from marginlearn import ITML, Covariance
from marginlearn.constraints import draw_pairs

import reference
from samples import blobs

X, y = blobs(60)
PAIRS, SIMILAR = draw_pairs(y, 60)


@pytest.mark.parametrize("form", ["full", "diagonal"])
@pytest.mark.parametrize("cost", [0.1, 1, 20])
@pytest.mark.parametrize("has_prior", [False, True])
def test_it_solves_the_papers_problem_with_slack_variables(form, cost, has_prior):
    prior = Covariance(form=form).fit(X).get_mahalanobis_matrix() if has_prior else np.eye(4)
    itml = ITML(form=form, slack_cost=cost, prior=prior if has_prior else "identity")
    itml.fit_pairs(X, PAIRS, SIMILAR)

    (M, D), ratios = reference.convex_metric(X, form == "diagonal"), cp.Variable(len(PAIRS))
    near, far = itml.bounds_
    limits = [
        D(PAIRS[SIMILAR]) <= near * ratios[SIMILAR],
        D(PAIRS[~SIMILAR]) >= far * ratios[~SIMILAR],
    ]
    divergence = cp.trace(M @ np.linalg.inv(prior)) - cp.log_det(M) + np.log(np.linalg.det(prior))
    loss = divergence - 4 + cost * cp.sum(ratios - cp.log(ratios) - 1)
    best = cp.Problem(cp.Minimize(loss), limits).solve(solver=cp.CLARABEL)
    assert itml.objective_ == pytest.approx(best, rel=1e-4)
    np.testing.assert_allclose(itml.get_mahalanobis_matrix(), M.value, atol=0.01 * M.value.max())


def test_the_default_bounds_are_percentiles_of_squared_distances():
    expected = np.percentile(reference.squared(np.eye(4), X, PAIRS), [5, 95])
    np.testing.assert_allclose(ITML().fit_pairs(X, PAIRS, SIMILAR).bounds_, expected)


def test_repeating_every_pair_leaves_the_default_fit_unchanged():
    once = ITML(bounds=(1, 9)).fit_pairs(X, PAIRS, SIMILAR)
    thrice = ITML(bounds=(1, 9)).fit_pairs(X, np.tile(PAIRS, (3, 1)), np.tile(SIMILAR, 3))
    assert thrice.objective_ == pytest.approx(once.objective_)
    np.testing.assert_allclose(thrice.components_, once.components_, atol=1e-3)


def test_directions_that_no_pair_spans_keep_the_prior():
    rows = np.random.default_rng(0).standard_normal((4, 6))
    M = ITML(bounds=(1, 50)).fit_pairs(rows, [[0, 1], [2, 3]], [1, 0]).get_mahalanobis_matrix()
    unseen = np.linalg.svd(rows[::2] - rows[1::2])[2][2:]
    np.testing.assert_allclose(unseen @ M, unseen, atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"prior": -np.eye(4)}, "negative eigenvalue"),
        ({"prior": np.eye(3)}, "4 × 4"),
        ({"prior": np.zeros((4, 4))}, "full rank"),
        ({"prior": np.eye(4) + 1, "form": "diagonal"}, "not diagonal"),
    ],
)
def test_a_bad_prior_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        ITML(**settings).fit(X, y)
