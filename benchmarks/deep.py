"""The triplet loss beside pytorch-metric-learning's, and `DeepMetric` on a table."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datasets
from harness import Harness, Result, Row, seconds, times_faster


def batch(size: int, per_class: int) -> datasets.Split:
    X, y = np.random.default_rng(0).standard_normal((size, 128)), np.arange(size) // per_class
    return datasets.Split(X, y, X, y)


def triplet(harness: Harness, folder: Path) -> Iterator[Row]:
    for size, per_class in [(256, 8), (1800, 40)]:
        data = batch(size, per_class)
        ours, peer = (
            harness.run(side, data, device=harness.device) for side in ["triplet", "pml_triplet"]
        )
        gap = np.linalg.norm(ours.answer - peer.answer) / np.linalg.norm(peer.answer)
        leaner = peer.details["added_bytes"] / ours.details["added_bytes"]
        yield Row(
            f"semi-hard triplet loss, batch {size:,}, forward and backward",
            f"{_outcome(ours)}, gradient within {gap:.0e}",
            f"pytorch-metric-learning: {_outcome(peer)}",
            times_faster(ours, peer) + (f", in 1/{leaner:.0f} of the memory" if size > 256 else ""),
        )


def letter(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.letter(folder)
    fit = harness.run("deep_metric", data, device=harness.device)
    error = np.mean(fit.answer != data.y_test)
    yield Row("`DeepMetric()`, letter", f"{seconds(fit)}, 1-NN error {error:.2%}")


def _outcome(result: Result) -> str:
    megabytes = result.details["added_bytes"] / 1e6
    return f"{seconds(result)}, {megabytes:,.0f} MB, loss {result.details['loss']:.6f}"
