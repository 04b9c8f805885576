"""Index the training rows and find each test row's 3 nearest, beside scikit-learn's best."""

from collections.abc import Iterator
from pathlib import Path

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
