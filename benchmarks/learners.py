"""MMC, ITML, LFDA and NCA beside their peers, and LMNN's own classifiers beside a plain vote."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datasets
from harness import Harness, Result, Row, seconds, times_faster
from judge import knn_error, mmc_objective


def mmc(harness: Harness, folder: Path) -> Iterator[Row]:
    for name, data in [("letter", datasets.letter(folder)), ("digits", datasets.digits())]:
        ours = harness.run("from_pairs", data, name="MMC", shrinkage=0)
        peer = harness.run("metric_learn_pairs", data, name="MMC")
        mine, theirs = (
            f"{seconds(fit)}, objective {mmc_objective(fit.answer, data):.2f}"
            for fit in (ours, peer)
        )
        task = f"`MMC(shrinkage=0)`, {name}, 5,000 + 5,000 pairs"
        yield Row(task, mine, f"metric-learn: {theirs}", times_faster(ours, peer))


def letter_4k(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.letter(folder)
    data = data._replace(X=data.X[:4000], y=data.y[:4000])
    for name, side, peer_side, library in [
        ("ITML", "from_pairs", "metric_learn_pairs", "metric-learn"),
        ("LFDA", "from_labels", "metric_learn_labels", "metric-learn"),
        ("NCA", "from_labels", "sklearn_nca", "scikit-learn"),
    ]:
        ours, peer = (harness.run(each, data, name=name) for each in (side, peer_side))
        theirs = f"{library}: {_outcome(peer, data)}"
        yield Row(
            f"`{name}`, 4,000 letter rows", _outcome(ours, data), theirs, times_faster(ours, peer)
        )


def letter(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.letter(folder)
    nca = harness.run("from_labels", data, name="NCA")
    yield Row(
        "`NCA`, 16,000 letter rows", f"{_outcome(nca, data)}, {nca.peak_bytes / 1e6:.0f} MB in all"
    )
    vote = f"LMNN and a vote: error {knn_error(harness.run('lmnn', data).answer, data):.2%}"
    for name in ["EnergyClassifier", "MultiMetricLMNN"]:
        fit = harness.run("classifier", data, name=name)
        error = np.mean(fit.answer != data.y_test)
        yield Row(f"`{name}`, letter: fit and predict", f"{seconds(fit)}, error {error:.2%}", vote)


def rings(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.rings()
    bent = harness.run("kernel_lmnn", data)
    yield Row(
        "`KernelMetric(LMNN())`, two rings among 8 columns of noise",
        f"{seconds(bent)}, error {np.mean(bent.answer != data.y_test):.2%}",
        f"linear LMNN: error {knn_error(harness.run('lmnn', data).answer, data):.2%}",
    )


def _outcome(fit: Result, data: datasets.Split) -> str:
    return f"{seconds(fit)}, error {knn_error(fit.answer, data):.2%}"
