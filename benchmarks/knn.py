"""Exact search, beside the best of scikit-learn and beside FAISS."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import datasets
from harness import Harness, Row, seconds, times_faster
from judge import nearest_rows, share_exact

# The trees always work in float64.
_PEER_SETTINGS = [
    ("brute", "float64"),
    ("brute", "float32"),
    ("kd_tree", "float64"),
    ("ball_tree", "float64"),
]


def letter_and_mnist(harness: Harness, folder: Path) -> Iterator[Row]:
    for name, data in [("letter", datasets.letter(folder)), ("MNIST", datasets.mnist(folder))]:
        ours = harness.run("knn", data)
        peers = {
            f"{algorithm}, {dtype}": harness.run(
                "sklearn_knn", data, algorithm=algorithm, dtype=dtype
            )
            for algorithm, dtype in _PEER_SETTINGS
        }
        best = min(peers, key=lambda key: peers[key].seconds)
        truth = nearest_rows(data.X, data.X_test)
        mine, theirs = (
            f"{seconds(side)}, {share_exact(side.answer, truth, data):.2%} exact"
            for side in (ours, peers[best])
        )
        ratio = times_faster(ours, peers[best])
        yield Row(f"exact 3-NN, {name}", mine, f"scikit-learn ({best}): {theirs}", ratio)


def gallery(harness: Harness, folder: Path) -> Iterator[Row]:
    """Nearly all the variance is noise, so no search can skip any part of the gallery."""
    random, y = np.random.default_rng(0), np.arange(101_000) % 1000
    X = (
        0.3 * random.standard_normal((1000, 384))[y] + random.standard_normal((len(y), 384))
    ).astype("f4")
    ours = harness.run("model_search", datasets.Split(X[1000:], y[1000:], X[:1000], y[:1000]))
    stored, queries = np.split(ours.details["embedded"], [100_000])
    peer = harness.run("faiss_search", datasets.Split(stored, y[1000:], queries, y[:1000]))
    equal = f"{np.mean(ours.answer == peer.answer):.2%} as FAISS's"
    for task, key in [("one query", "one_seconds"), ("1,000 queries", "batch_seconds")]:
        mine, theirs = (replace(side, seconds=float(side.details[key])) for side in (ours, peer))
        yield Row(
            f"`Model.search` among 100,000 × 384, {task}",
            f"{seconds(mine)}, {equal}",
            f"FAISS, exact: {seconds(theirs)}",
            times_faster(mine, theirs),
        )
