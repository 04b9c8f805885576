"""The grid of `shapes.py`: data of many shapes, the estimators, and each one's objective."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import pairwise_kernels, rbf_kernel
from sklearn.preprocessing import StandardScaler, normalize

import datasets

N_QUERIES = 1000
_JUDGED_PAIRS = 40


class Shape(NamedTuple):
    name: str
    n_rows: int
    make: Callable[[int], tuple[Any, np.ndarray]]  # gives that many rows and their classes


class Method(NamedTuple):
    name: str
    estimator: str
    settings: dict[str, Any]
    most_rows: int  # past this, scikit-learn takes minutes


class Case(NamedTuple):
    X: Any
    y: np.ndarray
    queries: Any


METHODS = [
    Method("SVC", "SVC", {}, 50_000),
    Method("SVC, C=100", "SVC", {"C": 100}, 10_000),
    Method("SVC, linear", "SVC", {"kernel": "linear"}, 10_000),
    Method("SVC, poly", "SVC", {"kernel": "poly", "coef0": 1}, 10_000),
    Method("SVC, sigmoid, C=0.1", "SVC", {"kernel": "sigmoid", "C": 0.1}, 5000),
    Method("SVC, precomputed", "SVC", {"kernel": "precomputed"}, 5000),
    Method("SVC, probability", "SVC", {"probability": True}, 3000),
    Method("NuSVC", "NuSVC", {"nu": 0.2}, 10_000),
    Method("SVR", "SVR", {}, 10_000),
    Method("NuSVR", "NuSVR", {}, 10_000),
    Method("OneClassSVM", "OneClassSVM", {"nu": 0.1}, 20_000),
    Method("LinearSVC", "LinearSVC", {}, 50_000),
    Method("LinearSVC, C=100", "LinearSVC", {"C": 100}, 50_000),
    Method("LinearSVC, hinge", "LinearSVC", {"loss": "hinge"}, 50_000),
    Method("LinearSVC, l1", "LinearSVC", {"penalty": "l1"}, 50_000),
    Method("LinearSVR", "LinearSVR", {}, 50_000),
]


def shapes(folder: Path | None) -> list[Shape]:
    """Blobs are ``apart`` standard deviations apart, and ``noise`` of their labels are redrawn."""

    def shape(
        make: Callable[..., Any], n: int, d: int, k: int, note: str = "", **rest: Any
    ) -> Shape:
        name = f"{n:,} × {d:,}, {k} classes{note and ', '}{note}"
        return Shape(name, n, partial(make, d=d, k=k, **rest))

    made = [
        shape(_blobs, 50, 2, 2),
        shape(_blobs, 150, 4, 3),
        shape(_blobs, 200, 32, 10),
        shape(_blobs, 100, 900, 2),
        shape(_blobs, 100, 10_000, 4),
        shape(_unit_vectors, 640, 768, 20, "unit rows"),
        shape(_blobs, 1000, 20, 2, "noisy", apart=3, noise=0.2),
        shape(_blobs, 2000, 32, 100, apart=8),
        shape(_blobs, 2400, 32, 300, apart=8),
        shape(_blobs, 2000, 16, 500, apart=8),
        shape(_blobs, 3000, 50, 5, "noisy", apart=3, noise=0.2),
        shape(_blobs, 5000, 2, 2, "noisy", apart=3, noise=0.2),
        shape(_blobs, 5000, 300, 2, "clean", apart=10),
        shape(_blobs, 10_000, 20, 10),
        shape(_blobs, 20_000, 10, 2, "noisy", noise=0.1),
        shape(_blobs, 50_000, 8, 2, "clean", apart=6),
        shape(_texts, 500, 10_000, 2, "sparse"),
        shape(_texts, 2400, 100_000, 60, "sparse"),
        shape(_texts, 5000, 300, 2, "sparse"),
        shape(_texts, 12_000, 100_000, 2, "sparse"),
    ]
    if folder is None:
        return made
    tables = [("spambase", 3220), ("phoneme", 3782), ("hpc", 3031)]
    return [
        *made,
        Shape("letter, 2,000 rows", 2000, partial(_letter, folder)),
        Shape("MNIST, 2,400 rows", 2400, partial(_mnist, folder)),
        Shape("BANKING77 TF-IDF, 2,400 rows", 2400, partial(_banking, folder)),
        *(Shape(f"{name}, {n:,} rows", n, partial(_table, folder, name)) for name, n in tables),
    ]


def make_case(method: Method, rows: tuple[Any, np.ndarray], n: int) -> Case:
    """The first ``n`` rows train. A number to predict bends a random direction, and has noise."""
    X, y = rows
    if "SVR" in method.estimator:
        random = np.random.default_rng(0)
        line = X @ random.standard_normal(X.shape[1])
        line = (line - line.mean()) / line.std()
        y = line + np.sin(2 * line) + 0.3 * random.standard_normal(len(line))
    X, queries = X[:n], X[n:]
    if method.settings.get("kernel") == "precomputed":
        X, queries = (rbf_kernel(each, X, gamma=_gamma(X)) for each in (X, queries))
    return Case(X, y[:n], queries)


def objective(method: Method, case: Case, fitted: dict[str, Any]) -> float:
    """What the fit minimises: the linear machines' primal, and minus the kernel machines' dual."""
    if method.estimator.startswith("Linear"):
        return _linear_objective(method, case, fitted["coef_"], fitted["intercept_"])
    support, dual = fitted["support_"], fitted["dual_coef_"]
    dual = dual.toarray() if sparse.issparse(dual) else dual
    if "SVC" not in method.estimator:
        beta, half_norm = dual[0], _squared_norm(method, case, support, dual[0]) / 2
        if method.estimator == "OneClassSVM":
            return half_norm
        return (
            half_norm - beta @ case.y[support] + 0.1 * (method.estimator == "SVR") * abs(beta).sum()
        )
    codes, total = np.unique(case.y, return_inverse=True)[1][support], 0.0
    pairs = list(itertools.combinations(range(len(dual) + 1), 2))
    for first, second in pairs[:: 1 + len(pairs) // _JUDGED_PAIRS]:
        beta = (codes == first) * dual[second - 1] + (codes == second) * dual[first]
        norm, size = (
            _squared_norm(method, case, support[beta != 0], beta[beta != 0]),
            abs(beta).sum(),
        )
        # NuSVC's coefficients are scaled, from a solution whose sum is fixed.
        total += norm / size**2 if method.estimator == "NuSVC" else norm / 2 - size
    return total


def _linear_objective(method: Method, case: Case, coef: np.ndarray, intercept: Any) -> float:
    settings, coef = method.settings, np.atleast_2d(coef)
    values, w = case.X @ coef.T + intercept, np.append(coef, intercept)
    if method.estimator == "LinearSVR":
        losses = np.abs(values[:, 0] - case.y)
    else:
        signs = np.where(case.y[:, None] == np.unique(case.y)[-len(coef) :], 1, -1)
        losses = np.maximum(1 - signs * values, 0) ** (1 if "loss" in settings else 2)
    penalty = np.abs(w).sum() if "penalty" in settings else w @ w / 2
    return penalty + settings.get("C", 1) * losses.sum()


def _squared_norm(method: Method, case: Case, rows: np.ndarray, beta: np.ndarray) -> float:
    kernel = method.settings.get("kernel", "rbf")
    if kernel == "precomputed":
        return beta @ case.X[np.ix_(rows, rows)] @ beta
    vectors, given = (
        case.X[rows],
        {"gamma": _gamma(case.X), "coef0": method.settings.get("coef0", 0)},
    )
    return sum(
        beta[start : start + 1000]
        @ pairwise_kernels(
            vectors[start : start + 1000], vectors, kernel, filter_params=True, **given
        )
        @ beta
        for start in range(0, len(rows), 1000)
    )


def _gamma(X: Any) -> float:
    return (
        1 / X.shape[1] / (X.multiply(X).mean() - X.mean() ** 2 if sparse.issparse(X) else X.var())
    )


def _blobs(n: int, d: int, k: int, apart: float = 4, noise: float = 0) -> tuple[Any, np.ndarray]:
    random, y = np.random.default_rng([n, d, k]), np.arange(n) % k
    centres = random.standard_normal((k, d))
    centres *= apart / np.sqrt(2 * centres.var(axis=0, ddof=1).sum())
    X = centres[y] + random.standard_normal((n, d))
    return X, np.where(random.uniform(size=n) < noise, random.integers(k, size=n), y)


def _unit_vectors(n: int, d: int, k: int) -> tuple[Any, np.ndarray]:
    X, y = _blobs(n, d, k, apart=15)
    return normalize(X), y


def _texts(n: int, d: int, k: int) -> tuple[Any, np.ndarray]:
    """Thirty words by Zipf's law. In a fifth of them, each class has its own order of words."""
    random, y = np.random.default_rng([n, d, k]), np.arange(n) % k
    ranks = (d ** random.uniform(size=(n, 30))).astype(int) - 1
    words = (
        ranks + (random.uniform(size=ranks.shape) < 0.2) * (y[:, None] + 1) * (d // (k + 1))
    ) % d
    places = np.arange(n, dtype=np.int32).repeat(30), words.ravel().astype(np.int32)
    return normalize(sparse.csr_matrix((np.log(2 + ranks.ravel()), places), (n, d))), y


def _letter(folder: Path, n: int) -> tuple[Any, np.ndarray]:
    data = datasets.letter(folder)
    return data.X[:n] / 15, data.y[:n]


def _mnist(folder: Path, n: int) -> tuple[Any, np.ndarray]:
    data = datasets.mnist_pixels(folder)
    return data.X[:n].copy(), data.y[:n]


def _banking(folder: Path, n: int) -> tuple[Any, np.ndarray]:
    table = pd.read_csv(folder / "banking77" / "train.csv").sample(frac=1, random_state=0)
    X = TfidfVectorizer(ngram_range=(1, 3)).fit_transform(table["text"])[:n]
    return X.sorted_indices(), pd.factorize(table["label"])[0][:n]


def _table(folder: Path, name: str, n: int) -> tuple[Any, np.ndarray]:
    table = pd.concat(
        pd.read_csv(folder / "tables" / name / each) for each in ["train.csv", "test.csv"]
    )
    y, columns = pd.factorize(table.pop("target"))[0], pd.get_dummies(table).astype(float)
    return np.ascontiguousarray(StandardScaler().fit_transform(columns)[:n]), y[:n]
