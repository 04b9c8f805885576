"""Measure `marginlearn link`: with labels, without, beside Splink and dedupe, and at scale.

Whatever is timed runs as a command in a fresh process, on two threads, from files to a file.
"""

import argparse
import copy
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from marginlearn import Linker

from harness import python_of, thread_limits
from people import generate

THREADS = 2
TWO_TABLES = ["abt-buy", "amazon-google", "dblp-acm"]
SPLITS = ["train", "valid", "test"]
N_QUESTIONS = 100
PATIENCE = 120  # seconds, for a peer

Rows = Iterator[list[str]]


class Run(NamedTuple):
    f1: float
    seconds: float
    gigabytes: float


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False, encoding="utf-8-sig")


def tables_of(folder: Path) -> list[Path]:
    return sorted(folder.glob("table*.csv"))


def truth_of(folder: Path) -> pd.DataFrame:
    """Return each row's entity or all matches. Without a full list, the labelled ones stand in."""
    for name in ["truth.csv", "matches.csv"]:
        if (folder / name).exists():
            return read(folder / name)
    pairs = pd.concat([read(folder / f"{split}.csv") for split in SPLITS])
    return pairs[pairs["label"] == "1"].iloc[:, :2]


def as_set(pairs: pd.DataFrame) -> set[tuple[str, str]]:
    return set(zip(pairs.iloc[:, 0].astype(str), pairs.iloc[:, 1].astype(str), strict=True))


