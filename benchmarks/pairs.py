"""Pairs that every side gets, drawn with NumPy alone so that each environment can repeat them."""

import numpy as np


def labelled_pairs(y: np.ndarray, count: int = 5000) -> tuple[np.ndarray, np.ndarray]:
    """``count`` similar pairs of different rows, and as many dissimilar ones."""
    pairs = np.random.RandomState(0).randint(len(y), size=(40 * count, 2))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    similar = y[pairs[:, 0]] == y[pairs[:, 1]]
    chosen = np.concatenate([np.flatnonzero(similar)[:count], np.flatnonzero(~similar)[:count]])
    return pairs[chosen], similar[chosen]


def quadruplets(y: np.ndarray) -> np.ndarray:
    """Each similar pair beside a dissimilar one."""
    pairs, similar = labelled_pairs(y)
    count = min(similar.sum(), (~similar).sum())
    return np.hstack([pairs[similar][:count], pairs[~similar][:count]])
