import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.exceptions import ConvergenceWarning
from sklearn.neighbors import KNeighborsClassifier

from marginlearn import LMNN
from marginlearn.compute._threads import start_workers
from marginlearn.mahalanobis._lmnn import targets as choosing

import reference
from samples import blobs, peak_megabytes, signal_among_noise


@pytest.mark.parametrize(
    "settings",
    [{}, {"n_components": 2}, {"form": "diagonal"}, {"n_passes": 3}, {"push_weight": 0.9}],
    ids=str,
)
def test_the_reported_objective_counts_every_impostor(settings):
    X, y = blobs(60)
    lmnn = LMNN(**settings).fit(X, y)
    loss, _ = reference.lmnn_triple_loop(
        lmnn.components_, X, y, lmnn.target_neighbors_, lmnn.push_weight
    )
    assert lmnn.objective_ == pytest.approx(loss, rel=1e-9)
    assert lmnn.converged_


@pytest.mark.parametrize("apart", [0.1, 1.5])
def test_the_objective_stays_exact_when_the_solver_samples(apart):
    X, y = blobs(2500, 6, apart=apart)
    lmnn = LMNN().fit(X, y)
    expected = reference.lmnn_objective(lmnn.components_, X, y, lmnn.target_neighbors_)
    assert lmnn.objective_ == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("form", ["full", "diagonal"])
@pytest.mark.parametrize("push_weight", [0.2, 0.5])
def test_a_default_fit_comes_within_one_percent_of_the_convex_optimum(seed, form, push_weight):
    X, y = blobs(45, apart=1, seed=seed)
    lmnn = LMNN(form=form, push_weight=push_weight).fit(X, y)
    best = reference.lmnn_optimum(X, y, lmnn.target_neighbors_, push_weight, form == "diagonal")
    assert best * (1 - 1e-6) <= lmnn.objective_ <= best * 1.01


@pytest.mark.parametrize("init", ["identity", "pca", "lda", "random", np.eye(4) * 50], ids=str)
def test_every_start_reaches_the_same_optimum(init):
    X, y = blobs(apart=1)
    expected = LMNN().fit(X, y).objective_
    assert LMNN(init=init).fit(X, y).objective_ == pytest.approx(expected, rel=0.01)


def test_the_units_of_columns_do_not_change_the_optimum():
    X, y = load_wine(return_X_y=True)
    plain = LMNN().fit(X, y)
    rescaled = LMNN().fit(X * np.logspace(-8, 8, 13), y, target_neighbors=plain.target_neighbors_)
    assert rescaled.converged_
    assert rescaled.objective_ == pytest.approx(plain.objective_, rel=0.01)


@pytest.mark.parametrize("settings", [{}, {"n_components": 1}, {"form": "diagonal"}], ids=str)
def test_the_learned_distance_sees_through_noise(settings):
    (X, y), (X_new, y_new) = signal_among_noise(), signal_among_noise(seed=1)
    lmnn = LMNN(n_passes=2, **settings).fit(X, y)
    knn = KNeighborsClassifier(3)
    assert knn.fit(X, y).score(X_new, y_new) < 0.7
    assert knn.fit(lmnn.transform(X), y).score(lmnn.transform(X_new), y_new) > 0.95


def test_the_diagonal_form_weighs_each_feature():
    L = LMNN(form="diagonal").fit(*signal_among_noise()).components_
    np.testing.assert_array_equal(L, np.diag(np.diag(L)))
    assert L[0, 0] > 5 * np.diag(L)[1:].max()


@pytest.mark.parametrize("n_passes", [1, 2])
def test_a_diagonal_map_of_fewer_rows_is_the_optimum_on_the_strongest_features(n_passes):
    X, y = signal_among_noise(45)
    lmnn = LMNN(form="diagonal", n_components=2, n_passes=n_passes).fit(X[:, ::-1], y)
    rows, kept = np.nonzero(lmnn.components_)
    best = reference.lmnn_optimum(X[:, ::-1][:, kept], y, lmnn.target_neighbors_, diagonal=True)
    assert (rows.tolist(), kept[1]) == ([0, 1], 8)
    assert lmnn.objective_ == pytest.approx(best, rel=0.01)


def test_targets_are_the_nearest_of_the_class_with_ties_in_row_order():
    X, y = blobs(900)
    X = X.round()
    targets = LMNN(4).fit(X, y).target_neighbors_
    np.testing.assert_array_equal(targets, reference.target_neighbors(X, y, 4))


@pytest.mark.parametrize("small_class", [0, 2**24])
@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_targets_do_not_depend_on_the_search_or_the_units(small_class, scale, monkeypatch):
    monkeypatch.setattr(choosing, "_SMALL_CLASS", small_class)
    X, y = blobs(150, 7)
    awkward = np.column_stack([X * scale, np.full(150, 1e300 if small_class else 0)])
    with start_workers(2) as workers:
        found = choosing.choose_targets(awkward, y, 5, workers)
    np.testing.assert_array_equal(found, reference.target_neighbors(X, y, 5))


