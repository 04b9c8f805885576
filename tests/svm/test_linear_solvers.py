"""Each solver alone, on shapes that lead it down each of its paths.

Weak duality is the check: any ``β`` within its bounds gives a lower bound on the optimum, which is
worked out here with plain NumPy.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from marginlearn.svm._linear import coordinates, lasso, newton
from marginlearn.svm._linear.problem import Problem, Solution
from marginlearn.svm._linear.rows import lay_out


def sample(n, d, density, squared, *, C=1.0, is_regression=False, seed=0):
    random = np.random.default_rng(seed)
    if density == 1:
        X = (random.normal(size=(n, d)) + 0.5) / np.sqrt(d)
    else:
        X = sparse.random_array((n, d), density=density, format="csr", rng=random)
    y = X @ random.normal(size=d) + 0.3 * random.normal(size=n)
    if is_regression:
        lower, upper = y - 0.1, y + 0.1
    else:
        lower, upper = np.where(y > 0, 1, -np.inf), np.where(y > 0, np.inf, -1)
    return X, Problem(lower, upper, C * random.uniform(0.5, 2, n), squared)


def solved(solver, X, problem, gap, tick=lambda: None):
    """Return the solution, and its duality gap as measured here."""
    (rows, sources), (lower, upper, costs, squared) = lay_out(X, 2.0), problem
    features = sparse.hstack([sparse.csr_array(X)[:, sources], np.full((len(costs), 1), 2.0)])
    features = features.tocsr()
    found = Solution(np.zeros(rows.size), np.zeros(len(costs)))
    if solver is coordinates:
        norms = features.multiply(features).sum(axis=1)
        coordinates.descend(rows, np.ravel(norms), problem, found, gap, 1000, 0, tick)
    else:
        solver.minimise(rows, problem, found, gap, 1000, tick)
    w, beta = found.w, found.beta
    scores, pulls = features @ w, features.T @ beta
    distances = np.maximum(np.maximum(lower - scores, scores - upper), 0)
    primal = costs @ distances ** (1 + squared)
    dual = beta[beta > 0] @ lower[beta > 0] + beta[beta < 0] @ upper[beta < 0]
    dual -= beta @ (beta / costs) / 4 if squared else 0
    assert squared or (np.abs(beta) <= costs).all()
    if solver is lasso:
        assert np.abs(pulls).max() <= 1 + 1e-9
        primal += np.abs(w).sum()
    else:
        primal, dual = primal + w @ w / 2, dual - pulls @ pulls / 2
    return found, (primal - dual) / primal if primal else 0


METHODS = [(newton, False), (newton, True), (lasso, True)]
SHAPES = {
    "tall: a factor over the features": (700, 9, 1),
    "tall and sparse": (700, 60, 0.1),
    "wide: a factor over the rows": (30, 300, 1),
    "wide and sparse": (60, 900, 0.03),
    "large: conjugate gradients, or descent on columns": (600, 250, 1),
    "large and sparse": (2700, 2700, 0.003),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize(("solver", "squared"), METHODS, ids=["hinge", "squared", "l1"])
def test_newtons_methods_close_the_gap(shape, is_regression, solver, squared):
    X, problem = sample(*SHAPES[shape], squared, is_regression=is_regression)
    found, gap = solved(solver, X, problem, 1e-5)
    assert found.converged
    assert found.duality_gap == pytest.approx(gap, abs=1e-9)
    assert gap <= 1e-5


@pytest.mark.parametrize("density", [1, 0.2])
@pytest.mark.parametrize("squared", [False, True])
def test_a_working_set_of_rows_ends_at_the_optimum_of_all(density, squared):
    X, problem = sample(8000, 20, density, squared, C=10)
    is_positive = X @ np.cos(np.arange(20)) > 0.1
    lower, upper = np.where(is_positive, 1, -np.inf), np.where(is_positive, np.inf, -1)
    found, gap = solved(newton, X, problem._replace(lower=lower, upper=upper), 1e-6)
    assert np.count_nonzero(found.beta) < 8000 / 6
    assert found.duality_gap == pytest.approx(gap, abs=1e-9)
    assert gap <= 1e-6


@pytest.mark.parametrize("shape", [(300, 600, 1), (2700, 9000, 0.001)], ids=str)
@pytest.mark.parametrize("is_regression", [False, True])
@pytest.mark.parametrize("squared", [False, True])
def test_coordinate_descent_closes_the_gap_on_wide_data(shape, is_regression, squared):
    X, problem = sample(*shape, squared, C=0.3, is_regression=is_regression)
    found, gap = solved(coordinates, X, problem, 1e-5)
    assert found.converged
    assert found.duality_gap == pytest.approx(gap, abs=1e-9)


def test_coordinate_descent_soon_leaves_unscaled_columns_to_newton():
    X, problem = sample(500, 20, 1, True)
    found, gap = solved(coordinates, X * np.logspace(0, 4, 20), problem, 1e-5)
    assert not found.converged
    assert found.n_steps < 30
    assert found.duality_gap == pytest.approx(gap)


@given(
    n=st.integers(1, 40),
    d=st.integers(1, 40),
    density=st.sampled_from([0.1, 1]),
    C=st.sampled_from([0.01, 1.0, 100.0]),
    is_regression=st.booleans(),
    method=st.sampled_from(METHODS),
    seed=st.integers(0, 100),
)
def test_any_small_problem_is_solved(n, d, density, C, is_regression, method, seed):
    X, problem = sample(n, d, density, method[1], C=C, is_regression=is_regression, seed=seed)
    found, gap = solved(method[0], X, problem, 1e-6)
    assert found.converged
    assert gap <= 1.01e-6
