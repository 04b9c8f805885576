"""Compare `cluster` with k-means and Ward's method, on the same embeddings and with no labels.

Scores are the adjusted Rand index. With ``--growth`` it times synthetic rows instead.
"""

import argparse
import re
import resource
import time
import warnings
from pathlib import Path

import labelled
import numpy as np
from scipy.cluster.hierarchy import cut_tree, ward
from scipy.spatial.distance import squareform
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs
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


def growth() -> None:
    print("| Rows of 384 numbers | Seconds | ARI | Peak memory, GB | k-means: seconds | ARI |")
    print("|---" * 6 + "|")
    for n_rows in [10_000, 50_000, 200_000]:
        X, y = make_blobs(n_rows, 384, centers=100, cluster_std=15, random_state=0)
        model = Model().fit(X := X.astype(np.float32))
        start = time.perf_counter()
        found = model.cluster(n_clusters=100)["cluster"]
        ours = f"{time.perf_counter() - start:.1f} | {adjusted_rand_score(y, found):.3f}"
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        start = time.perf_counter()
        found = KMeans(100, random_state=0).fit_predict(X)
        theirs = f"{time.perf_counter() - start:.1f} | {adjusted_rand_score(y, found):.3f}"
        print(f"| {n_rows:,} | {ours} | {peak:.1f} | {theirs} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets")
    parser.add_argument("--only", default="", help="a pattern to find in a data set's name")
    parser.add_argument("--growth", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.growth:
        growth()
        return
    if options.data is None:
        parser.error("pass --data or --growth")
    print("| Data | Rows | Classes | Default | k-means | Ward | Average | No number given |")
    print("|---" * 8 + "|")
    for name, load in labelled.loaders(options.data).items():
        if re.search(options.only, name):
            compare(name, load())


if __name__ == "__main__":
    main()
