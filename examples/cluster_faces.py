"""FaceNet-style training on thirty people, and then clustering the faces of ten others."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.cluster import AgglomerativeClustering

from marginlearn.deep import Augmentation, DeepMetric
from marginlearn.evaluation import class_disjoint_split, nmi

import images

options = images.arguments(__doc__, steps=400)
faces, people = images.orl(options.data)
facenet = DeepMetric(
    "conv",
    "triplet",
    max_steps=options.steps,
    hidden=[16, 32],
    batch_size=64,
    per_class=4,
    augment=Augmentation(flip=True),
    validation_fraction=0,
    verbose=True,
)

figure, axes = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
# The score depends much on which ten people are drawn.
for seed in range(6):
    train, test = class_disjoint_split(people, 1 / 4, random_state=seed)
    new, truth = faces[test], people[test]
    embedded = facenet.fit(faces[train], people[train]).transform(new)
    spaces = {"Pixels": new.reshape(len(new), -1), "Triplet loss": embedded}
    for ax, (name, space) in zip(axes, spaces.items(), strict=True):
        clusters = AgglomerativeClustering(10).fit_predict(space)
        print(title := f"{name}: NMI {nmi(truth, clusters):.2f}")
        if seed == 0:
            sheet = np.ones((10, np.bincount(clusters).max(), *new.shape[1:]))
            for cluster, row in enumerate(sheet):
                row[: np.sum(clusters == cluster)] = new[clusters == cluster]
            ax.imshow(np.vstack([np.hstack(row) for row in sheet]), cmap="gray")
            ax.set_title(f"{title}, a cluster in each row")
            ax.set_axis_off()
figure.savefig(options.out / "cluster_faces.png", dpi=80)
