"""What is timed. The harness runs this file, in whichever environment the side needs."""

import importlib
import itertools
import json
import os
import statistics
import sys
import tempfile
import time
import types
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from deep_sides import deep_metric, own_loss, pml_loop, pml_loss  # noqa: F401  (they are found by name)
from memory import process_bytes
from pairs import labelled_pairs, quadruplets

THREADS = int(os.environ["OMP_NUM_THREADS"])
_WARM_UP_ROWS = 500
# The median of a side's runs counts. A first run pays the system for fresh memory, so there are
# three unless they take long, and a quick side is repeated further.
_LONG_SECONDS = 25
_REPEAT_SECONDS = 5
_BUILT: dict[int, Any] = {}  # what is not timed, by its number of rows


def lmnn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, **settings: Any) -> np.ndarray:
    from marginlearn import LMNN

    return LMNN(n_jobs=THREADS, **settings).fit(X, y).components_


def lmnn_scans(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> int:
    """How many rows a default fit compares with all others, in search of impostors."""
    from marginlearn.mahalanobis._lmnn import solver

    scan, counts = solver.scan_impostors, []

    def counted(problem: Any, L: np.ndarray, anchors: np.ndarray, *rest: Any) -> Any:
        counts.append(len(anchors))
        return scan(problem, L, anchors, *rest)

    with mock.patch.object(solver, "scan_impostors", counted):
        lmnn(X, y, X_test)
    return sum(counts)


def pylmnn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    from scipy.optimize import minimize

    sys.modules["pylmnn.bayesopt"] = types.SimpleNamespace(find_hyperparams=None)
    from pylmnn import lmnn as module

    # Current SciPy refuses the matrix that PyLMNN gives it as a start.
    module.minimize = lambda x0, **rest: minimize(x0=x0.ravel(), **rest)
    learner = module.LargeMarginNearestNeighbor(random_state=0, n_jobs=THREADS)
    return learner.fit(X, y).components_


def metric_learn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    from metric_learn import LMNN

    return LMNN(random_state=0).fit(X, y).components_


def from_labels(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str) -> np.ndarray:
    import marginlearn

    return getattr(marginlearn, name)().fit(X, y).components_


def metric_learn_labels(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str) -> np.ndarray:
    import metric_learn

    learner = getattr(metric_learn, name)()
    seed = {"random_state": 0} if "random_state" in learner.get_params() else {}
    return learner.set_params(**seed).fit(X, y).components_


def sklearn_nca(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str) -> np.ndarray:
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    return NeighborhoodComponentsAnalysis(random_state=0).fit(X, y).components_


def from_pairs(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str, **settings: Any
) -> dict[str, Any]:
    import marginlearn

    learner, (pairs, similar) = getattr(marginlearn, name)(**settings), labelled_pairs(y)
    return _timed_map(lambda: learner.fit_pairs(X, pairs, similar))


def metric_learn_pairs(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str, **settings: Any
) -> dict[str, Any]:
    import metric_learn
    from sklearn.covariance import graphical_lasso

    # scikit-learn 1.5 refuses the start that SDML gives it.
    metric_learn.sdml.graphical_lasso = lambda S, cov_init, **rest: graphical_lasso(S, **rest)
    learner, (pairs, similar) = getattr(metric_learn, name)(**settings), labelled_pairs(y)
    try:
        return _timed_map(lambda: learner.fit(X[pairs], np.where(similar, 1, -1)))
    except RuntimeError:  # SDML's solver has failed, as it may on the rows of the warm-up.
        return {"answer": np.full((1, X.shape[1]), np.nan)}


def from_quadruplets(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> dict[str, Any]:
    from marginlearn import LSML

    rows = quadruplets(y)
    return _timed_map(lambda: LSML().fit_quadruplets(X, rows))


def metric_learn_quadruplets(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> dict[str, Any]:
    from metric_learn import LSML

    rows = quadruplets(y)
    return _timed_map(lambda: LSML().fit(X[rows]))


def _timed_map(fit: Callable[[], Any]) -> dict[str, Any]:
    start = time.perf_counter()
    found = {"answer": (learner := fit()).components_, "all_seconds": time.perf_counter() - start}
    return found | {"balance": getattr(learner, "balance_", np.nan)}


def classifier(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, name: str) -> np.ndarray:
    import marginlearn

    return getattr(marginlearn, name)().fit(X, y).predict(X_test)


def kernel_lmnn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    from marginlearn import LMNN, KernelMetric, NeighborsClassifier

    embed = KernelMetric(LMNN()).fit(X, y).transform
    return NeighborsClassifier().fit(embed(X), y).predict(embed(X_test))


def product(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    """One n × n × d float32 product, in tiles that keep BLAS at its full rate."""
    X, size = X.astype(np.float32), 2000
    out = np.empty(size * size, np.float32)
    tiles = [X[start : start + size] for start in range(0, len(X), size)]
    for left in tiles:
        for right in tiles:
            # A copy, or NumPy would see a matrix times its own transpose, and halve the work.
            np.matmul(
                left, right.copy().T, out=out[: len(left) * len(right)].reshape(len(left), -1)
            )
    return out[:1]


def knn(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> np.ndarray:
    from marginlearn import NeighborsClassifier

    return NeighborsClassifier(3, n_jobs=THREADS).fit(X, y).kneighbors(X_test)[1]


def sklearn_knn(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, algorithm: str, dtype: str
) -> np.ndarray:
    from sklearn.neighbors import KNeighborsClassifier

    classifier = KNeighborsClassifier(3, algorithm=algorithm, n_jobs=THREADS)
    X, X_test = X.astype(dtype, copy=False), X_test.astype(dtype, copy=False)
    return classifier.fit(X, y).kneighbors(X_test)[1]


def svc(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, **settings: Any) -> dict[str, Any]:
    from marginlearn import SVC

    return _fit_and_predict(SVC(break_ties=False, n_jobs=THREADS, **settings), X, y, X_test)


def sklearn_svc(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, **settings: Any
) -> dict[str, Any]:
    from sklearn.svm import SVC

    return _fit_and_predict(SVC(**settings), X, y, X_test)


def intelex_svc(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, **settings: Any
) -> dict[str, Any]:
    from sklearnex.svm import SVC

    return _fit_and_predict(SVC(n_jobs=THREADS, **settings), X, y, X_test)


def _fit_and_predict(
    machine: Any, X: np.ndarray, y: np.ndarray, X_test: np.ndarray
) -> dict[str, Any]:
    start = time.perf_counter()
    machine.fit(X, y)
    fitted = time.perf_counter()
    found = {"answer": machine.predict(X_test), "fit_seconds": fitted - start}
    found["predict_seconds"] = time.perf_counter() - fitted
    return found | {name: getattr(machine, name) for name in ["support_", "dual_coef_"]}


def svc_grid(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, library: str) -> np.ndarray:
    """A fit and a prediction for each of nine settings."""
    SVC = importlib.import_module(library).SVC
    grid = itertools.product([0.1, 1, 10], np.array([0.25, 1, 4]) / X.shape[1] / X.var())
    return np.array([SVC(C=C, gamma=gamma).fit(X, y).predict(X_test) for C, gamma in grid])


def linear_svc(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, library: str, loss: str
) -> dict[str, Any]:
    from scipy.sparse import csr_array

    machine, rows = (
        importlib.import_module(library).LinearSVC(loss=loss, random_state=0),
        csr_array(X),
    )
    start = time.perf_counter()
    machine.fit(rows, y)
    return {
        "fit_seconds": time.perf_counter() - start,
        "answer": np.append(machine.coef_, machine.intercept_),
    }


def model_search(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> dict[str, Any]:
    from marginlearn import Model

    if len(X) not in _BUILT:
        with tempfile.TemporaryDirectory() as folder:
            Model("adapter", time_budget=0).fit(X, y).save(Path(folder, "m"))
            _BUILT[len(X)] = Model.load(Path(folder, "m"))
    model = _BUILT[len(X)]
    found = _searches(lambda queries: model.search(queries, k=5)["id"].to_numpy(), X_test)
    # The peer searches the same space, so that the answers can be compared.
    return found | {"embedded": model.embed(np.vstack([X, X_test])).astype(np.float32)}


def faiss_search(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> dict[str, Any]:
    import faiss

    index = faiss.IndexFlatL2(X.shape[1])
    index.add(X)
    return _searches(lambda queries: index.search(queries, 5)[1].ravel(), X_test)


def index_rows(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, shapes: list[list[int]]
) -> dict[str, Any]:
    from marginlearn import Index

    return _row_searches(lambda stored: Index(n_jobs=THREADS).add(stored), shapes, X, X_test)


def faiss_rows(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, shapes: list[list[int]]
) -> dict[str, Any]:
    import faiss

    def build(stored: np.ndarray) -> Any:
        index = faiss.IndexFlatL2(stored.shape[1])
        index.add(stored)
        return index

    return _row_searches(build, shapes, X, X_test)


def _row_searches(
    build: Callable[[np.ndarray], Any], shapes: list[list[int]], X: np.ndarray, queries: np.ndarray
) -> dict[str, Any]:
    """The median time of a search for one row, in each corner of ``X``."""
    found, answers = {}, []
    for n_rows, width in shapes:
        index, times = build(np.ascontiguousarray(X[:n_rows, :width])), []
        for query in np.ascontiguousarray(queries[:, None, :width]):
            start = time.perf_counter()
            answer = index.search(query, 5)[1]
            times.append(time.perf_counter() - start)
            answers.append(answer)
        found[f"{n_rows}_{width}_seconds"] = np.median(times)
    return found | {"answer": np.reshape(answers, (len(shapes), -1))}


def _searches(search: Callable[[np.ndarray], np.ndarray], queries: np.ndarray) -> dict[str, Any]:
    times = []
    for batch in [*np.split(queries[:21], len(queries[:21])), queries]:
        start = time.perf_counter()
        answer = search(batch)
        times.append(time.perf_counter() - start)
    return {"answer": answer, "one_seconds": np.median(times[:-1]), "batch_seconds": times[-1]}


def main(name: str, settings: str, given: str, found: str, patience: str) -> None:
    warnings.simplefilter("ignore")  # Some fits are stopped early on purpose.
    with np.load(given) as file:
        arrays = [file[key] for key in ["X", "y", "X_test"]]

    def timed(rows: slice) -> dict[str, Any]:
        start = time.perf_counter()
        result = globals()[name](*(array[rows] for array in arrays), **json.loads(settings))
        details = result if isinstance(result, dict) else {"answer": result}
        return {"all_seconds": time.perf_counter() - start} | details

    # Our SVM has other kernels for large problems, and those need warming up too.
    n_rows = 2500 if "svc" in name else 100 if "loss" in name else _WARM_UP_ROWS
    warm_up = timed(slice(None, None, max(1, len(arrays[0]) // n_rows)))["all_seconds"]
    runs: list[dict[str, Any]] = []
    start = time.perf_counter()
    while not runs or time.perf_counter() - start < float(patience) * (
        _LONG_SECONDS if len(runs) < 3 else _REPEAT_SECONDS
    ):
        runs.append(timed(slice(None)))
    times = {
        key: statistics.median(run[key] for run in runs) for key in runs[0] if "seconds" in key
    }
    np.savez(
        found, **runs[0] | times, figures=[times["all_seconds"], warm_up, process_bytes("VmHWM")]
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
