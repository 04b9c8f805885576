"""Rates and probabilities hold on new rows, even where the metric has learned its own by heart."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

from marginlearn import Model
from marginlearn.model.calibration.thresholds import (
    excess_by_rank,
    has_artificial_copies,
    with_excess,
)

from samples import blobs, embeddings


def overlapping(n, seed):
    X, y = embeddings(n, 20, seed)
    return np.hstack([X, np.zeros((n, 60))]) + 0.45 * np.random.default_rng(
        seed + 9
    ).standard_normal((n, 100)), y


NEW, TRUTH = overlapping(3000, 1)


@pytest.fixture(
    scope="module", params=["none", "covariance", "adapter+blend", "logistic", "lmnn+clusters"]
)
def model(request):
    settings = {"n_passes": 1, "tol": 0.05} if "lmnn" in request.param else {}
    return Model(request.param).fit(*overlapping(800, 0), set=settings)


def calibration_error(found, truth):
    excess = found["confidence"] - (found["prediction"] == truth)
    return excess.groupby(np.ceil(5 * found["confidence"])).sum().abs().sum() / len(found)


@pytest.mark.slow
def test_confidence_is_the_chance_of_being_right(model):
    found = model.predict(NEW)
    assert calibration_error(found, TRUTH) < 0.06
    assert found["confidence"].std() > 0.1


@pytest.mark.parametrize("rate", [0.05, 0.3])
@pytest.mark.slow
def test_about_the_asked_share_of_known_rows_is_rejected(model, rate):
    assert (
        0.5 * rate < model.predict(NEW, reject=rate)["rejected"].mean() < min(2 * rate, rate + 0.1)
    )


@pytest.mark.slow
def test_about_the_asked_share_of_different_pairs_is_accepted(model):
    a, b = np.random.default_rng(0).integers(3000, size=(2, 20_000))
    found = model.verify(pd.DataFrame({"a": a, "b": b}), items=NEW, false_accept=0.02)
    assert 0.01 < found["same"][TRUTH[a] != TRUTH[b]].mean() < 0.035


def test_a_rejected_row_has_no_prediction_and_the_others_keep_theirs():
    X, y = blobs(300, apart=5)
    model, rows = Model("none").fit(X, y), np.vstack([X[:3], X[:1] + 100])
    found = model.predict(rows, reject=0.05)
    assert found["rejected"].tolist() == [False, False, False, True]
    assert found["prediction"].tolist() == [0, 1, 2, pd.NA]
    assert not model.predict(rows, reject=0)["rejected"].any()
    with pytest.warns(UserWarning, match="300 validation rows cannot show"):
        model.predict(rows, reject=1e-4)


@pytest.mark.slow
def test_the_rate_holds_where_the_metric_has_learned_its_rows_by_heart():
    """With 1,000 rows, the quantile's own standard error is 0.7 points, so splits are averaged."""
    models = [
        Model("covariance").fit(*overlapping(1000, seed), test=(NEW[:50], TRUTH[:50]))
        for seed in (2, 3, 4)
    ]
    assert 0.04 < np.mean([each.predict(NEW, reject=0.05)["rejected"] for each in models]) < 0.065


@pytest.mark.parametrize("known", [pytest.param("label", marks=pytest.mark.slow), "tags"])
def test_the_rate_holds_where_most_distances_tie_also_after_saving_and_edits(known, tmp_path):
    counts = np.random.default_rng(0).binomial(3, 0.2, (6000, 8))
    table, y = counts.astype(float), np.where(counts[:, 0] > 0, "some", "none")

    def share():
        model.save(tmp_path / "m")
        return Model.load(tmp_path / "m").predict(table[2000:], reject=0.25)["rejected"].mean()

    model = Model("none").fit(table[:1500], **{known: y[:1500]})
    assert 0.21 < share() < 0.29
    model.add(table[1500:2000], **{known: y[1500:2000]})
    assert 0.21 < share() < 0.29
    model.remove(range(800))
    assert 0.21 < share() < 0.29


