"""Measure quality by brute force in float64, with code that belongs to neither side."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel

from datasets import Split
from pairs import labelled_pairs

_BLOCK = 500


def lmnn_objective(L: np.ndarray, X: np.ndarray, y: np.ndarray, k: int = 3) -> float:
    """The mean of the pull and push terms, with targets chosen by Euclidean distance."""
    Z, total = X @ L.T, 0.0
    for label in np.unique(y):
        own, others = np.flatnonzero(y == label), Z[y != label]
        within = cdist(X[own], X[own])
        np.fill_diagonal(within, np.inf)
        targets = own[np.argsort(within, axis=1, kind="stable")[:, :k]]
        pulls = np.square(Z[own, None] - Z[targets]).sum(axis=2)
        impostors = cdist(Z[own], others, "sqeuclidean")
        pushes = (np.maximum(1 + pull[:, None] - impostors, 0).sum() for pull in pulls.T)
        total += pulls.sum() + sum(pushes)
    return total / 2


def mmc_objective(L: np.ndarray, data: Split) -> float:
    """The dissimilar pairs' summed distance, once the similar ones' squares sum to 1."""
    pairs, similar = labelled_pairs(data.y)
    distances = np.linalg.norm((data.X[pairs[:, 0]] - data.X[pairs[:, 1]]) @ L.T, axis=1)
    return distances[~similar].sum() / np.linalg.norm(distances[similar])


def nearest_rows(X: np.ndarray, queries: np.ndarray, k: int = 3) -> np.ndarray:
    """By distance and then row. A product shortlists, and exact differences decide."""
    norms, found = np.square(X).sum(axis=1), []
    for start in range(0, len(queries), _BLOCK):
        block = queries[start : start + _BLOCK]
        shortlist = np.sort(np.argpartition(norms - 2 * block @ X.T, 100)[:, :100])
        distances = np.square(X[shortlist] - block[:, None]).sum(axis=2)
        found.append(np.take_along_axis(shortlist, np.argsort(distances, kind="stable")[:, :k], 1))
    return np.concatenate(found)


def knn_error(L: np.ndarray, data: Split) -> float:
    """Of three voters, the nearest wins unless the other two agree."""
    first, second, third = data.y[nearest_rows(data.X @ L.T, data.X_test @ L.T)].T
    return float(np.mean(np.where(second == third, second, first) != data.y_test))


def knn_rmse(L: np.ndarray, data: Split) -> float:
    """Of the mean of five neighbours' numbers."""
    predicted = data.y[nearest_rows(data.X @ L.T, data.X_test @ L.T, 5)].mean(axis=1)
    return float(np.sqrt(np.mean(np.square(predicted - data.y_test))))


def share_exact(rows: np.ndarray, truth: np.ndarray, data: Split) -> float:
    """The share of queries whose neighbours are as near as the true ones. Ties may differ."""
    found, true = (
        np.linalg.norm(data.X[each] - data.X_test[:, None], axis=2) for each in (rows, truth)
    )
    return float(np.isclose(found, true, rtol=1e-12, atol=0).all(axis=1).mean())


def svm_dual(support: np.ndarray, dual_coef: np.ndarray, data: Split, gamma: float) -> float:
    """The RBF dual objective, summed over the pairs of classes."""
    X, codes, total = data.X[support], np.unique(data.y[support], return_inverse=True)[1], 0.0
    for first, second in itertools.combinations(range(codes.max() + 1), 2):
        beta = (codes == first) * dual_coef[second - 1] + (codes == second) * dual_coef[first]
        vectors, beta = X[beta != 0], beta[beta != 0]
        total += np.abs(beta).sum() - beta @ rbf_kernel(vectors, gamma=gamma) @ beta / 2
    return total


def linear_primal(w: np.ndarray, data: Split, loss: str) -> float:
    """At C = 1, with the intercept last in ``w``."""
    hinges = np.maximum(1 - np.where(data.y > 0, 1, -1) * (data.X @ w[:-1] + w[-1]), 0)
    return w @ w / 2 + (hinges if loss == "hinge" else hinges**2).sum()
