import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, r2_score
from sklearn.svm import SVR
from sklearn.utils.estimator_checks import parametrize_with_checks

from marginlearn import MetricKernelClassifier, MetricKernelRegressor
from marginlearn._base.errors import InputError

from samples import blobs, peak_megabytes

X, Y = make_friedman1(1300, noise=0.5, random_state=0)
TRAIN, TEST = slice(300), slice(300, None)
QUICK = {"n_steps": 10}


def not_repeats(estimator):
    reason = "Ranks, batches and leave-one-out count rows, whatever their weights."
    return {"check_sample_weight_equivalence_on_dense_data": reason}


@parametrize_with_checks(
    [MetricKernelClassifier(**QUICK), MetricKernelRegressor(trees=True, **QUICK)],
    expected_failed_checks=not_repeats,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("metric", ["full", "diagonal", "both"])
def test_a_learned_metric_beats_a_fixed_one_and_finds_the_columns(metric):
    model = MetricKernelRegressor(metric).fit(X[TRAIN], Y[TRAIN])
    fixed = SVR(C=30).fit(X[TRAIN], Y[TRAIN])
    assert 1 - model.score(X[TEST], Y[TEST]) < 0.6 * (1 - fixed.score(X[TEST], Y[TEST]))
    assert set(model.feature_importances_.argsort()[-5:]) == set(range(5))
    assert r2_score(Y[TRAIN], model.leave_one_out_) == pytest.approx(
        model.score(X[TEST], Y[TEST]), abs=0.03
    )
    moved = [
        np.linalg.norm(np.diff(model.transform([X[0], X[0] + 0.3 * e]), axis=0)) for e in np.eye(10)
    ]
    assert moved[3] > 2 * max(moved[5:])


@pytest.mark.parametrize("trees", [False, True])
def test_probabilities_come_near_the_true_ones(trees):
    chances = expit((Y - Y.mean()) / 2)
    y = np.random.default_rng(0).random(len(Y)) < chances
    found = MetricKernelClassifier(trees=trees).fit(X[:600], y[:600]).predict_proba(X[600:])[:, 1]
    assert log_loss(y[600:], found) < 1.15 * log_loss(y[600:], chances[600:])


def test_weights_decide_between_rows_that_contradict_each_other():
    rows, y = np.tile(X[:100], (2, 1)), np.append(Y[:100], Y[:100] + 10)
    model = MetricKernelRegressor(**QUICK).fit(rows, y, np.repeat([9, 1], 100))
    assert np.mean(model.predict(X[:100]) - Y[:100]) == pytest.approx(1, abs=0.3)


def test_rows_of_weight_zero_are_left_out():
    weighted = MetricKernelRegressor(**QUICK).fit(X[:99], Y[:99], np.arange(99) < 60)
    plain = MetricKernelRegressor(**QUICK).fit(X[:60], Y[:60])
    np.testing.assert_array_equal(weighted.leave_one_out_[60:], plain.predict(X[60:99]))


@pytest.mark.parametrize("most_rows", [8000, 400])
def test_the_result_does_not_depend_on_the_number_of_threads(most_rows):
    settings = {"trees": True, "max_exact_rows": most_rows, **QUICK}
    one, three = (
        MetricKernelClassifier(n_jobs=n, **settings).fit(X[:800], Y[:800] // 8) for n in (1, 3)
    )
    np.testing.assert_array_equal(one.predict_proba(X), three.predict_proba(X))


def test_local_machines_come_near_the_exact_one_and_gain_from_more_rows():
    rows = np.random.default_rng(0).random((3400, 3))
    y = np.sin(9 * rows[:, 0] * rows[:, 1]) * np.cos(9 * rows[:, 2])
    few, local, exact = (
        1
        - MetricKernelRegressor("diagonal", n_steps=30, max_exact_rows=most)
        .fit(rows[:n], y[:n])
        .score(rows[2400:], y[2400:])
        for n, most in [(600, 600), (2400, 1200), (2400, 2400)]
    )
    assert local < min(1.5 * exact, 0.3 * few)


@pytest.mark.parametrize("most_rows", [8000, 40])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_duplicates_constant_columns_and_any_scale_are_ordinary(scale, most_rows):
    rows = np.c_[np.arange(240) % 3, np.ones(240)] * scale
    settings = {"trees": True, "max_exact_rows": most_rows, **QUICK}
    assert (
        MetricKernelClassifier(**settings).fit(rows, np.arange(240) % 3).score(rows[:3], range(3))
        == 1
    )
    assert MetricKernelRegressor(**settings).fit(rows, rows[:, 0]).predict(
        rows[:3]
    ) / scale == pytest.approx([0, 1, 2], abs=0.05)


def test_nothing_to_learn_from_gives_the_mean_or_the_shares():
    rows = np.ones((60, 2))
    assert MetricKernelRegressor().fit(X[:60], np.full(60, 7.0)).predict(X[:1]) == 7
    assert MetricKernelRegressor().fit(rows, Y[:60]).predict(rows[:1]) == pytest.approx(
        Y[:60].mean(), 1e-3
    )
    shares = MetricKernelClassifier().fit(rows, np.arange(60) < 15).predict_proba(rows[:1])
    assert shares[0] == pytest.approx([0.75, 0.25], abs=0.02)


def test_a_long_tailed_target_is_fitted_without_bias():
    y = np.exp(3 * X[:, 0] + 0.5 * np.random.default_rng(0).standard_normal(len(X)))
    found = MetricKernelRegressor(**QUICK).fit(X[:800], y[:800]).predict(X[800:])
    assert found.mean() == pytest.approx(np.exp(3 * X[800:, 0] + 0.125).mean(), 0.06)


def test_many_classes_and_classes_of_one_row_work():
    random = np.random.default_rng(0)
    y = np.append(np.arange(400) % 50, 50)
    rows = 10 * random.standard_normal((51, 6))[y] + random.standard_normal((401, 6))
    assert (
        MetricKernelClassifier(**QUICK).fit(rows[100:], y[100:]).score(rows[:100], y[:100]) > 0.97
    )


@pytest.mark.parametrize("setting", [{"metric": "ful"}, {"n_steps": -1}, {"trees": "yes"}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        MetricKernelClassifier(**setting).fit(*blobs())


def test_progress_is_shown_on_request(capsys):
    MetricKernelClassifier(verbose=True, **QUICK).fit(*blobs())
    assert "Fitting kernels" in capsys.readouterr().err


@pytest.mark.slow
def test_memory_grows_linearly_with_the_rows():
    rows, y = make_friedman1(24_000, 5, random_state=0)
    model = MetricKernelRegressor(max_exact_rows=1000, n_jobs=1, **QUICK)
    small, large = (peak_megabytes(lambda n=n: model.fit(rows[:n], y[:n])) for n in (6000, 24_000))
    assert large < 4 * small < 600
