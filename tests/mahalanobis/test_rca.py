import cvxpy as cp
import numpy as np
import pytest
from scipy.linalg import subspace_angles
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from marginlearn import RCA

from samples import blobs

X, y = blobs()
CHUNKLETS = np.arange(90) % 30


def test_it_solves_the_papers_problem_as_cvxpy_does():
    residuals = np.vstack([X[k::30] - X[k::30].mean(axis=0) for k in range(30)])
    M = cp.Variable((4, 4), PSD=True)
    cp.Problem(cp.Maximize(cp.log_det(M)), [cp.trace(residuals.T @ residuals @ M) <= 4 * 90]).solve(
        cp.CLARABEL
    )
    rca = RCA().fit(X, CHUNKLETS)
    np.testing.assert_allclose(rca.get_mahalanobis_matrix(), M.value, atol=1e-3)
    assert (rca.objective_, rca.shrinkage_) == (pytest.approx(4), 0)


def test_similar_pairs_are_joined_into_chunklets_and_other_rows_do_not_count():
    rows = np.vstack([X, 100 * X[:5]])
    pairs = [*((k, k + 30) for k in range(60)), (0, 1), (90, 91), (92, 92)]
    expected = RCA().fit(X, CHUNKLETS).components_
    found = RCA().fit_pairs(rows, pairs, [True] * 60 + [False, False, True])
    np.testing.assert_allclose(found.components_, expected)
    np.testing.assert_allclose(RCA().fit(rows, [*CHUNKLETS, *range(30, 35)]).components_, expected)


def test_fewer_components_span_fishers_discriminants():
    fisher = LinearDiscriminantAnalysis().fit(X, y).scalings_
    assert subspace_angles(RCA(2).fit(X, y).components_.T, fisher).max() < 1e-6


def test_a_direction_in_which_no_chunklet_varies_keeps_its_weight():
    rca = RCA().fit_pairs(X, [[0, 3], [1, 4], [2, 5]], [True] * 3)
    assert rca.shrinkage_ > 0
    assert np.linalg.matrix_rank(rca.components_) == 4


def test_without_a_similar_pair_it_says_so():
    with pytest.raises(ValueError, match="similar pairs of two rows, and got none"):
        RCA().fit_pairs(X, [[0, 1], [2, 2]], [False, True])
