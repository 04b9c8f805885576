"""Seeded data for the tests."""

import tracemalloc

import numpy as np
import pandas as pd


def blobs(n=90, d=4, n_classes=3, *, apart=1.5, seed=0):
    """Overlapping classes with correlated features."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % n_classes
    X = apart * random.standard_normal((n_classes, d))[y] + random.standard_normal((n, d))
    return X @ (np.eye(d) + 0.3 * random.standard_normal((d, d))), y


def signal_among_noise(n=300, n_noise=8, seed=0):
    """Only the first feature tells the classes apart, so Euclidean neighbours are poor."""
    random = np.random.default_rng(seed)
    y = np.arange(n) % 3
    signal = y + 0.15 * random.standard_normal(n)
    return np.column_stack([signal, 2 * random.standard_normal((n, n_noise))]), y


def rings(n=600, n_noise=4, seed=0):
    """Two concentric rings beside columns of noise that are as wide as they are."""
    random = np.random.default_rng(seed)
    y, angles = np.arange(n) % 2, random.uniform(0, 2 * np.pi, n)
    radii = 1 + y + 0.15 * random.standard_normal(n)
    noise = random.standard_normal((n, n_noise))
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles), noise]), y


def fruit(n=60, seed=0):
    """A table with text labels, numbers and a category."""
    random = np.random.default_rng(seed)
    kind = np.arange(n) % 3
    return pd.DataFrame(
        {
            "kind": np.array(["apple", "pêche", "plum"])[kind],
            "weight": (900 + 150 * kind + 60 * random.standard_normal(n)).round(1),
            "acidity": (kind - 1 + 0.5 * random.standard_normal(n)).round(2),
            "skin": random.choice(["smooth", "rough"], n),
        }
    )


def peak_megabytes(work):
    """The most that NumPy and Python held at once while ``work`` ran."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
