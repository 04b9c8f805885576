"""Run each side in a fresh process, with the same data and the same number of threads."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datasets import Split

_HERE = Path(__file__).parent
# Each peer that is no dependency of marginlearn gets an environment, made by these installs.
# metric-learn and PyLMNN fail on current scikit-learn. PyLMNN's declared dependencies serve only
# its hyperparameter search.
_INSTALLS = {
    "peers": [
        ["scikit-learn==1.5.2", "metric-learn==0.7.0", "six"],
        ["--no-deps", "pylmnn==1.6.4"],
    ],
    "faiss": [["faiss-cpu==1.16.1"]],
    "intelex": [["scikit-learn-intelex==2026.2.0"]],
    "splink": [["splink==5.0.0", "pandas"]],
    "dedupe": [["dedupe==3.0.3", "BTrees==6.1", "pandas"]],  # its index fails on BTrees 6.5
}
_ENVIRONMENT_OF = {
    **dict.fromkeys(
        [
            "pylmnn",
            "metric_learn",
            "metric_learn_labels",
            "metric_learn_pairs",
            "metric_learn_quadruplets",
        ],
        "peers",
    ),
    "faiss_search": "faiss",
    "faiss_rows": "faiss",
    "intelex_svc": "intelex",
}


class Row(NamedTuple):
    task: str
    ours: str
    peer: str = ""
    ratio: str = ""


@dataclass(frozen=True)
class Result:
    answer: np.ndarray
    seconds: float
    warm_up_seconds: float
    peak_bytes: float  # of the whole process, with Python, the libraries and the data
    details: dict[str, np.ndarray]


@dataclass(frozen=True)
class Harness:
    scratch: Path
    threads: int
    device: str
    patience: float = 1  # the share of the usual time for which a side is repeated

    def run(self, side: str, data: Split, /, **settings: Any) -> Result:
        """``side`` names a function in sides.py."""
        print(f"{side} {settings or ''} on {data.X.shape}", file=sys.stderr)
        given, found = self.scratch / "given.npz", self.scratch / "found.npz"
        np.savez(given, X=data.X, y=data.y, X_test=data.X_test)
        environment = thread_limits(self.threads)
        environment["NUMBA_CACHE_DIR"] = str(self.scratch / "kernels")
        python = python_of(_ENVIRONMENT_OF[side]) if side in _ENVIRONMENT_OF else sys.executable
        command = [python, _HERE / "sides.py", side, json.dumps(settings), given, found]
        command.append(str(self.patience))
        subprocess.run(command, env=os.environ | environment, check=True)
        with np.load(found) as file:
            return Result(file["answer"], *file["figures"], dict(file))

    def compile_seconds(self, side: str) -> float:
        """The first use compiles into the empty scratch folder, and the second finds it done."""
        X = np.random.default_rng(0).standard_normal((2500, 4))
        data = Split(X, X[:, 0] > 0, X, X[:, 0] > 0)
        cold, warm = (self.run(side, data).warm_up_seconds for _ in range(2))
        return cold - warm


def seconds(result: Result) -> str:
    if result.seconds < 0.001:
        return f"{1e6 * result.seconds:.0f} µs"
    return (
        f"{result.seconds:.3g} s" if result.seconds >= 0.01 else f"{1000 * result.seconds:.2g} ms"
    )


def times_faster(ours: Result, peer: Result) -> str:
    ratio = peer.seconds / ours.seconds
    if ratio < 1:
        return f"{1 / ratio:.3g} times slower"
    return f"{ratio:.3g} times faster" if ratio < 100 else f"{ratio:,.0f} times faster"


def thread_limits(threads: int) -> dict[str, str]:
    limits = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
    return dict.fromkeys(limits, str(threads))


def python_of(name: str) -> Path:
    folder = _HERE.parent / f".venv-{name}"
    python, done = folder / "bin" / "python", folder / "installed"
    if not done.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in _INSTALLS[name]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        done.touch()
    return python
