import json
import subprocess
import sys
from pathlib import Path

import pytest

from samples import fruit

FORMATS = Path(__file__).parents[1] / "model" / "formats"
# An entry of None in sys.modules would also stop the import, but SciPy looks there.
NO_TORCH = """
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "torch" else find(name, *rest)
"""
JOBS = """
import io, json, sys
from contextlib import redirect_stderr
from marginlearn import *
from marginlearn.cli import main

X, y = [[0], [1], [5], [6]], [0, 0, 1, 1]
predicted = Model("clusters").fit(X, y).predict(X).prediction.tolist()
found = {"core": [predicted, float(Verifier().fit(X, y).threshold_)]}
try:
    from marginlearn.deep import TripletLoss
except ImportError as error:
    found["import"] = str(error)
for command in json.loads(sys.argv[1]):
    try:
        with redirect_stderr(io.StringIO()) as said:
            main(command)
    except SystemExit as stop:
        found[command[0]] = [stop.code, said.getvalue()]
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """One process does every job, because starting it takes longer than they do."""
    folder = tmp_path_factory.mktemp("no-torch")
    fruit().to_csv(table := folder / "fruit.csv", index=False)
    commands = [
        ["fit", table, "--label", "kind", "--method", "triplet", "-o", folder / "m"],
        ["info", FORMATS / "v1-triplet.model"],
    ]
    command = [sys.executable, "-c", NO_TORCH + JOBS, json.dumps(commands, default=str)]
    return json.loads(subprocess.check_output(command))


@pytest.mark.slow
def test_the_core_runs_and_a_deep_name_gives_the_install_command(found):
    assert found["core"] == [[0, 0, 1, 1], 2.5]
    assert 'pip install ".[deep]"' in found["import"]


@pytest.mark.parametrize("command", ["fit", "info"])
@pytest.mark.slow
def test_a_command_that_needs_torch_gives_the_install_command_in_one_line(command, found):
    status, said = found[command]
    assert (status, said.count("\n")) == (2, 1)
    assert 'pip install ".[deep]"' in said
