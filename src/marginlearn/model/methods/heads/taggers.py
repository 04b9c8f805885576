"""The heads for tags. Each gives a score for every tag, on about the scale of log odds.

``y`` is a sparse matrix of booleans, with a column for each tag.
"""

from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator

from marginlearn._base.arrays import Floats, Ints
from marginlearn._base.settings import check_integer, check_positive
from marginlearn.compute._threads import row_blocks, start_workers
from marginlearn.model._spaces import total_variance
from marginlearn.model.methods import costs
from marginlearn.model.methods.heads import logistic
from marginlearn.model.methods.heads.protocol import Head, Split
from marginlearn.model.methods.method import Method
from marginlearn.neighbors import Index, NeighborsRegressor

_STEEPNESS, _MIDDLE = 10, 0.45  # from a share to log odds
_NEVER = 15.0  # the log odds against a tag that no row has
_LANDMARKS, _SEARCHED_ROWS, _BLOCK_ROWS = (1500, 4000), 1000, 1024
# Relative to the vectors' total variance.
_GAMMAS, _ALPHAS = (0.1, 0.3, 1.0, 3.0), (0.01, 0.03, 0.1, 0.3, 1.0)
_USUAL_GAMMA = 0.3


class NeighborsTagger(Head):
    """The share of the nearest rows that have each tag."""

    method = Method(NeighborsRegressor, {"n_neighbors": 5}, cost=costs.nothing)

    def fit(self, estimator: Any, X: Floats, y: Any) -> Any:
        check_integer("n_neighbors", estimator.n_neighbors, 1)
        return estimator

    def predictor(self, estimator: Any, X: Floats, y: Any) -> Callable[[Any], Floats]:
        index, marks = Index._over(X), y.astype(np.float64)

        def predict(queries: Floats) -> Floats:
            rows = index.search(queries, estimator.n_neighbors)[1]
            starts = np.arange(0, rows.size + 1, rows.shape[1])
            votes = csr_array((np.ones(rows.size), rows.ravel(), starts), (len(rows), len(X)))
            return _STEEPNESS * ((votes @ marks).toarray() / rows.shape[1] - _MIDDLE)

        return predict


class LogisticByTag(BaseEstimator):
    """A logistic regression for each tag."""

    def __init__(self, C: float | None = None) -> None:
        self.C = C

    def fit(self, X: Any, y: Any) -> Self:
        self.coef_, self.intercept_ = np.zeros((y.shape[1], X.shape[1])), np.zeros(y.shape[1])
        columns = y.T.tocsr()
        for tag in range(y.shape[1]):
            if np.ptp(has := columns[[tag]].toarray()[0].astype(np.intp)):
                fitted = logistic.Logistic(self.C).fit(X, has)
                self.coef_[tag], self.intercept_[tag] = fitted.coef_[0], fitted.intercept_[0]
            else:
                self.intercept_[tag] = _NEVER if has[0] else -_NEVER
        return self


class LogisticTagger(Head):
    method = Method(LogisticByTag, cost=lambda s: s.n_tags * (0.01 + 2e-8 * s.n * (s.d + 30)))
    reads_sparse = True

    def predictor(self, estimator: Any, X: Any, y: Any) -> Callable[[Any], Floats]:
        return lambda rows: (rows @ estimator.coef_.T + estimator.intercept_).clip(-_NEVER, _NEVER)


