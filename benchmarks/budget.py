"""Time whole fits of awkward tables against their time budget."""

import argparse
import re
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginlearn import Model


def tables(folder: Path | None) -> Iterator[tuple[str, Any, Any]]:
    random = np.random.default_rng(0)

    def blobs(n: int, d: int, k: int, apart: float, noise: float = 0) -> tuple[Any, Any]:
        y = np.arange(n) % k
        X = random.standard_normal((k, d))[y] * apart / (2 * d) ** 0.5
        X += random.standard_normal((n, d))
        return X, np.where(random.uniform(size=n) < noise, random.integers(k, size=n), y)

    def table(*shape: Any) -> tuple[Any, Any]:
        X, y = blobs(*shape)
        return pd.DataFrame(X), y

    flags = random.integers(2, size=(40_000, 3))
    y = (flags.sum(axis=1) + random.standard_normal(len(flags)) > 1.5).astype(int)
    yield "40,000 × 3 columns of 0 and 1", pd.DataFrame(flags), y
    X = table(2930, 80, 2, 1)[0]
    yield "2,930 × 80, a class for each of 600 prices", X, (X[0].rank(pct=True) * 600).astype(int)
    yield "5,000 × 10, random labels", *table(5000, 10, 2, 0)
    yield "20,000 × 20, 5 noisy classes", *table(20_000, 20, 5, 3, 0.3)
    yield "100,000 × 10, 2 noisy classes", *table(100_000, 10, 2, 3, 0.2)
    yield "10,000 × 30, 2,000 classes", *table(10_000, 30, 2000, 8)
    yield "500 × 2,000, 4 classes", *table(500, 2000, 4, 6)
    yield "3,000 × 300, 10 classes", *table(3000, 300, 10, 5)
    yield "10,000 vectors of 384, 80 classes", *blobs(10_000, 384, 80, 7)
    if folder is not None:
        letter = pd.read_csv(folder / "letter" / "train.csv")
        yield "letter", letter.iloc[:, 1:], letter.iloc[:, 0]
        for name in ["spambase", "phoneme"]:
            real = pd.read_csv(folder / "tables" / name / "train.csv")
            yield name, real.drop(columns="target"), real["target"]


def timed(X: Any, y: Any, budget: float) -> str:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        start = time.perf_counter()
        method = Model(time_budget=budget).fit(X, y, jobs=2).info()["method"]
    is_announced = any("alone may take" in str(each.message) for each in caught)
    return f"{time.perf_counter() - start:.1f} s (`{method}`{', warned' * is_announced})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets, to add real ones")
    parser.add_argument("--budgets", type=float, nargs="+", default=[10, 60])
    parser.add_argument("--only", default="", help="a pattern to find in a table's name")
    options = parser.parse_args()
    chosen = [each for each in tables(options.data) if re.search(options.only, each[0])]
    for _, X, y in chosen:  # Compiling is not timed.
        timed(X[:1000], pd.factorize(y)[0][:1000] % 5, 2)
    print("| Table |", " | ".join(f"`--time-budget {each:g}`" for each in options.budgets), "|")
    print("|---" * (1 + len(options.budgets)) + "|")
    for name, X, y in chosen:
        print(f"| {name} |", " | ".join(timed(X, y, b) for b in options.budgets), "|", flush=True)


if __name__ == "__main__":
    main()
