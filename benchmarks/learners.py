"""The other linear learners beside their peers, and LMNN's own classifiers beside a plain vote."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datasets
from harness import Harness, Result, Row, seconds, times_faster
from judge import knn_error, knn_rmse, mmc_objective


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


def catalogue(harness: Harness, folder: Path) -> Iterator[Row]:
    """RCA, LSML, SDML and SCML beside metric-learn's."""
    letter = datasets.letter(folder)
    tasks = {"4,000 letter rows": letter._replace(X=letter.X[:4000], y=letter.y[:4000])}
    tasks |= {name: datasets.table(folder, name) for name in ["cells", "spambase"]}
    for task, data in tasks.items():
        sides = {
            name: (
                harness.run("from_labels", data, name=name),
                harness.run("metric_learn_labels", data, name=f"{name}_Supervised"),
            )
            for name in ["RCA", "SCML"]
        }
        sides["LSML"] = tuple(
            harness.run(side, data) for side in ["from_quadruplets", "metric_learn_quadruplets"]
        )
        # At its own default, metric-learn's SDML has no optimum on any of these, and fails.
        sdml = harness.run("from_pairs", data, name="SDML")
        balance = float(sdml.details["balance"])
        sides["SDML"] = (
            sdml,
            harness.run("metric_learn_pairs", data, name="SDML", balance_param=balance),
        )
        for name, (ours, peer) in sides.items():
            theirs = f"metric-learn: {_outcome(peer, data)}"
            yield Row(f"`{name}`, {task}", _outcome(ours, data), theirs, times_faster(ours, peer))


def mlkr(harness: Harness, folder: Path) -> Iterator[Row]:
    for name in ["concrete", "wine", "compactiv"]:
        data = datasets.table(folder, name)
        data = data._replace(X=data.X[:1000], y=data.y[:1000])
        ours, peer = (
            harness.run(side, data, name="MLKR") for side in ["from_labels", "metric_learn_labels"]
        )
        mine, theirs = (
            f"{seconds(fit)}, RMSE {knn_rmse(fit.answer, data):.3g}" for fit in (ours, peer)
        )
        task = f"`MLKR`, {len(data.X):,} rows of {name}"
        yield Row(task, mine, f"metric-learn: {theirs}", times_faster(ours, peer))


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
    if not np.isfinite(fit.answer).all():
        return f"{seconds(fit)}, fails"
    return f"{seconds(fit)}, error {knn_error(fit.answer, data):.2%}"
