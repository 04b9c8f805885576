"""The examples' arguments and image sets. docs/benchmarks.md says what the folder holds."""

import argparse
import tarfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def arguments(description: str, steps: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--out", type=Path, default=Path(), help="where the picture goes")
    parser.add_argument("--steps", type=int, default=steps, help=f"of training (default {steps})")
    return parser.parse_args()


def mnist(data: Path) -> list[np.ndarray]:
    """Load the training images and digits, and then the test ones."""
    with np.load(data / "mnist" / "mnist.npz") as file:
        return [file[name] for name in ["x_train", "y_train", "x_test", "y_test"]]


def orl(data: Path) -> tuple[np.ndarray, np.ndarray]:
    """Load 400 faces at half size, and who each shows, from 0 to 39."""
    faces = _read(data / "orl" / "orl.tar.gz", ".pgm", lambda image: image.resize((46, 56)))
    names = [f"s{person}/{number}.pgm" for person in range(1, 41) for number in range(1, 11)]
    return np.array([faces[name] for name in names]), np.arange(400) // 10


def omniglot(data: Path, side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Load the drawings of ``background_small1``, with their character and alphabet numbers."""
    path = data / "omniglot" / "background_small1.tar.gz"
    drawings = _read(path, ".png", lambda image: _centred_ink(image, side))
    names = sorted(drawings)
    characters, alphabets = (
        np.unique([name.rsplit("/", depth)[0] for name in names], return_inverse=True)[1]
        for depth in (1, 2)
    )
    return np.array([drawings[name] for name in names]), characters, alphabets


def one_shot_runs(data: Path, side: int) -> np.ndarray:
    """Load the runs as (runs, 2, 20, side, side): known drawings, and their matches in order."""
    path = data / "omniglot" / "one_shot_runs.tar.gz"
    drawings = _read(path, ".png", lambda image: _centred_ink(image, side))
    with tarfile.open(path) as archive:
        names = sorted(name for name in archive.getnames() if name.endswith("class_labels.txt"))
        lists = [archive.extractfile(name).read() for name in names]
    pairs = np.array([text.decode().split() for text in lists]).reshape(-1, 20, 2)
    names = pairs.transpose(0, 2, 1)[:, ::-1]
    return np.array([drawings[name] for name in names.ravel()]).reshape(*names.shape, side, side)


def _centred_ink(image: Image.Image, side: int) -> Image.Image:
    """Crop to a square around the ink, white on black, so that position and size do not count."""
    ink = ImageOps.invert(image)
    left, top, right, bottom = ink.getbbox()
    x, y, half = (left + right) / 2, (top + bottom) / 2, 0.65 * max(right - left, bottom - top)
    return ink.crop((x - half, y - half, x + half, y + half)).resize((side, side))


def _read(path: Path, suffix: str, prepare: Callable) -> dict[str, np.ndarray]:
    with tarfile.open(path) as archive:
        files = {m.name: archive.extractfile(m) for m in archive if m.name.endswith(suffix)}
        grey = {name: prepare(Image.open(file).convert("L")) for name, file in files.items()}
    return {name: np.float32(image) / 255 for name, image in grey.items()}
