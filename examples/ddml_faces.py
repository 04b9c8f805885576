"""DDML says whether two faces show one person, for people that it never saw."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.decomposition import PCA

from marginlearn import Verifier
from marginlearn.deep import DeepMetric
from marginlearn.evaluation import class_disjoint_split, verification_scores

import images

options = images.arguments(__doc__, steps=500)
faces, people = images.orl(options.data)

# Twenty people to train on, ten to set the threshold, and ten to test.
known, test = class_disjoint_split(people, 1 / 4)
train, calibration = (known[part] for part in class_disjoint_split(people[known], 1 / 3))

mirrored = np.concatenate([faces[train], faces[train, :, ::-1]]).reshape(2 * len(train), -1)
pca = PCA(40, random_state=0).fit(mirrored)
ddml = DeepMetric(
    "tanh", "ddml", max_steps=options.steps, batch_size=64, per_class=4, validation_fraction=0
).fit(pca.transform(mirrored), np.tile(people[train], 2))

unlearned = pca.transform(faces.reshape(len(faces), -1))
first, second = test[np.array(np.triu_indices(len(test), 1))]
same = people[first] == people[second]

figure, axes = plt.subplots(1, 2, figsize=(10, 3.2), layout="constrained")
spaces = {"Unlearned": unlearned, "DDML": ddml.transform(unlearned)}
for ax, (name, space) in zip(axes, spaces.items(), strict=True):
    verifier = Verifier(false_accept=0.01).fit(space[calibration], people[calibration])
    distances = verifier.pair_distance(space[first], space[second])
    scores, accepted = verification_scores(distances, same), distances <= verifier.threshold_
    print(
        f"{name}: ROC AUC {scores['roc_auc']:.3f}, EER {scores['eer']:.1%}; the threshold accepts "
        f"{accepted[same].mean():.1%} of true pairs and {accepted[~same].mean():.1%} of false ones"
    )
    for label, kind in [("one person", same), ("two people", ~same)]:
        ax.hist(distances[kind], 30, density=True, alpha=0.6, label=label)
    ax.axvline(verifier.threshold_, color="0.2", linestyle="--", label="threshold")
    ax.set(title=f"{name}: EER {scores['eer']:.1%}", xlabel="distance", yticks=[])
axes[0].legend()
figure.savefig(options.out / "ddml_faces.png", dpi=80)
