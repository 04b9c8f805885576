"""A Siamese net with contrastive loss maps MNIST to a plane, and places images it never saw."""

import numpy as np
from matplotlib import pyplot as plt
from sklearn.decomposition import PCA

from marginlearn import NeighborsClassifier
from marginlearn.deep import DeepMetric

import images

options = images.arguments(__doc__, steps=2000)
X, y, X_test, y_test = images.mnist(options.data)

siamese = DeepMetric("conv", "contrastive", 2, options.steps, batch_size=128, verbose=True)
siamese.fit(X, y)
pca = PCA(2, random_state=0).fit(X.reshape(len(X), -1))
planes = {
    "Principal components": [pca.transform(each.reshape(len(each), -1)) for each in (X, X_test)],
    "Siamese network": [siamese.transform(each) for each in (X, X_test)],
}

figure, axes = plt.subplots(1, 2, figsize=(10, 4.8), layout="constrained")
for ax, (name, (known, new)) in zip(axes, planes.items(), strict=True):
    error = 1 - NeighborsClassifier().fit(known, y).score(new, y_test)
    print(f"{name}: 3-NN test error {error:.2%}")
    ax.scatter(*new.T, c=y_test, s=2, cmap="tab10", linewidths=0)
    for digit in range(10):
        ax.text(*np.median(new[y_test == digit], axis=0), digit, fontsize=15, weight="bold")
    ax.set(title=f"{name}: {error:.1%} error", xticks=[], yticks=[])
figure.savefig(options.out / "siamese_mnist.png", dpi=80)
