"""Measure time and peak memory at a usual size and at ten times it, for docs/scaling.md."""

import argparse
import io
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.mixture import GaussianMixture

import datasets
from memory import process_bytes

WIDTH = 384


class Case(NamedTuple):
    task: str
    size: int  # the usual one
    write: Callable[[Path, int], None]  # the files that the work reads
    work: Callable[[], str | None]  # It may return a note.


def write_letters(data: Path, n: int) -> None:
    """Rows drawn from a mixture of Gaussians that is fitted to each class of UCI Letter."""
    X, y = datasets.letter(data)[:2]
    parts = [
        GaussianMixture(8, reg_covar=0.1, random_state=0).fit(X[y == each]).sample(n // 20)[0]
        for each in range(26)
    ]
    table = pd.DataFrame(np.vstack(parts).round(2)).add_prefix("x")
    table = table.assign(label=np.repeat(range(26), n // 20)).sample(frac=1, random_state=0)
    table[:n].to_csv("train.csv", index=False)
    table[n:][: n // 4].to_csv("test.csv", index=False)


def write_queries(data: Path, n: int) -> None:
    write_letters(data, n)
    pd.read_csv("test.csv", nrows=16_000).to_csv("few.csv", index=False)
    command("fit few.csv --label label --method lmnn -o m")


def write_embeddings(n: int, width: int, n_classes: int) -> None:
    """As with a pretrained encoder's, most of their variance lies along a few dozen axes."""
    random, y = np.random.default_rng(0), np.arange(n + 2000) % n_classes
    spread = np.arange(1, width + 1, dtype=np.float32) ** -0.7
    turn = np.linalg.qr(random.standard_normal((width, width)))[0].astype(np.float32)
    centres = random.standard_normal((n_classes, width), np.float32)
    X = (centres[y] + 0.8 * random.standard_normal((len(y), width), np.float32)) * spread @ turn
    for name, rows in {"train": slice(n), "test": slice(n, None)}.items():
        np.save(f"{name}.npy", X[rows])
        np.save(f"{name}-labels.npy", y[rows])


def write_gallery(data: Path, n: int) -> None:
    write_embeddings(n, WIDTH, n // 100)


def write_classes(data: Path, n_classes: int) -> None:
    write_embeddings(10 * n_classes, 128, n_classes)


def write_columns(data: Path, n_columns: int) -> None:
    write_embeddings(5000, n_columns, 10)
    table = pd.DataFrame(np.load("train.npy")).add_prefix("x")
    table.assign(label=np.load("train-labels.npy")).to_csv("train.csv", index=False)


def command(line: str) -> None:
    from marginlearn.cli import main

    with redirect_stdout(io.StringIO()):
        try:
            main(line.split())
        except SystemExit as stop:
            if stop.code:
                raise


def letters(name: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(f"{name}.csv")
    return table.drop(columns="label").to_numpy(), table["label"].to_numpy()


def lmnn() -> None:
    from marginlearn import LMNN

    LMNN().fit(*letters("train"))


def knn() -> None:
    from marginlearn import NeighborsClassifier

    NeighborsClassifier().fit(*letters("train")).predict(letters("test")[0])


def index(approximate: bool) -> str:
    from marginlearn import Index

    index, queries = Index(approximate=approximate).add(np.load("train.npy")), np.load("test.npy")
    index.search(queries, 10)  # So many make it worth rotating the vectors.
    start = time.perf_counter()
    index.search(queries[1000:], 10)
    batch, start = time.perf_counter() - start, time.perf_counter()
    for query in queries[1000:1020]:
        index.search([query], 10)
    one = (time.perf_counter() - start) / 20
    return f"then 1,000 queries {batch:.2g} s, one {1000 * one:.3g} ms, recall {index.recall_:.1%}"


def fit(source: str) -> str:
    from marginlearn import Model

    label = "label" if source.endswith(".csv") else np.load("train-labels.npy")
    (model := Model().fit(source, label)).save("m")
    return f"`{model.info()['method']}`"


CASES = {
    "rows": [
        Case("`LMNN().fit`, rows of 16 columns", 10_000, write_letters, lmnn),
        Case("`NeighborsClassifier`, asked a quarter as many", 10_000, write_letters, knn),
        Case("`fit`, the same rows", 10_000, write_letters, partial(fit, "train.csv")),
    ],
    "queries": [
        Case(f"`{name}`, rows of a CSV file", 100_000, write_queries, partial(command, line))
        for name, line in {
            "predict": "predict m train.csv -o out.csv",
            "embed": "embed m train.csv -o out.npy",
            "search": "search m train.csv -o out.parquet",
        }.items()
    ],
    "gallery": [
        Case(task, 100_000, write_gallery, work)
        for task, work in {
            f"`Index()`, vectors of {WIDTH}: build and search": partial(index, False),
            "`Index(approximate=True)`: build, tune and search": partial(index, True),
            "`fit`, the same vectors in classes of 100": partial(fit, "train.npy"),
            "`search` in that model, 2,000 queries": partial(command, "search m test.npy -o o.csv"),
            "`remove` from that model": partial(command, "remove m 7"),
        }.items()
    ],
    "classes": [Case("`fit`, classes of 10 × 128", 500, write_classes, partial(fit, "train.npy"))],
    "columns": [
        Case("`fit`, columns of 5,000 rows", 200, write_columns, partial(fit, "train.csv"))
    ],
}


def in_folder(folder: str, work: Callable[[], Any]) -> tuple[float, float, Any]:
    import marginlearn.model  # noqa: F401  (Importing is not timed.)

    with chdir(folder), warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        note = work()
        return time.perf_counter() - start, process_bytes("VmHWM"), note


def in_fresh_process(folder: str, work: Callable[[], Any]) -> tuple[float, float, Any]:
    with ProcessPoolExecutor(max_tasks_per_child=1) as pool:
        return pool.submit(in_folder, folder, work).result()


def measure(cases: list[Case], data: Path, factor: float) -> list[tuple[float, float, Any]]:
    """The cases share their files, and a later one may read what an earlier one wrote."""
    with tempfile.TemporaryDirectory() as folder:
        size = round(cases[0].size * factor)
        in_fresh_process(folder, partial(cases[0].write, data, size))
        results = []
        for case in cases:
            print(f"{case.task}: {size:,}", file=sys.stderr)
            results.append(in_fresh_process(folder, case.work))
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    data = options.data.resolve()
    measure(CASES["rows"], data, 0.25)  # to compile
    print(
        "| Task | Usual size | Ten times that | Time grows | Memory grows |\n|---|---|---|---|---|"
    )
    for name in options.only:
        sizes = (measure(CASES[name], data, factor) for factor in (1, 10))
        for case, usual, large in zip(CASES[name], *sizes, strict=True):
            cells = [
                f"{case.size * factor:,}: {seconds:.3g} s, {peak / 1e9:.2f} GB"
                + (f"; {note}" if note else "")
                for factor, (seconds, peak, note) in [(1, usual), (10, large)]
            ]
            ratios = [f"{large[column] / usual[column]:.1f} ×" for column in (0, 1)]
            print(f"| {' | '.join([case.task, *cells, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
