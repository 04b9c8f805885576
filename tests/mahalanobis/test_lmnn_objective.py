import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime

from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._lmnn.impostors import scan_impostors
from marginlearn.mahalanobis._lmnn.objective import Problem

import reference
from samples import blobs


def scanned(problem, L, slack=1.25):
    uniforms = np.random.default_rng(0).uniform(size=len(problem.points))
    return scan_impostors(problem, L, problem.anchors, slack, uniforms)


@given(
    n=st.integers(5, 40),
    k=st.integers(1, 4),
    shape=st.sampled_from([(4, 4), (2, 4), (4,)]),
    push_weight=st.floats(0.05, 1),
    size=st.sampled_from([0.1, 1, 10]),
    seed=st.integers(0, 99),
)
def test_objective_and_gradient_equal_a_triple_loop(n, k, shape, push_weight, size, seed):
    X, y = blobs(n, seed=seed)
    targets = reference.target_neighbors(X, y, k)
    L = size * np.random.default_rng(seed).standard_normal(shape)
    matrix = np.diag(L) if L.ndim == 1 else L
    loss, gradient = reference.lmnn_triple_loop(matrix, X, y, targets, push_weight)
    with start_workers(2) as workers:
        problem = Problem(X, y, targets, push_weight, workers)
        scan = scanned(problem, L)
        ours = problem.loss_and_gradient(L, scan.working_set)
    assert scan.objective == pytest.approx(loss, rel=1e-10)
    assert ours[0] == pytest.approx(loss, rel=1e-10)
    np.testing.assert_allclose(ours[1], np.diag(gradient) if L.ndim == 1 else gradient, rtol=1e-7)


def test_the_gradient_equals_finite_differences(workers):
    X, y = blobs(60)
    targets = reference.target_neighbors(X, y, 3)
    problem, L = Problem(X, y, targets, 0.5, workers), np.random.default_rng(1).normal(size=(3, 4))
    gradient = problem.loss_and_gradient(L, scanned(problem, L).working_set)[1]
    differences = approx_fprime(
        L.ravel(), lambda flat: reference.lmnn_objective(flat.reshape(3, 4), X, y, targets), 1e-8
    )
    np.testing.assert_allclose(gradient.ravel(), differences, rtol=1e-4)


def test_a_crowded_scan_is_exact_and_its_bounded_sample_is_unbiased(workers):
    X, y = blobs(3000, apart=0.1)
    targets = reference.target_neighbors(X, y, 3)
    problem, L = Problem(X, y, targets, 0.5, workers), 0.2 * np.eye(4)
    scan, expected = scanned(problem, L), reference.lmnn_objective(L, X, y, targets)
    assert scan.objective == pytest.approx(expected, rel=1e-10)
    assert len(scan.working_set.impostors) < 200 * len(X)
    assert problem.loss_and_gradient(L, scan.working_set)[0] == pytest.approx(expected, rel=0.02)
