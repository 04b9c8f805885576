import pytest

from marginlearn import LMNN
from marginlearn.mahalanobis._lmnn.solver import Solver

import reference
from samples import blobs


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["full", "diagonal"])
@pytest.mark.parametrize("is_start_rough", [False, True])
def test_it_reaches_cvxpys_optimum_from_any_start(seed, form, is_start_rough, monkeypatch):
    if is_start_rough:
        monkeypatch.setattr(Solver, "_n_steps", property(lambda solver: solver.max_iter))
    X, y = blobs(45, apart=1, seed=seed)
    lmnn = LMNN(solver="sdp", form=form, tol=1e-5, init="random").fit(X, y)
    targets = lmnn.target_neighbors_
    best = reference.lmnn_optimum(X, y, targets, diagonal=form == "diagonal")
    assert lmnn.objective_ == pytest.approx(best, rel=1e-4)
    assert lmnn.objective_ == pytest.approx(
        reference.lmnn_objective(lmnn.components_, X, y, targets)
    )


def test_it_leaves_a_start_of_low_rank_where_gradient_steps_in_the_map_stay():
    X, y = blobs(45, apart=1)
    start = [[1.0, 0, 0, 0]] * 4
    convex = LMNN(solver="sdp", init=start).fit(X, y)
    best = reference.lmnn_optimum(X, y, convex.target_neighbors_)
    assert convex.objective_ == pytest.approx(best, rel=1e-3)


def test_it_is_no_worse_than_lbfgs_when_the_impostors_are_sampled():
    X, y = blobs(2500, 3, apart=0.5)
    convex = LMNN(solver="sdp").fit(X, y)
    assert convex.converged_
    assert convex.objective_ <= LMNN().fit(X, y).objective_


@pytest.mark.parametrize("form", ["full", "diagonal"])
def test_fewer_components_keep_the_objective_exact(form):
    X, y = blobs(apart=1)
    convex, plain = (LMNN(solver=s, form=form, n_components=2).fit(X, y) for s in ["sdp", "lbfgs"])
    expected = reference.lmnn_objective(convex.components_, X, y, convex.target_neighbors_)
    assert convex.components_.shape == (2, 4)
    assert convex.objective_ == pytest.approx(expected)
    assert convex.objective_ <= 1.001 * plain.objective_
