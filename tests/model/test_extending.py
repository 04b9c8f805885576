"""The examples in CONTRIBUTING.md are all that a new head or kind of supervision needs."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from marginlearn import Model, NearestClusterClassifier
from marginlearn.model import _model
from marginlearn.model.methods.heads import HEADS
from marginlearn.model.methods.heads.protocol import Head
from marginlearn.model.methods.method import Method
from marginlearn.model.supervision import KINDS, task_for
from marginlearn.model.supervision.triplets import Triplets

from samples import blobs, signal_among_noise


@pytest.fixture(scope="module")
def examples():
    text = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text("utf-8")
    names = {each.__name__: each for each in [Head, Method, NearestClusterClassifier, Triplets]}
    exec("\n".join(re.findall(r"```py\n(.*?)```", text, re.DOTALL)), names := names | {"np": np})
    return names


def test_a_new_head_fits_saves_and_predicts(examples, monkeypatch, tmp_path):
    monkeypatch.setitem(HEADS, "new", examples["ClustersHead"]())
    X, y = blobs(apart=20)
    Model("covariance+new").fit(X, y).save(tmp_path / "m")
    assert Model.load(tmp_path / "m").predict_proba(X).idxmax(axis=1).tolist() == y.tolist()


def test_a_new_kind_of_supervision_is_chosen_for_scored_saved_and_reported(
    examples, monkeypatch, tmp_path
):
    X, y = signal_among_noise(2400)
    rows = np.arange(2400).reshape(-1, 4)
    rows[:, 1] = rows[:, 0] + 3
    rows[:, 3] = rows[:, 0] + 1
    assert (y[rows[:, 0]] == y[rows[:, 1]]).all()
    table, keywords = pd.DataFrame(rows, columns=[*"abcd"]), {"quadruplet": [*"abcd"]}

    def with_the_new_keyword(given, by_id):
        given |= keywords
        return task_for(given, by_id)

    monkeypatch.setitem(KINDS, "quadruplet", examples["Quadruplets"])
    monkeypatch.setattr(_model, "task_for", with_the_new_keyword)
    Model().fit(table, items=X, report=tmp_path / "r.html").save(tmp_path / "m")
    info = Model.load(tmp_path / "m").info()
    assert (info["method"], info["examples"]) == ("itml", "600 quadruplets")
    assert info["verdict"][0].endswith("a clear gain.")
