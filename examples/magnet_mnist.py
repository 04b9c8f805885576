"""Magnet, triplet and softmax learn "below 5 or not" on MNIST. Which keeps the ten digits apart?"""

import time

import torch
from matplotlib import pyplot as plt
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from marginlearn import NeighborsClassifier
from marginlearn.deep import DeepMetric
from marginlearn.evaluation import nmi

import images


class Softmax(torch.nn.Linear):
    def forward(self, embeddings: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return torch.nn.functional.cross_entropy(super().forward(embeddings), labels)


options = images.arguments(__doc__, steps=800)
X, digits, X_test, test_digits = images.mnist(options.data)
X, digits = X[:12_000], digits[:12_000]
torch.manual_seed(0)
losses = {"Magnet": "magnet", "Triplet": "triplet", "Softmax": Softmax(64, 2)}

figure, (curves, *planes) = plt.subplots(1, 4, figsize=(12, 3.2), layout="constrained")
for ax, (name, loss) in zip(planes, losses.items(), strict=True):
    # With 15 clusters a class, Magnet's batches of 16 clusters are as large as the others'.
    metric = DeepMetric(
        "conv",
        loss,
        64,
        options.steps,
        batch_size=128,
        n_clusters=15,
        patience=None,
        check_every=50,
    )
    start = time.perf_counter()
    metric.set_params(verbose=True).fit(X, digits < 5)
    seconds = time.perf_counter() - start

    known, new = metric.transform(X), metric.transform(X_test)
    nearest = NeighborsClassifier(1).fit(known, digits).predict(new)
    agreement = nmi(test_digits, KMeans(10, n_init=10, random_state=0).fit_predict(new))
    coarse, fine = ((nearest < 5) != (test_digits < 5)).mean(), (nearest != test_digits).mean()
    print(f"{name}, {seconds:.0f} s: error {coarse:.2%}, on digits {fine:.2%}; NMI {agreement:.2f}")
    curves.plot(metric.history_["step"], 100 * (1 - metric.history_["precision_at_1"]), label=name)
    ax.scatter(*PCA(2).fit_transform(new).T, c=test_digits, s=2, cmap="tab10", linewidths=0)
    ax.set(title=f"{name}, coloured by digit", xticks=[], yticks=[])
curves.set(title="Held-out 1-NN error, %", xlabel="step", ylim=(0, None))
curves.legend()
figure.savefig(options.out / "magnet_mnist.png", dpi=80)
