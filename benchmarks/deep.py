"""The losses and `DeepMetric` beside pytorch-metric-learning. Only `letter` reads any file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datasets
from harness import Harness, Result, Row, seconds, times_faster

# The rows of a batch, those of each class in it, and all classes.
_BATCHES = [(256, 8, 100), (1800, 40, 10_000)]
_LOSSES = {
    "triplet": "TripletLoss",
    "multi-similarity": "MultiSimilarityLoss",
    "proxy-anchor": "ProxyAnchorLoss",
    "arcface": "ArcFaceLoss",
}
_STEPS = 300


def batch(size: int, per_class: int) -> datasets.Split:
    X, y = np.random.default_rng(0).standard_normal((size, 128)), np.arange(size) // per_class
    return datasets.Split(X, y, X, y)


def losses(harness: Harness, folder: Path | None) -> Iterator[Row]:
    for name in _LOSSES.values():
        for size, per_class, n_classes in _BATCHES:
            settings = {"name": name, "n_classes": n_classes, "device": harness.device}
            data = batch(size, per_class)
            ours, peer = (harness.run(side, data, **settings) for side in ["own_loss", "pml_loss"])
            gap = np.linalg.norm(ours.answer - peer.answer) / np.linalg.norm(peer.answer)
            yield Row(
                f"`{name}`, batch {size:,}",
                f"{_outcome(ours)}, gradient within {gap:.0e}",
                f"pytorch-metric-learning: {_outcome(peer)}",
                times_faster(ours, peer),
            )


def training(harness: Harness, folder: Path | None) -> Iterator[Row]:
    data, shared = _curved_classes(), {"max_steps": _STEPS, "device": harness.device}
    for loss, name in _LOSSES.items():
        ours = harness.run("deep_metric", data, loss=loss, validation_fraction=0, **shared)
        peer = harness.run("pml_loop", data, name=name, **shared)
        theirs = f"a loop with pytorch-metric-learning: {_accuracy(peer, data)}"
        task = f'`DeepMetric(loss="{loss}")`, {_STEPS} steps'
        yield Row(task, _accuracy(ours, data), theirs, times_faster(ours, peer))


def letter(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.letter(folder)
    fit = harness.run("deep_metric", data, device=harness.device)
    yield Row("`DeepMetric()`, letter", _accuracy(fit, data))


def _curved_classes() -> datasets.Split:
    """50 classes in 8 dimensions, bent into 32 columns beside 32 of noise: 10,000 rows a side."""
    random = np.random.default_rng(0)
    y = random.integers(50, size=20_000)
    points = random.standard_normal((50, 8))[y] + 0.4 * random.standard_normal((20_000, 8))
    X = np.hstack(
        [np.sin(points @ random.normal(0, 0.5, (8, 32))), random.normal(size=(20_000, 32))]
    )
    return datasets.Split(X[:10_000], y[:10_000], X[10_000:], y[10_000:])


def _accuracy(fit: Result, data: datasets.Split) -> str:
    return f"{seconds(fit)}, 1-NN error {np.mean(fit.answer != data.y_test):.2%}"


def _outcome(result: Result) -> str:
    megabytes = result.details["added_bytes"] / 1e6
    return f"{seconds(result)}, {megabytes:,.0f} MB, loss {result.details['loss']:.6g}"
