"""One library's side of `shapes.py`. It times each job whose file is named on standard input."""

import importlib
import pickle
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

# A call is repeated for this long, and its median counts.
_REPEAT_SECONDS = 0.1
# The first call, which may load compiled code, counts only if it takes longer than this.
_LONG_SECONDS = 0.5
_FITTED = ["support_", "dual_coef_", "coef_", "intercept_"]


def timed(call: Callable[[], Any], is_compiled: bool) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    if (first := once()) > _LONG_SECONDS and not is_compiled:
        return first
    times = [once()]
    while sum(times) < _REPEAT_SECONDS or (len(times) < 3 and sum(times) < _LONG_SECONDS):
        times.append(once())
    return statistics.median(times)


def measure(library: str, name: str, settings: dict[str, Any], X: Any, y: Any, Q: Any) -> Any:
    estimator, row = getattr(importlib.import_module(library), name)(**settings), Q[:1]
    calls = [
        lambda: estimator.fit(X, y),
        lambda: estimator.predict(Q),
        lambda: estimator.predict(row),
    ]
    seconds = [timed(call, library == "marginlearn") for call in calls]
    names = _FITTED[2:] if name.startswith("Linear") else _FITTED[:2]
    return seconds, {each: getattr(estimator, each) for each in names}


def main(library: str) -> None:
    warnings.simplefilter("ignore")  # The objectives show who stopped early.
    importlib.import_module(library)
    print("ready", flush=True)
    for line in sys.stdin:
        path = Path(line.strip())
        found = measure(library, *pickle.loads(path.read_bytes()))
        path.with_suffix(".found").write_bytes(pickle.dumps(found))
        print("done", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
