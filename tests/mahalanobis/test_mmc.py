import cvxpy as cp
import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from marginlearn import MMC
from marginlearn.constraints import draw_pairs

import reference
from samples import blobs, signal_among_noise


def problem(seed):
    X, y = blobs(60, 5, seed=seed)
    return X * [1, 10, 0.1, 1, 3], *draw_pairs(y, 80, random_state=seed)


@pytest.mark.parametrize("seed", range(4))
def test_the_full_form_reaches_cvxpys_optimum_within_its_constraint(seed):
    X, pairs, similar = problem(seed)
    mmc = MMC(shrinkage=0).fit_pairs(X, pairs, similar)
    found = reference.squared(mmc.get_mahalanobis_matrix(), X, pairs)
    _, D = reference.convex_metric(X / X.std(axis=0), False)
    spread = cp.Maximize(cp.sum(cp.sqrt(D(pairs[~similar]))))
    best = cp.Problem(spread, [cp.sum(D(pairs[similar])) <= 1]).solve(solver=cp.CLARABEL)
    assert found[similar].sum() == pytest.approx(1)
    assert np.sqrt(found[~similar]).sum() == pytest.approx(mmc.objective_)
    assert mmc.objective_ == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_the_diagonal_form_reaches_cvxpys_optimum(seed):
    X, pairs, similar = problem(seed)
    mmc = MMC(form="diagonal", shrinkage=0).fit_pairs(X, pairs, similar)
    M = mmc.get_mahalanobis_matrix()
    found = reference.squared(M, X, pairs)
    _, D = reference.convex_metric(X / X.std(axis=0), True)
    loss = cp.sum(D(pairs[similar])) - cp.log(cp.sum(cp.sqrt(D(pairs[~similar]))))
    np.testing.assert_array_equal(M, np.diag(np.diag(M)))
    assert mmc.objective_ == pytest.approx(found @ similar - np.log(np.sqrt(found) @ ~similar))
    best = cp.Problem(cp.Minimize(loss)).solve(solver=cp.CLARABEL)
    assert mmc.objective_ == pytest.approx(best, abs=1e-3)


def test_shrinkage_mixes_in_euclidean_distance_and_keeps_the_constraint():
    X, pairs, similar = problem(0)
    some, whole = (
        MMC(shrinkage=share).fit_pairs(X, pairs, similar).get_mahalanobis_matrix()
        for share in (0.3, 1)
    )
    euclidean = np.eye(5) / reference.squared(np.eye(5), X, pairs[similar]).sum()
    np.testing.assert_allclose(whole, euclidean, atol=1e-15)
    assert np.linalg.eigvalsh(some)[0] == pytest.approx(0.3 * euclidean[0, 0], rel=0.01)
    assert reference.squared(some, X, pairs[similar]).sum() == pytest.approx(1)


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_k_means_fails_on_raw_rows_and_succeeds_on_learned_ones(form):
    (X, y), (new, truth) = signal_among_noise(), signal_among_noise(seed=1)
    learned = MMC(form=form).fit(X, y).transform(new)
    before, after = (
        adjusted_rand_score(truth, KMeans(3, n_init=5, random_state=0).fit_predict(rows))
        for rows in (new, learned)
    )
    assert before < 0.1
    assert after > 0.9


@pytest.mark.parametrize("similar", [True, False])
def test_one_kind_of_pair_is_refused(similar):
    with pytest.raises(ValueError, match="both similar and dissimilar"):
        MMC().fit_pairs(np.eye(3), [[0, 1], [1, 2]], [similar] * 2)
