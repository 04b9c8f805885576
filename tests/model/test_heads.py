import numpy as np
import pytest
from scipy.special import softmax
from sklearn import svm
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression

from marginlearn import Model

from samples import blobs


def test_the_search_finds_a_gamma_far_from_the_default():
    X = np.random.default_rng(0).uniform(0, 6, (900, 2))
    y = X.astype(int).sum(axis=1) % 2  # a chessboard
    chosen, default = (Model("svm").fit(X, y, set=s).info() for s in [{}, {"gamma": "scale"}])
    assert chosen["settings"]["gamma"] >= 4 / (2 * X.var())
    assert chosen["test"]["model"]["accuracy"] > default["test"]["model"]["accuracy"] + 0.15


@pytest.mark.parametrize(
    ("method", "peer"),
    [("svm", svm.SVC), ("linear-svm", svm.LinearSVC), ("logistic", LogisticRegression)],
)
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


def test_the_blend_is_the_mean_of_a_regression_and_two_soft_votes():
    X, y = blobs(400, 4, 4, apart=0.6)
    model = Model("covariance+blend").fit(X[:100], y[:100], set={"C": 2})
    shares = LogisticRegression(C=2).fit(X[:100], y[:100]).predict_proba(X[100:])
    for points in (X, model.embed(X)):
        for row, query in enumerate(points[100:]):
            squares = np.square(points[:100] - query).sum(axis=1)
            near = squares.argsort()[:30]
            votes = softmax(-squares[near] / (0.1 * points[:100].var(axis=0).sum()))
            shares[row] += np.bincount(y[near], votes, 4)
    is_clear = np.diff(np.sort(shares))[:, -1] > 0.01
    assert is_clear.mean() > 0.9
    assert (model.predict(X[100:])["prediction"] == shares.argmax(axis=1))[is_clear].all()
