"""Run a list of commands on a model file, in Python or on the command line, and compare answers.

A step is ``{"command": …, "data": …, "options": {…}}``, with paths from the current folder. Both
routes give its answer as the same plain data. `checks/record_release.py` runs this file against a
release, and the tests against today's code, so it uses only what is public.
"""

import io
import json
import math
import warnings
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

from marginlearn import Model
from marginlearn.cli import main

REFUSED = "refused"
SENTENCES = ("choice", "verdict")  # of `info`; their wording may change
EMBEDDING_COLUMNS = 6
PAGE, VECTORS = Path("page.html"), Path("vectors.npy")


def in_python(path, steps):
    """Answer the steps with one `Model`, whose edits stay in memory."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # such as that the rows are few
        model = Model.load(path)
        return [_call(model, each["command"], each["data"], each["options"]) for each in steps]


def _call(model, command, data, options):
    arguments = ([] if data is None else [data]) + ([PAGE] if command == "report" else [])
    try:
        result = getattr(model, command)(*arguments, **options)
    except ValueError as error:
        return {REFUSED: str(error)}
    return _answer(command, result)


def on_command_line(path, steps):
    """Answer the steps with a command each, so that edits are saved and the file is reopened."""
    return [_run(path, each["command"], each["data"], each["options"]) for each in steps]


def _run(path, command, data, options):
    arguments = [command, path, *_listed(data)]
    for name, value in options.items():
        arguments += ["-k" if name == "k" else f"--{name.replace('_', '-')}", *_listed(value)]
    arguments += {
        "embed": ["-o", VECTORS],
        "report": ["-o", PAGE],
        "evaluate": ["--json"],
        "info": ["--json"],
    }.get(command, [])
    status, out, err = _main(arguments)
    if status == 2:
        return {REFUSED: err}
    assert status == 0, err
    if command in ("evaluate", "info"):
        return _answer(command, json.loads(out))
    if command in ("add", "remove", "report"):
        return _answer(command, None)
    return _answer(
        command, np.load(VECTORS) if command == "embed" else pd.read_csv(io.StringIO(out))
    )


def _listed(value):
    return value if isinstance(value, list) else [] if value is None else [value]


def _main(arguments):
    out, err, status = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO(), None
    with redirect_stdout(out), redirect_stderr(err):
        try:
            main([str(each) for each in arguments])
        except SystemExit as exit:
            status = exit.code or 0
    out.seek(0)
    return status, out.read(), err.getvalue()


def _answer(command, result):
    if command in ("add", "remove"):
        return "done"
    if command == "report":
        page = PAGE.read_text("utf-8")
        PAGE.unlink()
        return {"is_a_page": page.rstrip().endswith("</html>")}
    if command == "embed":
        # The lengths cover the columns of a wide embedding that are not recorded.
        return {
            "shape": list(result.shape),
            "dtype": str(result.dtype),
            "first_columns": result[:, :EMBEDDING_COLUMNS].tolist(),
            "lengths": np.linalg.norm(result.astype(float), axis=1).tolist(),
        }
    if isinstance(result, pd.DataFrame):
        return {"header": list(result)} | {name: _plain(result[name].tolist()) for name in result}
    return _plain({key: value for key, value in result.items() if key not in SENTENCES})


def _plain(value):
    """Convert to what JSON holds, with None for a missing value."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(each) for each in value]
    if pd.isna(value):
        return None
    return value.item() if isinstance(value, np.generic) else value


def differences(released, current, tolerances, place="", tolerance=0.0):
    """List where an answer departs from the released one. Its dictionaries may have more keys.

    Numbers may differ by the tolerance of the innermost key that ``tolerances`` names, or else by
    that of ``"default"``.
    """
    tolerance = tolerance or tolerances["default"]
    if isinstance(released, dict) and isinstance(current, dict):
        if REFUSED in released and REFUSED in current:
            return []
        if REFUSED in current:
            return [f"{place} is refused: {current[REFUSED]}"]
        found = [f"{place} lacks {key}" for key in released if key not in current]
        for key in (key for key in released if key in current):
            inner = tolerances.get(key, tolerance)
            found += differences(released[key], current[key], tolerances, f"{place}.{key}", inner)
        return found
    if isinstance(released, list) and isinstance(current, list) and len(released) == len(current):
        return [
            each
            for number, (old, new) in enumerate(zip(released, current, strict=True))
            for each in differences(old, new, tolerances, f"{place}[{number}]", tolerance)
        ]
    if {type(released), type(current)} <= {int, float}:
        is_same = math.isclose(released, current, rel_tol=tolerance, abs_tol=tolerance)
    else:
        is_same = type(released) is type(current) and released == current
    return [] if is_same else [f"{place} is {current!r}, and was {released!r}"]


def session_differences(steps, answers, tolerances):
    """List the differences between each step's recorded answer and the given one."""
    return [
        each
        for number, (step, answer) in enumerate(zip(steps, answers, strict=True), 1)
        for each in differences(step["answer"], answer, tolerances, f"{number}:{step['command']}")
    ]
