"""The benchmark data sets, prepared in the same way for every side."""

import gzip
import tarfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.image import imread
from scipy import ndimage
from sklearn.datasets import load_digits, load_svmlight_files
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler


class Split(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def letter(data: Path) -> Split:
    """UCI Letter Recognition as published: 16,000 training and 4,000 test rows."""
    parts = []
    for name in ["train.csv", "test.csv"]:
        cells = np.loadtxt(data / "letter" / name, delimiter=",", skiprows=1, dtype=str)
        parts += [cells[:, 1:].astype(float), np.unique(cells[:, 0], return_inverse=True)[1]]
    return Split(*parts)


def table(data: Path, name: str) -> Split:
    """The numeric columns of one of the tables, standardised. Classes become their numbers."""
    train, test = (
        pd.read_csv(data / "tables" / name / f"{part}.csv") for part in ["train", "test"]
    )
    targets = pd.concat([train.pop("target"), test.pop("target")])
    y = targets.to_numpy(float) if targets.dtype.kind in "if" else pd.factorize(targets)[0]
    X, X_test = (part.select_dtypes("number") for part in (train, test))
    scale = StandardScaler().fit(X).transform
    return Split(scale(X), y[: len(X)], scale(X_test), y[len(X) :])


def digits() -> Split:
    """All of scikit-learn's digits. The training rows stand in for test rows."""
    return Split(*load_digits(return_X_y=True) * 2)


def orl(data: Path) -> Split:
    """Each person's first five photographs and last five, on 80 principal components."""
    with tarfile.open(data / "orl" / "orl.tar.gz") as archive:
        X, X_test = (
            np.array(
                [
                    imread(archive.extractfile(f"s{person}/{number}.pgm"), "pgm").ravel() / 255
                    for person in range(1, 41)
                    for number in numbers
                ]
            )
            for numbers in (range(1, 6), range(6, 11))
        )
    reduce, y = PCA(80, svd_solver="full").fit(X).transform, np.arange(200) // 5
    return Split(reduce(X), y, reduce(X_test), y)


def rings() -> Split:
    """Rings of radius 1 and 2 beside standard normal noise: 1,000 rows on each side."""
    random = np.random.default_rng(0)
    y, angles = random.integers(2, size=2000), random.uniform(0, 2 * np.pi, 2000)
    radii, noise = 1 + y + 0.15 * random.standard_normal(2000), random.standard_normal((2000, 8))
    X = np.column_stack([radii * np.cos(angles), radii * np.sin(angles), noise])
    return Split(X[:1000], y[:1000], X[1000:], y[1000:])


def without_ties(X: np.ndarray) -> np.ndarray:
    """Add a little noise, so that every library chooses the same target neighbours."""
    return X + 1e-4 * np.random.default_rng(0).standard_normal(X.shape)


@cache
def mnist(data: Path) -> Split:
    """MNIST, deskewed, on the training images' first 164 principal components."""
    with np.load(data / "mnist" / "mnist.npz") as file:
        X, X_test = (np.array([_deskew(x) for x in file[name]]) for name in ["x_train", "x_test"])
        y, y_test = file["y_train"], file["y_test"]
    mean = X.mean(axis=0)
    axes = np.linalg.eigh(np.cov(X, rowvar=False))[1][:, :-165:-1]
    return Split((X - mean) @ axes, y, (X_test - mean) @ axes, y_test)


def mnist_pixels(data: Path) -> Split:
    with np.load(data / "mnist" / "mnist.npz") as file:
        X, X_test = (file[name].reshape(-1, 784) / 255 for name in ["x_train", "x_test"])
        return Split(X, file["y_train"], X_test, file["y_test"])


def fashion(data: Path) -> Split:
    """The first 10,000 training images of Fashion-MNIST, and all its test images."""
    folder = data / "fashion-mnist"
    folder = folder if folder.is_dir() else Path("/usr/share/datasets/fashion-mnist")
    parts = []
    for name in ["train", "t10k"]:
        images, labels = (
            np.frombuffer(
                gzip.decompress((folder / f"{name}-{kind}-ubyte.gz").read_bytes()), np.uint8
            )
            for kind in ["images-idx3", "labels-idx1"]
        )
        parts += [images[16:].reshape(-1, 784)[:10_000] / 255, labels[8:][:10_000]]
    return Split(*parts)


def libsvm(data: Path, name: str, suffix: str = "") -> Split:
    """As dense arrays. Without a test file, the training rows stand in."""
    train, test = data / name / f"{name}{suffix}", data / name / f"{name}.t"
    X, y, X_test, y_test = load_svmlight_files([train, test if test.exists() else train])
    return Split(X.toarray(), y, X_test.toarray(), y_test)


def _deskew(image: np.ndarray) -> np.ndarray:
    """Shear the image so that its rows and columns are uncorrelated, and centre its mass."""
    image = image / 255
    mass = image / image.sum()
    rows, columns = np.indices(image.shape)
    centre = np.array([(mass * rows).sum(), (mass * columns).sum()])
    down, across = rows - centre[0], columns - centre[1]
    shear = np.array([[1, 0], [(mass * down * across).sum() / (mass * down**2).sum(), 1]])
    offset = centre - shear @ ((np.array(image.shape) - 1) / 2)
    return ndimage.affine_transform(image, shear, offset, order=1).ravel()
