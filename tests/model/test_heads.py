import numpy as np
import pytest
from sklearn import svm
from sklearn.datasets import make_circles

from marginlearn import Model

from samples import blobs


def test_the_search_finds_a_gamma_far_from_the_default():
    X = np.random.default_rng(0).uniform(0, 6, (900, 2))
    y = X.astype(int).sum(axis=1) % 2  # a chessboard
    chosen, default = (Model("svm").fit(X, y, set=s).info() for s in [{}, {"gamma": "scale"}])
    assert chosen["settings"]["gamma"] >= 4 / (2 * X.var())
    assert chosen["test"]["model"]["accuracy"] > default["test"]["model"]["accuracy"] + 0.15


@pytest.mark.parametrize(("method", "peer"), [("svm", svm.SVC), ("linear-svm", svm.LinearSVC)])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_a_head_answers_as_scikit_learn_does_at_the_reported_settings(method, peer, n_classes):
    X, y = blobs(300, 4, n_classes, apart=1)
    model = Model(method).fit(X[:200], y[:200])
    settings = {k: v for k, v in model.info()["settings"].items() if k in peer().get_params()}
    settings.pop("probability", None)
    expected = peer(**settings).fit(model.embed(X[:200]), y[:200]).predict(model.embed(X[200:]))
    found = model.predict(X[200:])
    assert found["prediction"].tolist() == expected.tolist()
    confidence = found["confidence"].groupby(expected == y[200:]).mean()
    assert 0 < confidence[False] < confidence[True] < 1


def test_given_settings_are_kept():
    X, y = make_circles(100, noise=0.05, random_state=0)
    settings = (
        Model("svm").fit(X, y, set={"C": 7, "kernel": "poly", "degree": 2}).info()["settings"]
    )
    assert (settings["C"], settings["kernel"], settings["degree"]) == (7, "poly", 2)
