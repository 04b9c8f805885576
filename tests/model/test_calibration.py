"""Rates and probabilities hold on new rows, even where the metric has learned its own by heart."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import normalized_mutual_info_score
from sklearn.neighbors import KNeighborsClassifier

from marginlearn import Model
from marginlearn.model.calibration.thresholds import excess_by_rank, with_excess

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


def test_an_excess_shifts_the_quantiles_and_does_not_widen_them():
    seen, noise = np.random.default_rng(0).normal(10, 1, (2, 20_000))
    excess = excess_by_rank(noise[:2000] + 3, seen[:2000], seen[:2000])
    found = np.quantile(with_excess(seen, seen[:2000], excess), [0.5, 0.95])
    assert found == pytest.approx(stats.norm(13).ppf([0.5, 0.95]), abs=0.1)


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
