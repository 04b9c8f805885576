"""Time marginlearn beside its peers in one run, and print the table for docs/benchmarks.md."""

import argparse
import os
import platform
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

import deep
import knn
import learners
import lmnn
import rates
import svm
from harness import Harness

SUITES = {
    "lmnn-letter": lmnn.letter,
    "lmnn-letter-4k": lmnn.letter_4k,
    "lmnn-mnist": lmnn.mnist,
    "lmnn-wide": lmnn.wide,
    "mmc": learners.mmc,
    "learners-letter-4k": learners.letter_4k,
    "catalogue": learners.catalogue,
    "mlkr": learners.mlkr,
    "learners-letter": learners.letter,
    "rings": learners.rings,
    "knn": knn.letter_and_mnist,
    "knn-shapes": knn.shapes,
    "search": knn.gallery,
    "search-row": knn.one_row,
    "svc": svm.large,
    "svc-small": svm.small,
    "svc-mnist": svm.mnist,
    "linear-svc": svm.linear,
    "losses": deep.losses,
    "training": deep.training,
    "deep-letter": deep.letter,
    "gemm": rates.shares,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder of data sets")
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--threads", type=int, default=2, help="for every side (default 2)")
    parser.add_argument("--device", default="cpu", help="for the deep suites (default cpu)")
    options = parser.parse_args()
    if not options.data.is_dir():
        parser.error(f"there is no folder {options.data}; docs/benchmarks.md says what it holds")

    with tempfile.TemporaryDirectory() as scratch:
        harness = Harness(Path(scratch), options.threads, options.device)
        compile_seconds = {side: harness.compile_seconds(side) for side in ["lmnn", "svc"]}
        print("| Task | marginlearn | Peer | Ratio |\n|---|---|---|---|")
        for name in options.only:
            for row in SUITES[name](harness, options.data):
                print(f"| {' | '.join(row)} |", flush=True)

    versions = ", ".join(
        f"{name} {version(name)}" for name in ["numpy", "numba", "scikit-learn", "torch"]
    )
    print(
        f"\n{options.threads} threads on {os.cpu_count()} {platform.machine()} cores; "
        f"Python {sys.version.split()[0]}, {versions}. "
        f"Compiling, which happens once and is not counted above, took "
        f"{compile_seconds['lmnn']:.0f} s for LMNN and {compile_seconds['svc']:.0f} s for SVC."
    )


if __name__ == "__main__":
    main()
