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
        yield _beside_the_best(harness, name, data, _PEER_SETTINGS)


def shapes(harness: Harness, folder: Path) -> Iterator[Row]:
    """Synthetic points that suit scikit-learn: narrow ones its trees, and wide ones brute force."""
    random, harness = np.random.default_rng(0), replace(harness, patience=0.1)

    def around(n_centres: int, spread: float, n_rows: int, width: int) -> np.ndarray:
        centres = random.standard_normal((n_centres, width))[
            random.integers(n_centres, size=n_rows)
        ]
        return centres + spread * random.standard_normal((n_rows, width))

    trees, brute = _PEER_SETTINGS[2:], _PEER_SETTINGS[:2]
    for name, X, n_queries, settings in [
        ("uniform", random.uniform(size=(220_000, 2)), 20_000, trees),
        ("in 50 tight clusters", around(50, 1e-4, 220_000, 2), 20_000, trees),
        ("with 16 distinct rows", around(16, 0, 102_000, 4), 2000, trees),
        ("uniform", random.uniform(size=(102_000, 8)), 2000, trees),
        ("noise", random.standard_normal((50_500, 128)), 500, brute),
    ]:
        y = np.arange(len(X)) % 3
        data = datasets.Split(X[n_queries:], y[n_queries:], X[:n_queries], y[:n_queries])
        task = f"{len(data.X):,} × {X.shape[1]} {name}, {n_queries:,} queries"
        yield _beside_the_best(harness, task, data, settings, n_checked=200)


def _beside_the_best(
    harness: Harness,
    name: str,
    data: datasets.Split,
    settings: list[tuple[str, str]],
    n_checked: int | None = None,
) -> Row:
    ours = harness.run("knn", data)
    peers = {
        f"{algorithm}, {dtype}": harness.run("sklearn_knn", data, algorithm=algorithm, dtype=dtype)
        for algorithm, dtype in settings
    }
    best = min(peers, key=lambda key: peers[key].seconds)
    checked = data._replace(X_test=data.X_test[:n_checked])
    truth = nearest_rows(checked.X, checked.X_test)
    mine, theirs = (
        f"{seconds(side)}, {share_exact(side.answer[:n_checked], truth, checked):.2%} exact"
        for side in (ours, peers[best])
    )
    ratio = times_faster(ours, peers[best])
    return Row(f"exact 3-NN, {name}", mine, f"scikit-learn ({best}): {theirs}", ratio)


def one_row(harness: Harness, folder: Path) -> Iterator[Row]:
    """Pure noise, so that no search can skip any stored row."""
    harness, random = replace(harness, patience=0.4), np.random.default_rng(0)
    X, y = random.standard_normal((50_050, 768), np.float32), np.zeros(50_050)
    data = datasets.Split(X[50:], y[50:], X[:50], y[:50])
    sizes = [[n_rows, width] for n_rows in (1000, 50_000) for width in (32, 128, 384, 768)]
    ours, peer = (harness.run(side, data, shapes=sizes) for side in ["index_rows", "faiss_rows"])
    for (n_rows, width), equal in zip(sizes, ours.answer == peer.answer, strict=True):
        key = f"{n_rows}_{width}_seconds"
        mine, theirs = (replace(side, seconds=float(side.details[key])) for side in (ours, peer))
        yield Row(
            f"`Index.search` among {n_rows:,} × {width}, one query",
            f"{seconds(mine)}, {equal.mean():.2%} as FAISS's",
            f"FAISS, exact: {seconds(theirs)}",
            times_faster(mine, theirs),
        )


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