def f1_of(result: pd.DataFrame, truth: pd.DataFrame) -> float:
    """Compute F1 in % over all pairs, which for entities are those inside each."""
    if "entity" not in truth:
        found, true = as_set(result), as_set(truth)
        return 200 * len(found & true) / (len(found) + len(true))
    both = result.astype(str).merge(truth, on="id", validate="1:1")
    assert len(both) == len(truth)
    sizes = [both.groupby(by).size() for by in (["entity_x", "entity_y"], "entity_x", "entity_y")]
    n_right, n_found, n_true = ((each * (each - 1) // 2).sum() for each in sizes)
    return 200 * n_right / (n_found + n_true)


def answered(questions: pd.DataFrame, truth: pd.DataFrame) -> pd.DataFrame:
    pairs = questions[["left", "right"]].astype(str)
    if "entity" in truth:
        entity = truth.set_index("id")["entity"]
        return pairs.assign(same=entity[pairs["left"]].array == entity[pairs["right"]].array)
    true = as_set(truth)
    return pairs.assign(same=[pair in true for pair in pairs.itertuples(index=False)])


def ask_in_rounds(linker: Linker, truth: pd.DataFrame, size: int) -> pd.DataFrame:
    known = answered(linker.ask(size), truth)
    while len(known) < N_QUESTIONS:
        known = pd.concat([known, answered(linker.learn(known).ask(size), truth)])
    return known


def labelled(data: Path, scratch: Path) -> Rows:
    yield ["Data", "Matches among the candidates", "Precision", "Recall", "F1", "F1, no labels"]
    for name in TWO_TABLES:
        train, valid, test = (data / name / f"{split}.csv" for split in SPLITS)
        linker = Linker().fit(*tables_of(data / name), id="id")
        true, candidates = as_set(truth_of(data / name)), as_set(linker.link(threshold=0))
        unlabelled = linker.evaluate(test)["f1"]
        scores = linker.learn([train, valid]).evaluate(test)
        shares = [len(true & candidates) / len(true), *scores.values(), unlabelled]
        yield [name, *(f"{100 * each:.1f}" for each in shares)]


def asking(data: Path, scratch: Path) -> Rows:
    yield ["Data", "No labels", "100 random", "100 asked at once", "100 asked in fives"]
    for name in TWO_TABLES:
        linker, truth = Linker().fit(*tables_of(data / name), id="id"), truth_of(data / name)
        candidates = linker.link(threshold=0)
        randoms = [
            answered(candidates.sample(N_QUESTIONS, random_state=n), truth) for n in range(5)
        ]
        asked = [ask_in_rounds(copy.copy(linker), truth, size) for size in (N_QUESTIONS, 5)]
        found = [f1_of(copy.copy(linker).learn(each).link(), truth) for each in randoms + asked]
        figures = [f1_of(linker.link(), truth), np.mean(found[:5]), *found[5:]]
        yield [name, *(f"{each:.1f}" for each in figures)]


def overlap(data: Path, scratch: Path) -> Rows:
    """Drop one side of most matches, or of all, so that only near misses are left of them."""
    yield ["Data", "F1, a fifth of the matches kept", "Links, none kept", "Among records"]
    for name in TWO_TABLES:
        tables, truth = [*map(read, tables_of(data / name))], truth_of(data / name)
        rows = [pd.Index(tables[n]["id"]).get_indexer(truth.iloc[:, n]) for n in (0, 1)]
        size = sum(map(len, tables))
        graph = coo_array((np.ones(len(truth)), (rows[0], rows[1] + len(tables[0]))), (size, size))
        draws = np.random.default_rng(0).random(size)[
            connected_components(graph, directed=False)[1]
        ]
        of_left, of_right = np.split(draws, [len(tables[0])])
        figures = []
        for share in (0.2, 0):
            left = tables[0][(of_left < share) | (of_left > (1 + share) / 2)]
            right = tables[1][of_right <= (1 + share) / 2]
            links = Linker().fit(left, right, id="id").link()
            figures.append(f"{f1_of(links, truth[of_left[rows[0]] < share]):.1f}" if share else "")
        yield [name, figures[0], f"{len(links)}", f"{len(left):,} × {len(right):,}"]


def timed(
    command: list[Any], output: Path, truth: pd.DataFrame, is_peer: bool = False
) -> Run | None:
    start, environment = time.perf_counter(), os.environ | thread_limits(THREADS)
    limited = ["timeout", str(PATIENCE), *map(str, command)] if is_peer else [*map(str, command)]
    process = subprocess.Popen(limited, env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    process.wait()
    return None if status else Run(f1_of(read(output), truth), seconds, usage.ru_maxrss / 2**20)


def ours(folder: Path, scratch: Path, *flags: Any) -> Run | None:
    command = [sys.executable, "-m", "marginlearn", "link", *tables_of(folder), "--id", "id"]
    command += ["--jobs", THREADS, "-o", scratch / "ours.csv", *flags]
    return timed(command, scratch / "ours.csv", truth_of(folder))


def peer(name: str, folder: Path, scratch: Path, *flags: Any) -> Run | None:
    script, output = Path(__file__).with_name("link_peers.py"), scratch / "theirs.csv"
    return timed(
        [python_of(name), script, name, folder, output, *flags], output, truth_of(folder), True
    )


def people(n_records: int, scratch: Path) -> Path:
    (folder := scratch / f"{n_records:,} people").mkdir(exist_ok=True)
    table, entities = generate(n_records)
    table.to_csv(folder / "table.csv", index=False)
    table[["id"]].assign(entity=entities).to_csv(folder / "truth.csv", index=False)
    return folder


def shown(run: Run | None) -> str:
    return f"{run.f1:.2f} in {run.seconds:.1f} s" if run else "did not finish"


def splink(data: Path, scratch: Path) -> Rows:
    yield ["Data", "marginlearn", "Splink"]
    folders = [data / name for name in [*TWO_TABLES, "febrl3"]]
    ours(folders[0], scratch), peer("splink", folders[-1], scratch)  # to compile and fill caches
    for folder in folders + [people(n, scratch) for n in (5000, 20_000, 100_000)]:
        yield [folder.name, shown(ours(folder, scratch)), shown(peer("splink", folder, scratch))]


def dedupe(data: Path, scratch: Path) -> Rows:
    yield ["Data", "marginlearn, 100 answers", "dedupe, 100 answers"]
    for folder in (data / name for name in [*TWO_TABLES, "febrl3"]):
        (truth := truth_of(folder)).to_csv(scratch / "truth.csv", index=False)
        start = time.perf_counter()
        known = ask_in_rounds(Linker().fit(*tables_of(folder), id="id", jobs=THREADS), truth, 5)
        asking_seconds = time.perf_counter() - start
        known.to_csv(scratch / "known.csv", index=False)
        run = ours(folder, scratch, "--pairs", scratch / "known.csv")
        run = run and run._replace(seconds=run.seconds + asking_seconds)
        theirs = peer("dedupe", folder, scratch, "--truth", scratch / "truth.csv")
        yield [folder.name, shown(run), shown(theirs)]


def scale(data: Path, scratch: Path) -> Rows:
    yield ["People", "F1 and time", "Peak memory"]
    for n_records in (10_000, 100_000, 1_000_000):
        run = ours(people(n_records, scratch), scratch)
        yield [f"{n_records:,}", shown(run), f"{run.gigabytes:.1f} GB" if run else ""]


def main() -> None:
    parts = {each.__name__: each for each in (labelled, asking, overlap, splink, dedupe, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds matching/")
    # dedupe can fill many gigabytes while it learns to block, so it runs only on request.
    usual = [name for name in parts if name != "dedupe"]
    parser.add_argument("--only", nargs="+", choices=parts, default=usual)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.only:
            for number, row in enumerate(parts[name](options.data / "matching", Path(scratch))):
                print(
                    f"| {' | '.join(row)} |" + (f"\n{'|---' * len(row)}|" * (not number)),
                    flush=True,
                )
            print()


if __name__ == "__main__":
    main()
