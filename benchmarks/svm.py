"""Support vector machines, beside scikit-learn and scikit-learn-intelex."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.preprocessing import StandardScaler

import datasets
from harness import Harness, Result, Row, seconds, times_faster
from judge import linear_primal, svm_dual

_PEERS = {"scikit-learn": "sklearn_svc", "intelex": "intelex_svc"}
_LIBRARIES = ["marginlearn", "sklearn.svm"]


def large_problems(folder: Path) -> Iterator[tuple[str, datasets.Split, dict[str, float]]]:
    letter = datasets.letter(folder)
    for name, data, C, gamma in [
        ("letter", letter._replace(X=letter.X / 15, X_test=letter.X_test / 15), 10, 8),
        ("Fashion-MNIST, 10,000 rows", datasets.fashion(folder), 10, 0.01),
        ("a9a", datasets.libsvm(folder, "a9a"), 1, 0.05),
    ]:
        yield name, data, {"C": C, "gamma": gamma, "cache_size": 2000}


def large(harness: Harness, folder: Path) -> Iterator[Row]:
    for name, data, settings in large_problems(folder):
        ours, gamma = harness.run("svc", data, **settings), settings["gamma"]
        peers = {peer: harness.run(side, data, **settings) for peer, side in _PEERS.items()}
        reference = peers["scikit-learn"]
        mine, theirs = (
            svm_dual(each.details["support_"], each.details["dual_coef_"], data, gamma)
            for each in (ours, reference)
        )
        agreement = {
            "fit": f"dual objective {mine / theirs:.6f} of scikit-learn's",
            "predict": f"{np.mean(ours.answer == reference.answer):.2%} as scikit-learn's",
        }
        for step, quality in agreement.items():
            own, others = _step(ours, step), {peer: _step(peers[peer], step) for peer in peers}
            times = "; ".join(f"{peer}: {seconds(each)}" for peer, each in others.items())
            ratio = times_faster(own, min(others.values(), key=lambda each: each.seconds))
            yield Row(f"`SVC.{step}`, {name}", f"{seconds(own)}, {quality}", times, ratio)


def small(harness: Harness, folder: Path) -> Iterator[Row]:
    for name in ["heart_scale", "svmguide1"]:
        data = datasets.libsvm(folder, name)
        scale = StandardScaler().fit(data.X).transform
        # As many rows to predict as a fifth fold would hold.
        data = data._replace(X=scale(data.X), X_test=scale(data.X_test[: len(data.X) // 4]))
        ours, peer = (harness.run("svc_grid", data, library=each) for each in _LIBRARIES)
        mine = f"{seconds(ours)}, {np.mean(ours.answer == peer.answer):.2%} as scikit-learn's"
        task = f"`SVC`, a grid of 9 settings, {name}"
        yield Row(task, mine, f"scikit-learn: {seconds(peer)}", times_faster(ours, peer))


def mnist(harness: Harness, folder: Path) -> Iterator[Row]:
    data = datasets.mnist_pixels(folder)
    sides = [
        harness.run(side, data, C=10, gamma=0.02, cache_size=2000)
        for side in ["svc", "intelex_svc"]
    ]
    ours, peer = (_step(side, "fit") for side in sides)
    mine, theirs = (
        f"{seconds(side)}, accuracy {np.mean(side.answer == data.y_test):.2%}, "
        f"peak {side.peak_bytes / 1e9:.1f} GB"
        for side in (ours, peer)
    )
    yield Row("`SVC.fit`, MNIST, 60,000 rows", mine, f"intelex: {theirs}", times_faster(ours, peer))


def linear(harness: Harness, folder: Path) -> Iterator[Row]:
    for name, suffix in [("a9a", ""), ("w8a", ".gz")]:
        data = datasets.libsvm(folder, name, suffix)
        for loss in ["hinge", "squared_hinge"]:
            ours, peer = (
                _step(harness.run("linear_svc", data, library=each, loss=loss), "fit")
                for each in _LIBRARIES
            )
            mine, theirs = (
                f"{seconds(side)}, primal {linear_primal(side.answer, data, loss):,.2f}"
                for side in (ours, peer)
            )
            yield Row(
                f"`LinearSVC`, {name}, {loss}",
                mine,
                f"LIBLINEAR: {theirs}",
                times_faster(ours, peer),
            )


def _step(result: Result, step: str) -> Result:
    return replace(result, seconds=float(result.details[f"{step}_seconds"]))