def test_a_model_of_format_1_rejects_as_many_rows_as_in_the_first_release():
    formats = Path(__file__).with_name("formats")
    model, rows = Model.load(formats / "v1-covariance.model"), pd.read_csv(formats / "rows.csv")
    rows = rows.sample(400, replace=True, random_state=0, ignore_index=True)
    random = np.random.default_rng(0)
    for name in rows.select_dtypes("float"):
        rows[name] += random.normal(0, rows[name].std() / 2, len(rows))
    assert [model.predict(rows, reject=rate)["rejected"].sum() for rate in (0.1, 0.3)] == [134, 180]


def test_an_excess_shifts_the_quantiles_and_does_not_widen_them():
    seen, noise = np.random.default_rng(0).normal(10, 1, (2, 20_000))
    excess = excess_by_rank(noise[:2000] + 3, seen[:2000], seen[:2000])
    found = np.quantile(with_excess(seen, seen[:2000], excess), [0.5, 0.95])
    assert found == pytest.approx(stats.norm(13).ppf([0.5, 0.95]), abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("n_copied", [300, 1000])
def test_repeating_training_rows_leaves_the_rejected_rows_as_they_were(n_copied):
    X, y = blobs(4000, 6)
    once, twice = (
        Model("none").fit(X[rows], y[rows]).predict(X[1000:], reject=0.1)["rejected"]
        for rows in (np.arange(1000), np.arange(1000 + n_copied) % 1000)
    )
    assert (once != twice).mean() < 0.015 < once.mean()


@pytest.mark.parametrize("counts", [[2] * 500, [1] * 700 + [2] * 300, [1] * 900 + [8] * 100])
def test_a_doubled_file_or_a_repeated_class_has_artificial_copies(counts):
    assert has_artificial_copies(np.array(counts))


@pytest.mark.parametrize("n_values", [3, 50, 1000, 100_000])
def test_copies_that_come_by_chance_are_not_taken_for_artificial(n_values):
    for seed in range(50):
        drawn = np.random.default_rng(seed).integers(n_values, size=2000)
        assert not has_artificial_copies(np.unique(drawn, return_counts=True)[1])


def test_copies_within_a_group_do_not_make_every_new_row_look_strange():
    X, y = blobs(3200, 6)
    groups = np.repeat(np.arange(200), 3)
    model = Model("covariance").fit(X[groups], y[groups], group=groups)
    assert 0.03 < model.predict(X[200:], reject=0.1)["rejected"].mean() < 0.18


@pytest.mark.parametrize("n_new", [4, 15])
def test_an_open_set_model_finds_how_many_new_classes_there_are(n_new):
    model = Model("covariance", open_set=True).fit(*embeddings(600, 30))
    X, y = embeddings(20 * n_new, n_new, seed=1, first_class=30)
    clusters = model.cluster(X)["cluster"]
    assert normalized_mutual_info_score(y, clusters) > 0.9
    assert abs((clusters.value_counts() > 2).sum() - n_new) <= n_new // 5
    assert model.cluster(X, n_clusters=2)["cluster"].nunique() == 2


def test_edits_calibrate_again():
    X, y = overlapping(1600, 0)
    model = Model("covariance").fit(X[y < 5], y[y < 5]).add(X[y >= 5], y[y >= 5])
    found = model.predict(NEW, reject=0.1)
    assert 0.05 < found["rejected"].mean() < 0.16
    assert calibration_error(model.predict(NEW), TRUTH) < 0.06
    model.remove(np.flatnonzero(np.arange(1600) % 7))
    assert 0.04 < model.predict(NEW, reject=0.1)["rejected"].mean() < 0.2


def test_the_interval_is_that_of_scipys_paired_bootstrap():
    train, (X, y) = overlapping(400, 0), overlapping(500, 1)
    model, plain = (Model(method).fit(*train, test=(X, y)) for method in ("logistic", "none"))
    votes = KNeighborsClassifier(3, weights=lambda d: 1 + 1e-3 / d).fit(*train).predict(X)
    gains = (model.predict(X)["prediction"] == y).astype(float) - (votes == y)
    expected = stats.bootstrap(
        [gains], np.mean, method="percentile", random_state=0
    ).confidence_interval
    assert model.info()["intervals"]["accuracy"] == pytest.approx(list(expected), abs=0.007)
    assert model.info()["verdict"][0].startswith("The predictions use no learned distance")
    assert re.match("Accuracy is .* below unlearned logistic .* loss", plain.info()["verdict"][0])
