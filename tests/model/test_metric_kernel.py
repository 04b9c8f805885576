"""On a table, `auto` is built around the metric kernel, which needs no folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_friedman1

from marginlearn import MetricKernelClassifier, MetricKernelRegressor, Model

X, Y = make_friedman1(700, noise=0.5, random_state=0)
TABLE = pd.DataFrame(X, columns=[*"abcdefghij"]).assign(y=Y, high=Y > 14)
TRAIN, TEST = TABLE[:300], TABLE[300:].reset_index(drop=True)
QUICK = {"n_steps": 20}


@pytest.fixture
def sizes(monkeypatch):
    """The number of rows in each fit of a metric kernel."""
    found = []
    for kind in (MetricKernelClassifier, MetricKernelRegressor):
        monkeypatch.setattr(
            kind, "fit", lambda self, X, y, fit=kind.fit: found.append(len(X)) or fit(self, X, y)
        )
    return found


@pytest.mark.parametrize(("part", "other"), [({"target": "y"}, "high"), ({"label": "high"}, "y")])
def test_auto_fits_it_once_to_choose_and_score_and_once_on_all_rows(part, other, sizes):
    info = Model().fit(TRAIN, **part, ignore=other, set=QUICK).info()
    assert (info["method"], info["metric"], sizes) == ("metric-kernel", "rfm", [240, 300])
    scores = Model().fit(TRAIN, **part, ignore=other, test=TEST, set=QUICK).info()["test"]
    key = "rmse" if "target" in part else "log_loss"
    assert sizes[2:] == [300]
    assert scores["model"][key] < 0.8 * scores["best_unlearned"][key]


def test_rows_of_one_group_never_predict_each_other():
    # Each row comes four times, and its class is noise.
    copies = (
        TABLE[:80]
        .drop(columns="y")
        .assign(high=np.arange(80) % 2, group=range(80))
        .loc[[*range(80)] * 4]
    )
    model = Model("metric-kernel").fit(copies, "high", group="group", set=QUICK)
    assert max(each["accuracy"] for each in model.info()["validation"] if each["accuracy"]) < 0.75
    assert model.predict(TEST)["confidence"].mean() < 0.7


def test_the_head_is_the_estimator_and_its_intervals_cover(tmp_path):
    Model("metric-kernel").fit(TRAIN, target="y", ignore="high", set=QUICK).save(tmp_path / "m")
    found = Model.load(tmp_path / "m").predict(TEST, coverage=0.8)
    expected = (
        MetricKernelRegressor(trees=True, random_state=0, **QUICK)
        .fit(X[:300], Y[:300])
        .predict(X[300:])
    )
    np.testing.assert_allclose(found["prediction"], expected, atol=0.05)
    assert TEST["y"].between(found["low"], found["high"]).mean() == pytest.approx(0.8, abs=0.07)


def test_an_explanation_names_the_row_that_differs_only_in_idle_columns():
    model = Model("metric-kernel").fit(TRAIN, target="y", ignore="high")
    asked = TRAIN[7:8].assign(**dict.fromkeys("fghij", 0.5))
    explained = model.predict(asked, explain=True, keep_index=False).iloc[0]
    assert explained["row_1"] == 7
    assert set(explained[["column_1", "column_2", "column_3"]]) < set("abcde")
