"""Four losses on five alphabets, and one-shot recognition in unseen ones."""

import time

import numpy as np
from matplotlib import pyplot as plt
from scipy.spatial.distance import cdist

from marginlearn.deep import ArcFaceLoss, Augmentation, DeepMetric

import images

SIDE, WIDTH = 32, 128


def views(drawings: np.ndarray) -> list[np.ndarray]:
    """Return the drawings in all eight rotations and reflections."""
    return [
        np.rot90(each, k, (1, 2)) for each in (drawings, drawings[:, :, ::-1]) for k in range(4)
    ]


def spliced(classes: np.ndarray, count: int) -> np.ndarray:
    """Make new classes, each from opposite halves of two. All are (classes, drawings, y, x)."""
    random, axis = np.random.default_rng(0), np.linspace(-1, 1, SIDE)
    first, second = random.integers(len(classes), size=(2, count))
    angles = random.uniform(0, 2 * np.pi, (count, 1, 1, 1))
    across = np.cos(angles) * axis[:, None] + np.sin(angles) * axis
    shares = np.float32(np.clip(0.5 + 4 * across, 0, 1))
    return shares * classes[first] + (1 - shares) * classes[second]


def matches(space: np.ndarray) -> np.ndarray:
    """Return the nearest known drawing of its run, for each new one."""
    by_run = space.reshape(*runs.shape[:3], -1)
    return np.array([cdist(new, known).argmin(axis=1) for known, new in by_run])


def error(space: np.ndarray) -> str:
    return f"{np.mean(matches(space) != np.arange(20)):.2%}"


options = images.arguments(__doc__, steps=5000)
drawings, characters, _ = images.omniglot(options.data, SIDE)
runs = images.one_shot_runs(options.data, SIDE)
print(f"Pixels: error {error(runs)}")

# Each rotation or reflection of a character is a class of its own: 1,088 classes from 136.
classes = np.reshape(views(drawings), (8 * len(set(characters)), -1, SIDE, SIDE))
classes = np.concatenate([classes, spliced(classes, 3 * len(classes))])
X, y = np.concatenate(classes), np.arange(len(classes)).repeat(classes.shape[1])

# The last did best on held-out alphabets, and is drawn.
for name, loss in {
    "triplet": "triplet",
    "proxy anchor": "proxy-anchor",
    "ArcFace": ArcFaceLoss(len(classes), WIDTH, margin=15, scale=24),
    "multi-similarity": "multi-similarity",
}.items():
    start = time.perf_counter()
    metric = DeepMetric(
        "conv",
        loss,
        WIDTH,
        options.steps,
        hidden=[32, 64, 128, 128],
        batch_size=128,
        per_class=4,
        augment=Augmentation(rotation=15, zoom=0.2, shear=0.25, warp=0.08),
        validation_fraction=0,
        verbose=True,
    ).fit(X, y)
    seconds = time.perf_counter() - start
    embedded = [metric.transform(view) for view in views(runs.reshape(-1, SIDE, SIDE))]
    errors = f"{error(embedded[0])} with one view, {error(np.hstack(embedded))} with eight"
    print(f"{name}, trained in {seconds:.0f} s: error {errors}", flush=True)

answers = matches(np.hstack(embedded))
figure, axes = plt.subplots(3, figsize=(10, 3.6), layout="constrained")
for ax, (known, new), found in zip(axes, runs[:3], answers[:3], strict=True):
    tints = np.where((found == np.arange(20))[:, None], [0.8, 1, 0.8], [1, 0.7, 0.7])
    chosen = (1 - known[found, ..., None]) * tints[:, None, None]
    ax.imshow(np.vstack([np.hstack(1 - new[..., None] * np.ones(3)), np.hstack(chosen)]).clip(0, 1))
    ax.set(xticks=[], yticks=[])
axes[0].set_title("The first three runs: each new drawing, over the nearest known one")
figure.savefig(options.out / "one_shot.png", dpi=80)
