"""Data sets with classes, as a user would give them to `Model`: tables, texts and images.

Texts and images are encoded once here, so that a benchmark can fit on them many times.
"""

import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from marginlearn import Model

TABLES = "credit", "churn", "cells", "hpc", "spambase", "phoneme", "splice"


class Labelled(NamedTuple):
    X: Any  # a frame or an array
    y: np.ndarray

    def take(self, rows: np.ndarray) -> "Labelled":
        is_frame = isinstance(self.X, pd.DataFrame)
        X = self.X.iloc[rows].reset_index(drop=True) if is_frame else self.X[rows]
        return Labelled(X, self.y[rows])


def loaders(data: Path) -> dict[str, Callable[[], Labelled]]:
    return {
        "banking77 test": partial(_texts, data / "banking77" / "test.csv"),
        "banking77 train": partial(_texts, data / "banking77" / "train.csv"),
        "orl": partial(_images, data / "orl" / "orl.tar.gz"),
        "omniglot": partial(_images, data / "omniglot" / "background_small1.tar.gz"),
        "mnist": partial(_mnist, data / "mnist" / "mnist.npz"),
        "digits": lambda: Labelled(*load_digits(return_X_y=True)),
        "letter": partial(_table, data / "letter", "letter"),
        **{name: partial(_table, data / "tables" / name, "target") for name in TABLES},
    }


def _texts(path: Path) -> Labelled:
    frame = pd.read_csv(path)
    return Labelled(_encoded(frame[["text"]], text="text"), frame["label"].to_numpy())


def _images(path: Path) -> Labelled:
    with tarfile.open(path) as archive, tempfile.TemporaryDirectory() as folder:
        archive.extractall(folder, filter="data")
        files = sorted(Path(folder).rglob("*.p[gn][gm]"))
        vectors = _encoded(pd.DataFrame({"image": map(str, files)}), image="image")
    return Labelled(vectors, np.unique([each.parent for each in files], return_inverse=True)[1])


def _encoded(frame: pd.DataFrame, **kinds: str) -> np.ndarray:
    return Model().fit(frame[:10], **kinds).embed(frame)


def _mnist(path: Path) -> Labelled:
    with np.load(path) as file:
        return Labelled(file["x_test"].reshape(-1, 784) / 255, file["y_test"])


def _table(folder: Path, label: str) -> Labelled:
    parts = [pd.read_csv(folder / name) for name in ["train.csv", "test.csv"]]
    frame = pd.concat(parts, ignore_index=True)
    return Labelled(frame.drop(columns=label), frame[label].to_numpy())
