"""Time every SVM on a grid of shapes, beside the faster of scikit-learn and intelex."""

import argparse
import os
import pickle
import re
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.colors import TwoSlopeNorm

import grid
from harness import python_of, thread_limits

CALLS = ["fit", "predict, 1,000 rows", "predict, one row"]
_INTELEX_HAS = ["SVC", "NuSVC", "SVR", "NuSVR"]
_QUICK_ROWS = 2000
# A peer whose objective is this much worse than ours has stopped early, and the reverse.
_EQUAL = 1e-3


class Side:
    """A process that times one library, and waits between jobs."""

    def __init__(self, python: Any, library: str, threads: int) -> None:
        self._command = [python, Path(__file__).with_name("shape_side.py"), library]
        self._environment = os.environ | thread_limits(threads)
        self._start()

    def run(self, job: Path, most_seconds: float | None = None) -> Any:
        """Each call's seconds and the fitted attributes, or None if it runs out of time."""
        time.sleep(0.02)  # Another side's threads may still be spinning.
        print(job, file=self._process.stdin, flush=True)
        if not select.select([self._process.stdout], [], [], most_seconds)[0]:
            self.close()
            self._start()
            return None
        self._await("done")
        return pickle.loads(job.with_suffix(".found").read_bytes())

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()

    def _start(self) -> None:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(self._command, env=self._environment, text=True, **pipes)
        self._await("ready")

    def _await(self, word: str) -> None:
        if self._process.stdout.readline().strip() != word:
            raise SystemExit(f"{self._command[-1]} failed; its error is above.")


def measure(options: argparse.Namespace, sides: dict[str, Side], job: Path) -> Iterator[dict]:
    for shape in grid.shapes(options.data):
        methods = [
            method
            for method in grid.METHODS
            if shape.n_rows <= (_QUICK_ROWS if options.quick else method.most_rows)
            and re.search(options.only, f"{shape.name}: {method.name}")
        ]
        rows = shape.make(shape.n_rows + grid.N_QUERIES) if methods else None
        lost = False
        for method in methods:
            case, start = grid.make_case(method, rows, shape.n_rows), time.perf_counter()
            job.write_bytes(pickle.dumps((method.estimator, method.settings, *case)))
            peers = {"scikit-learn": sides["scikit-learn"].run(job)}
            is_contested = "intelex" in sides and method.estimator in _INTELEX_HAS
            if is_contested and not (lost and "SVC" in method.estimator):
                # Among many classes it takes minutes, so once it has clearly lost, it is stopped
                # and left out of that shape's other classifiers.
                peers["intelex"] = sides["intelex"].run(job, 3 + 2 * (time.perf_counter() - start))
                lost = lost or (peers["intelex"] is None and "SVC" in method.estimator)
            ours = sides["marginlearn"].run(job)
            yield {"shape": shape.name, "method": method.name} | _compare(method, case, ours, peers)


def _compare(method: grid.Method, case: grid.Case, ours: Any, peers: dict[str, Any]) -> dict:
    peers = {name: found for name, found in peers.items() if found is not None}
    fastest = np.min([seconds for seconds, _ in peers.values()], axis=0)
    rival = min(peers, key=lambda name: peers[name][0][0])
    mine, theirs = (grid.objective(method, case, each[1]) for each in (ours, peers[rival]))
    return dict(zip(CALLS, fastest / ours[0], strict=True)) | {
        "seconds": ours[0][0],
        "peer": rival,
        "over scikit-learn": peers["scikit-learn"][0][0] / ours[0][0],
        "excess": (mine - theirs) / abs(theirs),
    }


