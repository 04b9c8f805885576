"""FaceNet-style training on thirty people, and then clustering the faces of ten others."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.cluster import AgglomerativeClustering
from sklearn.manifold import TSNE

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

# The score depends much on which ten people are drawn, so there are six draws.
scores: dict[str, list[float]] = {"Pixels": [], "Triplet loss": []}
figure, (dots, *maps) = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
for seed in range(6):
    train, test = class_disjoint_split(people, 1 / 4, random_state=seed)
    new, truth = faces[test], np.unique(people[test], return_inverse=True)[1]
    spaces = [new.reshape(len(new), -1), facenet.fit(faces[train], people[train]).transform(new)]
    for ax, name, space in zip(maps, scores, spaces, strict=True):
        scores[name].append(nmi(truth, AgglomerativeClustering(10).fit_predict(space)))
        if seed == 0:
            ax.scatter(
                *TSNE(perplexity=15, random_state=0).fit_transform(space).T,
                c=truth,
                s=12,
                cmap="tab10",
            )
            ax.set(title=f"{name}: t-SNE of draw 1", xticks=[], yticks=[])

for name, found in scores.items():
    print(f"{name}: mean NMI {np.mean(found):.3f}, from {min(found):.2f} to {max(found):.2f}")
    dots.plot(range(1, 7), found, "o", label=name)
dots.set(title="NMI of ten clusters", xlabel="draw of ten unseen people")
dots.margins(y=0.25)  # room for the legend
dots.legend(loc="lower center", ncols=2)
figure.savefig(options.out / "cluster_faces.png", dpi=80)
