"""Measure the share of new rows of known classes that `predict --reject 0.05` rejects.

Each line is the mean over some random splits, and then each split's share. The training rows are
1,000 unless ``--rows`` says otherwise, and up to 5,000 others are predicted.
"""

import argparse
import re
import warnings
from pathlib import Path

import labelled
import numpy as np

from marginlearn import Model

RATE, MOST_NEW = 0.05, 5000


def rejected(data: labelled.Labelled, method: str, rows: int, copied: int, seed: int) -> float:
    order = np.random.default_rng(seed).permutation(len(data.y))
    train, new = (
        data.take(np.append(order[:rows], order[:copied])),
        data.take(order[rows:][:MOST_NEW]),
    )
    test = (new.X[:200], new.y[:200]) if seed % 2 else None
    model = Model(method).fit(train.X, train.y, test=test, seed=seed)
    return float(model.predict(new.X, reject=RATE)["rejected"].mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", default="", help="a pattern to find in a data set's name")
    parser.add_argument("--methods", nargs="+", default=["none", "covariance", "auto"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--copied", type=int, default=0, help="training rows that stand twice")
    parser.add_argument("--splits", type=int, default=3, help="every second has a test file")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| Data | Method | Rejected, % | Each split |\n|---|---|---|---|")
    for name, load in labelled.loaders(options.data).items():
        if not re.search(options.only, name) or len((data := load()).y) < options.rows + 1000:
            continue
        for method in options.methods:
            seeds = range(options.splits)
            shares = 100 * np.array(
                [rejected(data, method, options.rows, options.copied, seed) for seed in seeds]
            )
            each = ", ".join(f"{share:.1f}" for share in shares)
            print(f"| {name} | {method} | {shares.mean():.1f} | {each} |", flush=True)


if __name__ == "__main__":
    main()