def summarise(table: pd.DataFrame) -> None:
    print("| Call | Cases | Geometric mean | Worst | On |\n|---|---|---|---|---|")
    is_linear = table["method"].str.startswith("Linear")
    parts = [(f"`{call}`", call, table) for call in CALLS]
    parts[1:1] = [
        ("`fit`, kernel machines", "fit", table[~is_linear]),
        ("`fit`, linear machines", "fit", table[is_linear]),
    ]
    for name, call, part in parts:
        if len(part):
            worst, mean = part.loc[part[call].idxmin()], np.exp(np.log(part[call]).mean())
            place = f"{worst['method']}; {worst['shape']}"
            print(f"| {name} | {len(part)} | {mean:.1f} | {worst[call]:.2f} | {place} |")
    worse, better = table[table["excess"] > _EQUAL], table[table["excess"] < -_EQUAL]
    print(
        f"\nOur objective is over {_EQUAL:.1%} better in {len(better)}, and worse in {len(worse)}."
    )
    for row in worse.itertuples():
        print(f"  {row.method}; {row.shape}: {row.excess:.2%}")


def draw(table: pd.DataFrame, path: Path) -> None:
    shapes, methods = (table[name].unique() for name in ["shape", "method"])
    size = 3.2 + 0.45 * len(methods), 2 + len(CALLS) * (0.5 + 0.19 * len(shapes))
    figure, axes = plt.subplots(len(CALLS), figsize=size, sharex=True, layout="constrained")
    for ax, call in zip(axes, CALLS, strict=True):
        ratios = table.pivot(index="shape", columns="method", values=call).loc[shapes, methods]
        norm = TwoSlopeNorm(0, -2, 7)
        ax.imshow(np.log2(ratios), cmap="RdBu", norm=norm, aspect="auto")
        for (row, column), ratio in np.ndenumerate(ratios):
            if np.isfinite(ratio):
                text, colour = f"{ratio:.{int(ratio < 9.95)}f}", "white" if ratio > 20 else "black"
                ax.text(column, row, text, ha="center", va="center", size=7.5, color=colour)
        ax.set_title(f"{call}: the faster peer's time over ours", loc="left", size=10)
        ax.set_yticks(range(len(shapes)), shapes, size=8)
        ax.set_xticks(range(len(methods)), methods, size=8, rotation=40, ha="right")
        ax.tick_params(length=0)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="the folder of data sets, to add real ones")
    parser.add_argument("--quick", action="store_true", help=f"up to {_QUICK_ROWS:,} rows")
    parser.add_argument("--only", default="", help="a pattern to find in 'shape: method'")
    parser.add_argument("--no-intelex", action="store_true", help="it runs only on x86")
    parser.add_argument("--threads", type=int, default=2, help="for every side (default 2)")
    parser.add_argument("-o", "--output", type=Path, default=Path("build/shapes.png"))
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"there is no folder {options.data}; docs/benchmarks.md says what it holds")

    libraries = {"marginlearn": "marginlearn", "scikit-learn": "sklearn.svm"}
    libraries |= {} if options.no_intelex else {"intelex": "sklearnex.svm"}
    cells = []
    with ExitStack() as stack:
        sides = {
            name: stack.enter_context(
                closing(
                    Side(
                        python_of(name) if name == "intelex" else sys.executable,
                        library,
                        options.threads,
                    )
                )
            )
            for name, library in libraries.items()
        }
        job = Path(stack.enter_context(tempfile.TemporaryDirectory()), "job")
        for cell in measure(options, sides, job):
            ratios = " ".join(f"{cell[call]:6.1f}" for call in CALLS)
            note = f"fit {1000 * cell['seconds']:8.2f} ms, objective {cell['excess']:+.0e}"
            print(f"{ratios}  {note}  {cell['shape']}: {cell['method']}", file=sys.stderr)
            cells.append(cell)
    if not cells:
        parser.error(f"no case matches {options.only!r}")
    table = pd.DataFrame(cells)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    table.to_csv(options.output.with_suffix(".csv"), index=False)
    draw(table, options.output)
    summarise(table)
    print(f"\nThe picture is {options.output}, and the figures are beside it.")


if __name__ == "__main__":
    main()
