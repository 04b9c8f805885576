"""FaceNet-style training on five alphabets, and one-shot recognition in unseen ones."""

import time

import numpy as np
from matplotlib import pyplot as plt
from scipy.spatial.distance import cdist

from marginlearn.deep import Augmentation, DeepMetric

import images

SIDE = 40


def views(drawings: np.ndarray) -> list[np.ndarray]:
    """Return the drawings in all eight rotations and reflections."""
    return [
        np.rot90(each, k, (1, 2)) for each in (drawings, drawings[:, :, ::-1]) for k in range(4)
    ]


options = images.arguments(__doc__, steps=5000)
drawings, characters, _ = images.omniglot(options.data, SIDE)

facenet = DeepMetric(
    "conv",
    "triplet",
    128,
    options.steps,
    hidden=[16, 32, 64, 128, 128],
    batch_size=128,
    per_class=4,
    augment=Augmentation(rotation=15, zoom=0.2, shear=0.25, warp=0.08),
    validation_fraction=0,
    verbose=True,
)
# Each rotation or reflection of a character is a class of its own: 1,088 classes from 136.
classes = np.concatenate([8 * characters + view for view in range(8)])
start = time.perf_counter()
facenet.fit(np.concatenate(views(drawings)), classes)
print(f"Trained in {time.perf_counter() - start:.0f} s")

runs = images.one_shot_runs(options.data, SIDE)
embedded = [facenet.transform(view) for view in views(runs.reshape(-1, SIDE, SIDE))]
for name, space in [("Pixels", runs), ("One view", embedded[0]), ("Eight", np.hstack(embedded))]:
    by_run = space.reshape(*runs.shape[:3], -1)
    answers = np.array([cdist(new, known).argmin(axis=1) for known, new in by_run])
    print(f"{name}: error {np.mean(answers != np.arange(20)):.2%}")

figure, axes = plt.subplots(3, figsize=(10, 3.6), layout="constrained")
for ax, (known, new), found in zip(axes, runs[:3], answers[:3], strict=True):
    tints = np.where((found == np.arange(20))[:, None], [0.8, 1, 0.8], [1, 0.7, 0.7])
    chosen = (1 - known[found, ..., None]) * tints[:, None, None]
    ax.imshow(np.vstack([np.hstack(1 - new[..., None] * np.ones(3)), np.hstack(chosen)]).clip(0, 1))
    ax.set(xticks=[], yticks=[])
axes[0].set_title("The first three runs: each new drawing, over the nearest known one")
figure.savefig(options.out / "one_shot.png", dpi=80)