class KernelRidge(BaseEstimator):
    """Least squares with a Gaussian kernel, which one factorisation solves for all the tags.

    Past a few thousand rows, the kernel is centred on a sample of them (Nyström's method). Only
    their positions are kept, since the gallery has the vectors.
    """

    def __init__(self, alpha: float = 0.1, gamma: float | None = None) -> None:
        self.alpha = alpha
        self.gamma = gamma

    def fit(self, X: Floats, y: Any) -> Self:
        check_positive("alpha", self.alpha)
        self.gamma_ = _USUAL_GAMMA / total_variance(X) if self.gamma is None else self.gamma
        check_positive("gamma", self.gamma_)
        self.support_ = _sample(len(X), _n_landmarks(len(X)))
        self.intercept_, landmarks = y.mean(axis=0), X[self.support_]
        system = _kernel(landmarks, landmarks, self.gamma_)
        if len(landmarks) == len(X):
            system[np.diag_indices(len(X))] += self.alpha
            right = y.toarray() - self.intercept_
        else:
            system, right = self.alpha * system, np.zeros((len(landmarks), y.shape[1]))
            for block in row_blocks(len(X), 4 * _BLOCK_ROWS):
                values = _kernel(X[block], landmarks, self.gamma_)
                system += _product(values.T, values)
                right += values.T @ y[block] - np.outer(values.sum(axis=0), self.intercept_)
            system[np.diag_indices(len(system))] += 1e-13 * np.trace(system)  # Rows may be equal.
        self.dual_coef_ = cho_solve(cho_factor(system.T, overwrite_a=True), right)
        return self


def _kernel_ridge_cost(shape: costs.Shape) -> float:
    m = _n_landmarks(shape.n)
    products = 1.25 * shape.n * m * (shape.d + shape.n_tags + 200 + m * (shape.n > m))
    return 0.01 + 4e-11 * products + 1e-11 * m**3


class KernelRidgeTagger(Head):
    method = Method(KernelRidge, cost=_kernel_ridge_cost)
    supersedes, is_usual = ("logistic",), True

    def search_cost(self, shape: costs.Shape) -> float:
        return 3 * len(_GAMMAS) * _kernel_ridge_cost(shape.at_most(_SEARCHED_ROWS))

    def search(self, settings: Mapping[str, Any], splits: list[Split]) -> dict[str, Any]:
        """Take the settings with the least leave-one-out error, on a sample of the first fold."""
        rows = _sample(len(splits[0].X), _SEARCHED_ROWS)
        X, y = splits[0].X[rows], splits[0].y[rows].toarray()
        gammas = (
            [settings["gamma"]] if "gamma" in settings else np.divide(_GAMMAS, total_variance(X))
        )
        alphas = [settings["alpha"]] if "alpha" in settings else _ALPHAS
        check_positive("gamma", gammas[0])
        check_positive("alpha", alphas[0])
        errors = {}
        for gamma in gammas:
            values, vectors = eigh(_kernel(X, X, gamma), driver="evd")
            rotated = vectors.T @ (y - y.mean(axis=0))
            for alpha in alphas:
                scaled = vectors / (values + alpha)
                left_out = y - scaled @ rotated / (scaled * vectors).sum(axis=1, keepdims=True)
                errors[float(gamma), alpha] = np.square(left_out.clip(0, 1) - y).sum()
        return dict(zip(["gamma", "alpha"], min(errors, key=errors.__getitem__), strict=True))

    def predictor(self, estimator: Any, X: Floats, y: Any) -> Callable[[Any], Floats]:
        landmarks = X[estimator.support_]

        def predict(rows: Floats) -> Floats:
            shares = _kernel(rows, landmarks, estimator.gamma_) @ estimator.dual_coef_
            return _STEEPNESS * (shares + estimator.intercept_ - _MIDDLE)

        return predict

    def values_per_row(self, n_classes: int) -> int:
        return n_classes + _LANDMARKS[1]


def _n_landmarks(n_rows: int) -> int:
    """Take all of a few rows. Of more, take as many as keep the work about the same."""
    return n_rows if n_rows <= _LANDMARKS[1] else int(np.clip((1e11 / n_rows) ** 0.5, *_LANDMARKS))


def _sample(n_rows: int, most: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(n_rows)[:most])


def _product(first: Floats, second: Floats) -> Floats:
    with start_workers(None) as workers:
        blocks = row_blocks(len(first), _BLOCK_ROWS // 4)
        return np.concatenate(workers.map(lambda block: first[block] @ second, blocks))


def _kernel(first: Floats, second: Floats, gamma: float) -> Floats:
    centre = second.mean(axis=0)
    first, second = first - centre, second - centre
    values = _product(2 * gamma * first, second.T)
    values -= gamma * np.square(first).sum(axis=1)[:, None]
    values -= gamma * np.square(second).sum(axis=1)
    return np.exp(values.clip(max=0, out=values), out=values)
