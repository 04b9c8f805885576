import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from marginlearn import LMNN
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._lmnn import dense, objective

import reference
from samples import blobs


@given(
    n=st.integers(5, 60),
    k=st.integers(1, 4),
    shape=st.sampled_from([(4, 4), (2, 4), (4,)]),
    push_weight=st.floats(0.05, 1),
    size=st.sampled_from([0.1, 1, 10]),
    dense_enough=st.sampled_from([0, 2]),
    seed=st.integers(0, 99),
)
def test_all_pairs_equal_a_triple_loop(n, k, shape, push_weight, size, dense_enough, seed):
    X, y = blobs(n, seed=seed)
    targets = reference.target_neighbors(X, y, k)
    L = size * np.random.default_rng(seed).standard_normal(shape)
    matrix = np.diag(L) if L.ndim == 1 else L
    loss, gradient = reference.lmnn_triple_loop(matrix, X, y, targets, push_weight)
    with start_workers(2) as workers, pytest.MonkeyPatch.context() as patch:
        patch.setattr(dense, "_BLOCK_ROWS", 16)
        patch.setattr(dense, "_DENSE_ENOUGH", dense_enough)
        patch.setattr(objective, "_WIDE", 4)
        problem = objective.Problem(X, y, targets, push_weight, workers)
        ours = dense.AllPairs(problem).loss_and_gradient(L)
    assert ours[0] == pytest.approx(loss, rel=1e-10)
    expected = np.diag(gradient) if L.ndim == 1 else gradient
    np.testing.assert_allclose(ours[1], expected, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("settings", [{}, {"n_components": 3}, {"form": "diagonal"}], ids=str)
def test_the_wide_solver_reaches_the_optimum_of_the_narrow_one(settings, monkeypatch):
    X, y = blobs(150, 8, apart=0.7)
    narrow = LMNN(tol=1e-5, **settings).fit(X, y)
    monkeypatch.setattr(objective, "_WIDE", 8)
    wide = LMNN(tol=1e-5, **settings).fit(X, y)
    exact = reference.lmnn_objective(wide.components_, X, y, wide.target_neighbors_)
    assert wide.objective_ == pytest.approx(exact, rel=1e-9)
    assert wide.objective_ == pytest.approx(narrow.objective_, rel=1e-3)


@pytest.mark.parametrize(("n", "apart"), [(230, 0.05), (600, 1.5)])
def test_a_wide_fit_converges_to_the_same_bits_on_any_number_of_threads(n, apart):
    X, y = blobs(n, 210, apart=apart)
    one, three = (LMNN(n_jobs=n_jobs, tol=0.05).fit(X, y) for n_jobs in (1, 3))
    np.testing.assert_array_equal(one.components_, three.components_)
    exact = reference.lmnn_objective(one.components_, X, y, one.target_neighbors_)
    assert one.objective_ == pytest.approx(exact, rel=1e-6, abs=1e-9)
