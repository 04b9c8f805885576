"""Measure how soon a model answers: from the start of a process, warm, and after an edit."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import load_iris
from sklearn.impute import SimpleImputer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from marginlearn import Model

Row = tuple[str, float, str, float]
OURS = [sys.executable, "-m", "marginlearn"]
IMPORTS = "import pandas, sklearn.svm"
ENCODING = (
    "from sentence_transformers import SentenceTransformer as S; "
    "S('sentence-transformers/all-MiniLM-L6-v2', local_files_only=True).encode(['a text'])"
)


def seconds(work: Callable[[], Any]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(n_runs: int, *sides: Callable[[], Any]) -> list[float]:
    """Time the sides in turns, since a machine's speed drifts. A first turn warms them up."""
    turns = [[*map(seconds, sides)] for _ in range(1 + n_runs)]
    return np.median(turns[1:], axis=0).tolist()


def run(*command: str, **variables: str) -> None:
    subprocess.run(command, check=True, capture_output=True, env=os.environ | variables)


def commands(data: Path) -> Iterator[Row]:
    load_iris(as_frame=True).frame.to_csv("iris.csv", index=False)
    fit = *OURS, "fit", "iris.csv", "--label", "target", "-o", "iris"
    first, second = (seconds(lambda: run(*fit, NUMBA_CACHE_DIR="kernels")) for _ in range(2))
    yield "the first `fit` of iris on a machine", first, "the second", second
    run(*fit[:-1], "iris-lmnn", "--method", "lmnn")
    short = {
        "`predict` on iris": ["predict", "iris", "iris.csv"],
        "the same, `--method lmnn`": ["predict", "iris-lmnn", "iris.csv"],
        "`info`": ["info", "iris"],
    }
    sides = [partial(run, *OURS, *command) for command in short.values()]
    *times, imports = medians(9, *sides, partial(run, sys.executable, "-c", IMPORTS))
    for name, ours in zip(short, times, strict=True):
        yield name, ours, f"`{IMPORTS}`", imports
    run(*OURS, "fit", str(data / "banking77/train_10shot.csv"), "-o", "texts")
    search = *OURS, "search", "texts", "--query", "Where is my new card?"
    uncached = partial(run, *search, MARGINLEARN_CACHE_MB="0")
    ours, peer = medians(5, uncached, partial(run, sys.executable, "-c", ENCODING))
    yield "`search --query` of a new text", ours, "sentence-transformers, one text", peer


def one_row(data: Path) -> Iterator[Row]:
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")),
    )
    for name, table, label, steps in [
        ("iris", load_iris(as_frame=True).frame, "target", []),
        ("letter, 4,000 rows", pd.read_csv(data / "letter/test.csv"), "letter", []),
        ("credit", pd.read_csv(data / "tables/credit/train.csv"), "target", [columns]),
    ]:
        X = table.drop(columns=label)
        peer = make_pipeline(*steps, KNeighborsClassifier()) if steps else KNeighborsClassifier()
        sides = Model().fit(table, label), peer.fit(X, table[label])
        ours, theirs = medians(300, *(partial(side.predict, X[:1]) for side in sides))
        yield f"`Model.predict` of one row, {name}", ours, "scikit-learn's kNN", theirs


def edits(data: Path, n_rows: int = 1_000_000, width: int = 384) -> Iterator[Row]:
    """Edit vectors in classes of 100. Each edit is timed with the prediction that follows it."""
    random = np.random.default_rng(0)
    y, X = np.arange(n_rows) // 100, random.standard_normal((n_rows, width), np.float32)
    X *= 0.95 ** np.arange(width, dtype=np.float32)
    X[:, :16] += 2 * random.standard_normal((y[-1] + 1, 16), np.float32)[y]
    model, ids = Model("none").fit(X, y, test=(X[:10], y[:10])), iter(range(n_rows))
    add, remove = medians(
        5,
        lambda: model.add(X[:1] + 0.1, y[:1]).predict(X[:1]),
        lambda: model.remove(next(ids)).predict(X[:1]),
    )
    whole = seconds(lambda: model.remove(range(n_rows // 100, n_rows // 50)).predict(X[:1]))
    for name, ours in {"add": add, "remove": remove}.items():
        yield f"one `{name}` among {n_rows:,} × {width}", ours, "removing a hundredth", whole


PARTS = {part.__name__: part for part in [commands, one_row, edits]}


def shown(time: float) -> str:
    return f"{time:.2f} s" if time >= 0.1 else f"{1000 * time:.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    data = options.data.resolve()
    warnings.simplefilter("ignore")
    print("| Task | Time | Beside | Its time | Ratio |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for name in options.only:
            for task, ours, peer, theirs in PARTS[name](data):
                cells = task, shown(ours), peer, shown(theirs), f"{ours / theirs:.2g}"
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
