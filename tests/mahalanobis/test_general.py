import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning

from marginlearn import PairMetric, TripletMetric
from marginlearn.constraints import draw_pairs, draw_triplets

import reference
from samples import blobs

REGULARIZERS = ["identity", "frobenius", "trace"]


def solved(kind, X, y, count, seed=0, **settings):
    """Fit the learner, and return it with its constraints' excesses as a function of distances.

    Those distances are squared.
    """
    if kind is PairMetric:
        pairs, similar = draw_pairs(y, count, random_state=seed)
        learner = PairMetric(**settings).fit_pairs(X, pairs, similar)
        near, far = learner.bounds_
        return learner, lambda D: [D(pairs[similar]) - near, far - D(pairs[~similar])]
    triplets = draw_triplets(y, count, random_state=seed)
    learner = TripletMetric(**settings).fit_triplets(X, triplets)
    return learner, lambda D: [learner.margin_ + D(triplets[:, :2]) - D(triplets[:, ::2])]


def optimum(learner, excesses, X):
    M, D = reference.convex_metric(X, learner.form == "diagonal")
    centre = np.eye(X.shape[1]) * (learner.regularizer == "identity")
    r = cp.trace(M) if learner.regularizer == "trace" else cp.sum_squares(M - centre)
    if learner.slack_cost == np.inf:
        problem = cp.Problem(cp.Minimize(r), [each <= 0 for each in excesses(D)])
    else:
        slack = sum(cp.sum(cp.pos(each)) for each in excesses(D))
        problem = cp.Problem(cp.Minimize(r + learner.slack_cost_ * slack))
    return problem.solve(solver=cp.CLARABEL)


def regulariser_and_hinges(learner, excesses, X):
    M = learner.get_mahalanobis_matrix()
    centre = np.eye(len(M)) * (learner.regularizer == "identity")
    r = np.trace(M) if learner.regularizer == "trace" else np.square(M - centre).sum()
    found = np.concatenate(excesses(lambda pairs: reference.squared(M, X, pairs)))
    return r, np.maximum(found, 0)


@pytest.mark.parametrize("kind", [PairMetric, TripletMetric])
@pytest.mark.parametrize("regularizer", REGULARIZERS)
@pytest.mark.parametrize("form", ["full", "diagonal"])
@pytest.mark.parametrize("cost", ["auto", 0.01, 100])
def test_the_penalised_problem_reaches_cvxpys_optimum(kind, regularizer, form, cost):
    X, y = blobs(60, 5)
    learner, excesses = solved(kind, X, y, 150, regularizer=regularizer, form=form, slack_cost=cost)
    r, hinges = regulariser_and_hinges(learner, excesses, X)
    assert learner.objective_ == pytest.approx(r + learner.slack_cost_ * hinges.sum())
    assert learner.objective_ == pytest.approx(optimum(learner, excesses, X), rel=0.002)


@pytest.mark.parametrize("kind", [PairMetric, TripletMetric])
@pytest.mark.parametrize("regularizer", REGULARIZERS)
def test_columns_in_very_different_units_reach_it_too(kind, regularizer):
    X, y = load_wine(return_X_y=True)
    learner, excesses = solved(kind, X, y, 100, regularizer=regularizer)
    scale = np.sqrt(X.var(axis=0).sum())  # CVXPY needs numbers near 1.
    twin, excesses = solved(kind, X / scale, y, 100, regularizer=regularizer)
    assert learner.objective_ == pytest.approx(optimum(twin, excesses, X / scale), rel=0.01)


@given(
    st.sampled_from([PairMetric, TripletMetric]),
    st.sampled_from(REGULARIZERS),
    st.sampled_from(["full", "diagonal"]),
    st.integers(4, 20),
    st.integers(0, 999),
)
@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")  # CVXPY's own warning
def test_hard_constraints_hold_at_the_optimum_or_are_refused_where_cvxpy_finds_none(
    kind, regularizer, form, count, seed
):
    X, y = blobs(30, 5, seed=seed)
    sizes = {"bounds": (4, 9)} if kind is PairMetric else {"margin": 5}
    settings = {"regularizer": regularizer, "form": form, **sizes}
    soft, excesses = solved(kind, X, y, count, seed, **settings)
    best = optimum(soft.set_params(slack_cost=np.inf), excesses, X)
    if best == np.inf:
        with pytest.raises(ValueError, match=r"No metric meets all .* finite slack_cost"):
            solved(kind, X, y, count, seed, slack_cost=np.inf, **settings)
    else:
        learner, _ = solved(kind, X, y, count, seed, slack_cost=np.inf, **settings)
        r, hinges = regulariser_and_hinges(learner, excesses, X)
        assert not hinges.any()
        assert r == pytest.approx(best, rel=0.005, abs=1e-6)


def test_contradictory_hard_constraints_are_refused():
    X = blobs()[0]
    with pytest.raises(ValueError, match="No metric meets"):
        TripletMetric(slack_cost=np.inf).fit_triplets(X, [[0, 1, 2], [0, 2, 1]])
    with pytest.raises(ValueError, match="No metric meets"):
        PairMetric(bounds=(1, 2), slack_cost=np.inf).fit_pairs(X, [[0, 1], [1, 0]], [True, False])


def test_constraints_that_hold_already_leave_euclidean_distance():
    learner = PairMetric(bounds=(2, 3)).fit_pairs(
        [[0, 0], [1, 0], [0, 5]], [[0, 1], [0, 2]], [1, 0]
    )
    np.testing.assert_allclose(learner.get_mahalanobis_matrix(), np.eye(2), atol=1e-12)


def test_too_few_steps_warn():
    with pytest.warns(ConvergenceWarning, match="raise max_iter"):
        assert not TripletMetric(max_iter=1).fit(*blobs()).converged_


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        (PairMetric(bounds=(4, 1)), "swap the two"),
        (PairMetric(bounds=3), "two squared distances"),
        (PairMetric(regularizer="frobenious"), "Did you mean 'frobenius'"),
        (PairMetric(slack_cost=0), "above 0"),
        (TripletMetric(margin=-1), "above 0"),
        (TripletMetric(margin=1e200), "far from any squared distance"),
        (TripletMetric(n_components=1, slack_cost=np.inf), "would break hard constraints"),
    ],
    ids=str,
)
def test_bad_settings_are_named(learner, message):
    with pytest.raises(ValueError, match=message):
        learner.fit(*blobs())
