"""Compare `cluster` with k-means and Ward's method, on the same embeddings and with no labels.

Scores are the adjusted Rand index. ``--large`` clusters MNIST's 60,000 training images instead.
"""

import argparse
import re
import tracemalloc
import warnings
from pathlib import Path

import labelled
import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, euclidean_distances

from marginlearn import Model

MOST_ROWS = 4000  # SciPy's Ward holds the distances of all pairs.


def compare(name: str, data: labelled.Labelled) -> None:
    if len(data.y) > MOST_ROWS:
        data = data.take(np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS])
    model, count = Model().fit(data.X), len(np.unique(data.y))
    points = model.embed(data.X)

    def score(*runs: np.ndarray) -> str:
        return f"{np.mean([adjusted_rand_score(data.y, each) for each in runs]):.3f}"

    tree = ward(squareform(euclidean_distances(points), checks=False))
    chosen = model.cluster()["cluster"]
    cells = [
        f"{name} | {len(points):,} | {count}",
        score(model.cluster(n_clusters=count)["cluster"]),
        score(*(KMeans(count, random_state=seed).fit_predict(points) for seed in range(5))),
        score(cut_tree(tree, count).ravel()),
        score(model.cluster(n_clusters=count, linkage="average")["cluster"]),
        f"{score(chosen)} ({chosen.nunique()})",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def large(path: Path) -> None:
    with np.load(path) as file:
        X, y = file["x_train"].reshape(-1, 784) / np.float32(255), file["y_train"]
    model = Model().fit(X)
    tracemalloc.start()
    ours = adjusted_rand_score(y, model.cluster(n_clusters=10)["cluster"])
    peak = tracemalloc.get_traced_memory()[1] / 1e9
    tracemalloc.stop()
    print(f"{len(X):,} rows: ARI {ours:.3f}, in {peak:.2f} GB beside the model", flush=True)
    print(f"k-means: ARI {adjusted_rand_score(y, KMeans(10, random_state=0).fit_predict(X)):.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", default="", help="a pattern to find in a data set's name")
    parser.add_argument("--large", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.large:
        large(options.data / "mnist" / "mnist.npz")
        return
    print("| Data | Rows | Classes | Default | k-means | Ward | Average | No number given |")
    print("|---" * 8 + "|")
    for name, load in labelled.loaders(options.data).items():
        if re.search(options.only, name):
            compare(name, load())


if __name__ == "__main__":
    main()
