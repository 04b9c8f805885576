"""The products that a job's answer needs, over its time, as a share of BLAS's float32 rate."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import datasets
import deep
import svm
from harness import Harness, Row


def shares(harness: Harness, folder: Path) -> Iterator[Row]:
    X = np.random.default_rng(0).standard_normal((8000, 784))
    peak = 2 * len(X) * X.size / harness.run("product", datasets.Split(X, X[:, 0], X, X)).seconds
    for task, operations, seconds in _jobs(harness, folder):
        ours = f"{operations / 1e9:,.1f} GFLOP in {seconds:.3g} s"
        share = f"{operations / seconds / peak:.0%}"
        yield Row(task, ours, f"GEMM: {peak / 1e9:.0f} GFLOP/s", share)


def _jobs(harness: Harness, folder: Path) -> Iterator[tuple[str, float, float]]:
    for name, data in [("letter", datasets.letter(folder)), ("MNIST", datasets.mnist(folder))]:
        fit = harness.run("lmnn_scans", data)
        yield f"`LMNN.fit`, {name}", 2 * int(fit.answer) * data.X.size, fit.seconds
    for name, data, settings in svm.large_problems(folder):
        found, width = harness.run("svc", data, **settings).details, data.X.shape[1]
        n_values = _kernel_values(data.y, found["support_"], found["dual_coef_"])
        yield f"`SVC.fit`, {name}", 2 * n_values * width, float(found["fit_seconds"])
        n_values = len(data.X_test) * len(found["support_"])
        yield f"`SVC.predict`, {name}", 2 * n_values * width, float(found["predict_seconds"])
    data = deep.batch(1800, 40)
    step = harness.run("own_loss", data, name="TripletLoss", n_classes=45, device="cpu")
    yield "triplet loss, batch 1,800", 4 * len(data.X) * data.X.size, step.seconds


def _kernel_values(y: np.ndarray, support: np.ndarray, coefficients: np.ndarray) -> int:
    """In each pair of classes, a row of the kernel for each of that pair's support vectors."""
    _, classes, sizes = np.unique(y, return_inverse=True, return_counts=True)
    slots, vectors = np.nonzero(coefficients)
    own = classes[support[vectors]]
    return int((sizes[own] + sizes[slots + (slots >= own)]).sum())
