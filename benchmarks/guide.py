"""Score every learner at its defaults, and print the tables for docs/learners.md."""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_wine
from sklearn.metrics import normalized_mutual_info_score
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import marginlearn as ml

import datasets
from datasets import Split

LEARNERS = {
    "Euclidean": FunctionTransformer(),
    "`Covariance`, within classes": ml.Covariance(within_class=True, shrinkage="auto"),
    "`LMNN`": ml.LMNN(),
    "`EnergyClassifier`": ml.EnergyClassifier(),
    "`MultiMetricLMNN`": ml.MultiMetricLMNN(),
    "`KernelMetric(LMNN())`": ml.KernelMetric(ml.LMNN()),
    **{
        f"`{name}`": getattr(ml, name)()
        for name in [
            "NCA",
            "SCML",
            "LFDA",
            "RCA",
            "ITML",
            "LSML",
            "SDML",
            "MMC",
            "PairMetric",
            "TripletMetric",
        ]
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    folder = parser.parse_args().data
    tasks = {
        "letter": [datasets.letter(folder)],
        "digits": list(_folds(*load_digits(return_X_y=True))),
        "wine": [_standardised(fold) for fold in _folds(*load_wine(return_X_y=True))],
        "ORL": [datasets.orl(folder)],
    }
    print(f"| Error, and NMI | {' | '.join(tasks)} | Time on letter, over LMNN's |\n|{'---|' * 6}")
    _score(ml.LMNN(), tasks["wine"][0])
    unit = _score(ml.LMNN(), tasks["letter"][0])[2]
    for name, learner in LEARNERS.items():
        _score(learner, tasks["wine"][0])  # Compiling is not timed.
        means = [np.mean([_score(learner, fold) for fold in task], 0) for task in tasks.values()]
        cells = [
            f"{error:.1%}" + ("" if np.isnan(nmi) else f", {nmi:.2f}") for error, nmi, _ in means
        ]
        print(f"| {name} | {' | '.join(cells)} | {means[0][2] / unit:.1f} |", flush=True)


def _score(learner: Any, data: Split) -> tuple[float, float, float]:
    """The held-out error, the NMI of k-means on the held-out rows, and the seconds to fit."""
    start = time.perf_counter()
    fitted = clone(learner).fit(data.X, data.y)
    seconds = time.perf_counter() - start
    if is_classifier(fitted):
        return 1 - fitted.score(data.X_test, data.y_test), np.nan, seconds
    known, new = fitted.transform(data.X), fitted.transform(data.X_test)
    error = 1 - ml.NeighborsClassifier().fit(known, data.y).score(new, data.y_test)
    clusters = KMeans(len(set(data.y)), n_init=10, random_state=0).fit_predict(new)
    return error, normalized_mutual_info_score(data.y_test, clusters), seconds


def _folds(X: np.ndarray, y: np.ndarray) -> Iterator[Split]:
    for train, test in StratifiedKFold(shuffle=True, random_state=0).split(X, y):
        yield Split(X[train], y[train], X[test], y[test])


def _standardised(data: Split) -> Split:
    scale = StandardScaler().fit(data.X).transform
    return data._replace(X=scale(data.X), X_test=scale(data.X_test))


if __name__ == "__main__":
    main()