def test_a_second_pass_chooses_its_targets_in_the_first_ones_space():
    X, y = blobs()
    expected = reference.target_neighbors(LMNN().fit_transform(X, y), y, 3)
    np.testing.assert_array_equal(LMNN(n_passes=2).fit(X, y).target_neighbors_, expected)


def test_given_targets_are_the_ones_optimised():
    X, y = blobs(45)
    targets = np.column_stack([(np.arange(45) + 3) % 45, np.full(45, -1)])
    lmnn = LMNN().fit(X, y, target_neighbors=targets)
    np.testing.assert_array_equal(lmnn.target_neighbors_, targets)
    assert lmnn.objective_ == pytest.approx(reference.lmnn_optimum(X, y, targets), rel=0.01)


@pytest.mark.parametrize(
    ("target", "fault"),
    [(0, "is the row itself"), (1, "is in another class"), (90, "is not a row"), (-2, "not a row")],
)
def test_a_wrong_target_is_named(target, fault):
    targets = ((np.arange(90) + 3) % 90)[:, None]
    targets[0] = target
    with pytest.raises(ValueError, match=f"of row 0 .*{fault}"):
        LMNN().fit(*blobs(), target_neighbors=targets)


@pytest.mark.parametrize("size", [1, 3])
def test_a_small_class_gets_fewer_targets_and_still_acts_as_impostors(size):
    X, y = blobs(45)
    y = np.where(np.arange(45) < size, "Q", y.astype(str))
    with pytest.warns(UserWarning, match=f"Class 'Q' has {size} row") as caught:
        lmnn = LMNN(n_passes=2).fit(X, y)
    targets = lmnn.target_neighbors_
    assert len(caught) == 1
    assert (targets != np.arange(45)[:, None]).all()
    assert (targets[:size] >= 0).sum(axis=1).tolist() == [size - 1] * size
    assert lmnn.objective_ == pytest.approx(
        reference.lmnn_objective(lmnn.components_, X, y, targets)
    )


def test_three_classes_give_six_components_from_a_discriminant_start():
    L = LMNN(n_components=6, init="lda").fit(*blobs(150, 10, apart=0.5)).components_
    assert L.shape == (6, 10)
    assert np.linalg.matrix_rank(L) == 6


def test_a_solver_that_gives_up_says_so_and_a_warm_start_goes_on():
    X, y = blobs(200, 8, apart=0.5)
    lmnn, objectives = LMNN(max_iter=2, warm_start=True), []
    for _ in range(3):
        with pytest.warns(ConvergenceWarning, match="raise max_iter"):
            objectives.append(lmnn.fit(X, y).objective_)
    assert (lmnn.converged_, lmnn.n_iter_) == (False, 2)
    assert objectives[0] > objectives[1] > objectives[2]


@pytest.mark.parametrize("settings", [{}, {"n_components": 3}, {"form": "diagonal"}], ids=str)
@pytest.mark.slow
def test_the_number_of_threads_changes_no_bit(settings):
    X, y = blobs(5000, 40, 10, apart=0.6)
    one, two, three = (LMNN(n_jobs=n, tol=0.01, **settings).fit(X, y) for n in (1, 2, 3))
    np.testing.assert_array_equal(one.components_, two.components_)
    np.testing.assert_array_equal(one.components_, three.components_)
    assert one.objective_ == two.objective_ == three.objective_


@pytest.mark.filterwarnings("ignore:LMNN did not converge")
@pytest.mark.slow
def test_memory_is_far_below_n_squared_and_flat_across_steps():
    X, y = blobs(9000, 30, apart=0.1)
    LMNN().fit(X[:100], y[:100])
    short, long = (
        peak_megabytes(lambda steps=steps: LMNN(max_iter=steps, tol=0, n_jobs=2).fit(X, y))
        for steps in (30, 90)
    )
    assert short < 100  # One float32 matrix of all pairs is 324 MB.
    assert long < 1.5 * short


def test_progress_shows_only_when_asked(capsys):
    LMNN().fit(*blobs())
    assert capsys.readouterr() == ("", "")
    LMNN(verbose=True).fit(*blobs())
    out, err = capsys.readouterr()
    assert out == ""
    assert "LMNN" in err


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_neighbors": 0}, "n_neighbors must be a whole number"),
        ({"push_weight": 0}, "collapse"),
        ({"push_weight": 1.5}, "from 0 to 1"),
        ({"n_components": 5}, "ask for 4 at most"),
        ({"form": "diagnal"}, "Did you mean 'diagonal'"),
        ({"init": np.eye(3)}, r"init has shape \(3, 3\)"),
        ({"init": np.zeros((4, 4))}, "all zero"),
        ({"tol": float("nan")}, "tol must be a number"),
        ({"n_jobs": 0}, "number of jobs"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        LMNN(**settings).fit(*blobs())
