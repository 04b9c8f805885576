"""LMNN with 3 target neighbours, beside PyLMNN and metric-learn at their defaults."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import datasets
from harness import Harness, Result, Row, seconds, times_faster
from judge import knn_error, lmnn_objective


def letter(harness: Harness, folder: Path) -> Iterator[Row]:
    published = datasets.letter(folder)
    data = published._replace(X=datasets.without_ties(published.X))
    peer, theirs, race = _race(harness, "letter, 16,000 rows", data)
    yield race

    default, long = harness.run("lmnn", data), harness.run("lmnn", data, tol=0, max_iter=2000)
    objective, best = (lmnn_objective(each.answer, data.X, data.y) for each in (default, long))
    yield Row(
        "the same: default fit", _outcome(default, objective), theirs, times_faster(default, peer)
    )
    gap = f"the default ends {objective / best - 1:.3%} above"
    yield Row("the same: `tol=0, max_iter=2000`", _outcome(long, best), "", gap)

    euclidean = f"Euclidean: error {knn_error(np.eye(data.X.shape[1]), published):.2%}"
    for n_passes in [1, 5]:
        fit = harness.run("lmnn", published, n_passes=n_passes)
        ours = f"{seconds(fit)}, error {knn_error(fit.answer, published):.2%}"
        yield Row(f"letter: test error, `n_passes={n_passes}`", ours, euclidean)


def wide(harness: Harness, folder: Path) -> Iterator[Row]:
    """Two Gaussian classes with centres from N(0, 1) and unit noise."""
    harness, random = replace(harness, patience=0.3), np.random.default_rng(0)
    y = random.permutation(1600) % 2
    X = random.standard_normal((2, 1000))[y] + random.standard_normal((1600, 1000))
    peer, theirs, race = _race(
        harness, "two blobs, 1,600 × 1,000", datasets.Split(X, y, X[:1], y[:1])
    )
    yield race
    default = harness.run("lmnn", datasets.Split(X, y, X[:1], y[:1]))
    ours = _outcome(default, lmnn_objective(default.answer, X, y))
    yield Row("the same: default fit", ours, theirs, times_faster(default, peer))


def _race(harness: Harness, name: str, data: datasets.Split) -> tuple[Result, str, Row]:
    """PyLMNN's fit, its outcome in words, and the row of our shortest fit that does as well."""
    peer = harness.run("pylmnn", data)
    goal = lmnn_objective(peer.answer, data.X, data.y)
    theirs = f"PyLMNN: {_outcome(peer, goal)}"
    # Each try is a whole fit, from checking the input to the final exact objective.
    for max_iter in itertools.count(1):
        short = harness.run("lmnn", data, max_iter=max_iter)
        if (reached := lmnn_objective(short.answer, data.X, data.y)) <= goal or max_iter == 50:
            break
    task = f"{name}: reach the peer's objective (`max_iter={max_iter}`)"
    return peer, theirs, Row(task, _outcome(short, reached), theirs, times_faster(short, peer))


def letter_4k(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.letter(folder)
    data = data._replace(X=datasets.without_ties(data.X[:4000]), y=data.y[:4000])
    ours, peer = harness.run("lmnn", data), harness.run("metric_learn", data)
    mine, theirs = (
        _outcome(fit, lmnn_objective(fit.answer, data.X, data.y)) for fit in (ours, peer)
    )
    yield Row(
        "letter, 4,000 rows: default fit", mine, f"metric-learn: {theirs}", times_faster(ours, peer)
    )


def mnist(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.mnist(folder)
    product = harness.run("product", data)
    euclidean = f"Euclidean: error {knn_error(np.eye(data.X.shape[1]), data):.2%}"
    peer = f"{euclidean}; an n × n × d float32 product: {seconds(product)}"
    # The second setting did best on validation folds of the training rows.
    for name, settings in [
        ("default fit", {}),
        ("`n_passes=2, tol=0.01`", {"n_passes": 2, "tol": 0.01}),
    ]:
        fit = harness.run("lmnn", data, **settings)
        above_data = (fit.peak_bytes - data.X.nbytes - data.X_test.nbytes) / 1e6
        error = knn_error(fit.answer, data)
        ours = f"{seconds(fit)}, error {error:.2%}, {above_data:,.0f} MB above the data"
        ratio = f"the time of {fit.seconds / product.seconds:.1f} products"
        yield Row(f"MNIST, 60,000 × 164: {name}", ours, peer, ratio)


def _outcome(fit: Result, objective: float) -> str:
    return f"{seconds(fit)}, objective {objective:{',.0f' if objective >= 100 else '.3g'}}"
